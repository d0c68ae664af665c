#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <variant>

#include "racktwin/questions/deployment_choice.hpp"
#include "racktwin/questions/load_choice.hpp"
#include "racktwin/questions/machine.hpp"
#include "racktwin/questions/subject.hpp"

namespace racktwin {

// What every serving command asks about, beside its load.
struct ServingSetup {
  ModelChoice model;
  std::string system = kDefaultSystem;
  MachineChoice machine;
  std::vector<std::string> faults;
  LinkFailure link_failure = LinkFailure::degrade;
  std::string failure_rates;
  std::string engine;  // empty for the system's usual one
  ServingOptions options;
  std::optional<double> expert_skew;
  DeploymentChoice deployment;
  Targets targets;
};

// The engine that was asked for, or else the system's usual one, at any @VERSION that was asked for.
std::string engine_on(const System& system, const std::string& asked);

// The machine and its faults, after --system.
void declare_serving_machine(Schema& schema, ServingSetup& setup);
void declare_engine(Schema& schema, ServingSetup& setup);
// The targets, one system with its failure rates, and the engine.
void declare_serving(Schema& schema, ServingSetup& setup);
// What a benchmark client's file does not say of its server. The engine has no default.
void declare_benchmarked(Schema& schema, ServingSetup& setup);

// Loads each model, system and platform once, for any number of questions on any threads.
class Loader {
 public:
  const Model& model(const std::string& name);
  const System& system(const std::string& name);
  // Whole and healthy.
  const Platform& platform(const std::string& system_name, const std::string& engine);

 private:
  // A name that fails is not tried again: the try may be a download.
  template <typename Value>
  using Loaded = std::map<std::string, std::variant<std::string, Value>>;
  template <typename Value, typename Load>
  const Value& once(Loaded<Value>& loaded, const std::string& name, Load load);

  std::mutex mutex_;
  Loaded<Model> models_;
  Loaded<System> systems_;
  Loaded<Platform> platforms_;
};

// A setup and a load, resolved into what the simulator and the planner take.
struct ServingQuestion {
  ServingSetup setup;
  std::shared_ptr<const Service> service;
  Deployment deployment;  // without pools, while it is still to be planned
  Workload load;
  std::optional<int> budget;
  // The GPUs that faults are numbered over, and spares taken from.
  int cluster_gpus = 0;
  // Of each domain; empty where neither a budget nor a fault bounds the cluster.
  std::vector<int> usable;
  std::vector<std::string> assumptions;
};

// Faults that need a clock are left to TimedFaults where the run has one, and refused in a steady state.
enum class RunClock { of_the_load, always };

// For the planner, which chooses the deployment. A price may also name one of `other_systems`.
ServingQuestion resolve_open(const ServingSetup& setup, Workload load, Loader& loader,
                             const std::vector<std::string>& other_systems = {});
// With the setup's deployment, tuned where it leaves a limit open.
ServingQuestion resolve(const ServingSetup& setup, Workload load, Loader& loader,
                        RunClock clock = RunClock::of_the_load);
ServingQuestion resolve(const ServingSetup& setup, Workload load, RunClock clock = RunClock::of_the_load);

}  // namespace racktwin
