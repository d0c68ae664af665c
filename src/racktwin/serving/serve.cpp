#include "racktwin/serving/serve.hpp"

#include <cmath>
#include <utility>

#include "racktwin/serving/synthetic_clients.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

// Enough completions that chance moves a mean by well under a per cent; a queue under random arrivals needs
// more.
constexpr int kCompletionsAtFixedLengths = 64;
constexpr int kCompletionsAtRandomLengths = 1000;
constexpr int kCompletionsAtRandomArrivals = 4000;
// From this many clients for each replica, one more or fewer makes little difference.
constexpr int kEvenEnough = 50;

class StreamClients : public Clients {
 public:
  explicit StreamClients(ArrivalStream& arrivals) : arrivals_(arrivals), next_(arrivals.next()) {}

  std::optional<Instant> due() const override {
    return next_ ? std::optional(Instant() + next_->time) : std::nullopt;
  }
  Submission send(Instant now) override { return {*std::exchange(next_, arrivals_.next()), now}; }

 private:
  ArrivalStream& arrivals_;
  std::optional<Arrival> next_;
};

struct Division {
  WorkerCounts part;
  int parts = 1;
};

// In a steady state one replica stands for all. So does one aggregated worker in a closed loop, where a
// client's next request goes to the place that its last one left.
Division independent_part(const PricedDeployment& priced, const Workload& load) {
  const Deployment& deployment = priced.deployment();
  const auto divides = [&](int parts) {
    return !load.concurrency || *load.concurrency % parts == 0 || *load.concurrency / parts >= kEvenEnough;
  };
  const int workers = all_workers(deployment).back();
  const bool keeps_clients = !deployment.is_split() && !load.rate && load.turns.count == 1 &&
                             priced.service().options.router == ServingOptions().router;
  if (!load.requests && keeps_clients && divides(workers)) return {{1}, workers};
  if (!load.requests && divides(deployment.replicas))
    return {all_workers({deployment.pools}), deployment.replicas};
  return {all_workers(deployment), 1};
}

Recorder::SteadyState steady_state_of(const Workload& load) {
  const int turns = load.turns.count;
  if (load.rate)
    return {.warm_up_generations = 3, .least_completions = kCompletionsAtRandomArrivals, .turns = turns};
  const bool is_regular = load.input.is_fixed() && load.output.is_fixed() && turns == 1;
  // The sessions start at every turn, so any few turns of each are a fair sample, once their history is
  // cached.
  return {.warm_up_generations = 2,
          .least_completions = is_regular ? kCompletionsAtFixedLengths : kCompletionsAtRandomLengths,
          .generation = load.concurrency,
          .turns = std::min(turns, 2)};
}

Measurement serve_part(const PricedDeployment& priced, const WorkerCounts& workers, const Workload& load,
                       const Targets& targets, const std::vector<Observer*>& observers) {
  if (load.concurrency > kMostClients) {
    throw InputError(
        "--concurrency: at most {} clients are simulated together; lower it, or divide the deployment into "
        "--replicas",
        show_count(kMostClients));
  }
  const Lengths typical = typical_lengths(load);
  const double slots =
      1.0 * workers.back() *
      std::max(1, priced.decode().most_running(typical.input - load.prefix_tokens, typical.output));
  const bool is_closed_steady_state = !load.requests && !load.rate;
  const int under_way =
      is_closed_steady_state ? static_cast<int>(std::min<double>(*load.concurrency, slots)) : 0;
  // Sessions that pause between turns are open without being in the system.
  const double pausing = load.rate ? *load.rate * load.turns.delay * (load.turns.count - 1) : 0;
  const double most_open = load.requests ? kMostClients : 2 * (slots + pausing) + 1000;

  SyntheticClients clients(load, under_way, static_cast<int>(std::min<double>(most_open, kMostClients)));
  Recorder recorder(targets, load.requests ? std::nullopt : std::optional(steady_state_of(load)));
  simulate(priced, workers, clients, recorder, observers);
  Measurement result = recorder.finish();
  if (!load.requests && !load.concurrency) {
    // The population of a stable queue wanders by about the root of its size; an unstable one climbs.
    const double population = (result.running_time + result.waiting_time) / result.duration;
    const double climb = result.submitted - result.completed;
    result.overloaded =
        clients.is_holding_back() || climb > 0.01 * result.completed + 4 * std::sqrt(population);
    // Just past capacity the climb is too slow to see, so a long queue is put to the test of many more
    // clients.
    if (!result.overloaded && result.waiting_time > 0.15 * result.running_time && load.turns.count == 1) {
      Workload pressed = load;
      pressed.rate.reset();
      pressed.concurrency = static_cast<int>(std::min<double>(4 * population + 64, kMostClients));
      const Measurement most = serve_part(priced, workers, pressed, targets, {});
      result.overloaded =
          most.waiting_time > most.running_time && most.per_second(most.completed) < *load.rate;
    }
    // What a stable queue completes is what is offered; the sample's own rate differs from that by chance.
    if (!result.overloaded) result.duration = result.completed / (*load.rate * load.turns.count);
  }
  return result;
}

}  // namespace

void check_lengths(const Workload& load, const Model& model) {
  if (load.recording) return;
  if (load.input.most == 0)
    throw InputError("--isl is missing; give the prompt length, as in --isl 8192, or a --workload");
  if (load.output.most == 0)
    throw InputError("--osl is missing; give the answer length, as in --osl 1024, or a --workload");
  if (load.prefix_tokens > load.input.least) {
    throw InputError("--prefix-tokens {} is longer than the shortest prompt, {}; --isl includes the prefix",
                     load.prefix_tokens, load.input.least);
  }
  const int longest = load.longest_input() + load.output.most;
  if (longest > model.max_context) {
    throw InputError(
        "requests of up to {} tokens pass the limit of {} of {}; shorten --isl or --osl, or raise it with "
        "--max-model-len",
        show_count(longest), show_count(model.max_context), model.name);
  }
}

Measurement serve(const PricedDeployment& priced, const Workload& load, const Targets& targets,
                  const std::vector<Observer*>& observers) {
  if (load.recording) return serve(priced, *load.recording->play(), targets, observers);
  check_lengths(load, priced.service().model);
  if (!load.concurrency && !load.rate)
    throw InputError("no arrivals are given; add --concurrency 64 or --request-rate 10/s");
  priced.require_room_for(longest_lengths(load));
  const auto [part, parts] =
      observers.empty() ? independent_part(priced, load) : Division{all_workers(priced.deployment()), 1};
  Workload share = load;
  if (load.rate) share.rate = *load.rate / parts;
  if (load.concurrency) share.concurrency = divide_up(*load.concurrency, parts);
  Measurement result = serve_part(priced, part, share, targets, observers);
  result.scale(load.concurrency && !load.rate ? 1.0 * *load.concurrency / *share.concurrency : parts);
  return result;
}

Measurement serve(const PricedDeployment& priced, ArrivalStream& arrivals, const Targets& targets,
                  const std::vector<Observer*>& observers) {
  StreamClients clients(arrivals);
  Recorder recorder(targets);
  simulate(priced, all_workers(priced.deployment()), clients, recorder, observers);
  Measurement result = recorder.finish();
  // A burst leaves a queue too. Overload leaves a tenth of the run's requests, and the drain that they need.
  result.overloaded = result.backlog > 0.1 * result.submitted + 20 && result.drain > 0.1 * result.duration;
  return result;
}

}  // namespace racktwin
