#pragma once

#include "racktwin/launch/worker.hpp"
#include "racktwin/serving/worker/model.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin::launch {

// How each serving engine is told our settings. An engine is one file in write/, named in writer.cpp.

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

struct Writer {
  std::string_view name;     // of the engine's profile
  std::string_view version;  // whose flags these are
  WorkerText (*write_worker)(const WorkerOrder& order);
  // Empty if the engine has none for such workers.
  std::string (*write_front_end)(const FrontEndOrder& order);
  BenchmarkText (*write_benchmark)(const BenchmarkOrder& order);
  bool has_a_task_for_each_gpu = false;  // under MPI; otherwise one for each node
};

// That of the engine whose kernels a profile runs, if we know it.
const Writer* writer_of(const Engine& engine);

}  // namespace racktwin::launch
