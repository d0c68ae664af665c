#pragma once

#include <span>

#include "racktwin/launch/options.hpp"
#include "racktwin/launch/script.hpp"
#include "racktwin/serving/worker/model.hpp"
#include "racktwin/workload/workload.hpp"

// What each serving engine calls our settings, in both directions. An engine is one file in engines/, named
// in dialect.cpp.
namespace racktwin::launch {

inline constexpr int kWidestAxis = 16'384;

// The settings of one worker. An empty one is left to the engine.
struct Worker {
  Word model;
  WorkerRole role = WorkerRole::aggregated;
  PoolSettings settings;  // pool.workers is how many the command starts
  bool chunks_prefill = false;
  bool caches_prefixes = true;
  std::optional<int> max_context;
  std::optional<Format> weights;  // where a flag names them
  std::optional<Format> cache;
  std::optional<double> memory_utilization;
  int spec_tokens = 0;
  // Engines give the spare slots for experts, or all the slots.
  int redundant_experts = 0;
  int expert_slots = 0;

  // These are only read.
  bool is_follower = false;  // a further node of a worker
  bool hands_off = false;    // caches pass to or from it, whether or not its role is given

  const Layout& layout() const { return settings.pool.layout; }
};

// One worker to write. Its script has MODEL, PORT, HEAD and NODE_RANK.
struct WorkerOrder {
  Worker worker;
  int nodes = 1;
  bool has_rack_nvlink = false;
  std::string config_name;

  int gpus_per_node() const { return worker.layout().gpus() / nodes; }
};

struct WorkerText {
  std::string script;
  std::string config;  // YAML, if the engine needs it
  std::vector<std::string> caveats;
};

// The host is shell text.
struct Address {
  std::string host;
  int port = 0;
};

// What routes requests to workers. Without prefill workers, the others do both.
struct FrontEndOrder {
  std::vector<Address> prefill, decode;
  int port = 0;
  std::string policy;    // one of our routers
  std::string launcher;  // goes before the command
  std::string name;      // for any file that it needs
};

// A front end as it was read.
struct FrontEnd {
  std::vector<std::string> prefill_urls, decode_urls;
  std::string policy;
};

// A benchmark client's run. Its script has MODEL, URL, run (a number), requests, and load (clients, or a
// rate).
struct BenchmarkOrder {
  int input = 0;
  int output = 0;
  bool is_rate = false;
};

struct BenchmarkText {
  std::string command;
  std::string results;  // a pattern for the files of all runs
};

// Where a command's own arguments start, and what it is.
struct Program {
  std::size_t arguments = 0;
  bool is_front_end = false;
};

// What a configuration file alone can hold.
struct Described {
  std::vector<Worker> workers;
  std::optional<FrontEnd> front_end;
};

struct Dialect {
  std::string_view name;     // of the engine's profile
  std::string_view version;  // whose flags these are

  // Why the engine cannot run this layout; empty if it can.
  std::string (*obstacle)(const Layout& layout, bool has_experts, bool speculates);
  WorkerText (*write_worker)(const WorkerOrder& order);
  // Empty if the engine has none for such workers.
  std::string (*write_front_end)(const FrontEndOrder& order);
  BenchmarkText (*write_benchmark)(const BenchmarkOrder& order);
  bool has_a_task_for_each_gpu = false;  // under MPI; otherwise one for each node

  // Whether words[at] is one of the engine's programs.
  std::optional<Program> (*program_at)(std::span<const Word> words, std::size_t at);
  // Whether a file has keys of the engine's.
  bool (*knows)(const Options& file);
  Described (*read)(Options& options, bool is_front_end);
  bool file_overrides_flags = false;
};

std::span<const Dialect* const> dialects();
// That of the engine whose kernels a profile runs, if we know it.
const Dialect* dialect_of(const Engine& engine);

// Why the service's engine is not known to run this layout; empty if it is.
std::string engine_obstacle(const Service& service, const Layout& layout);

}  // namespace racktwin::launch
