#pragma once

#include "racktwin/launch/script.hpp"
#include "racktwin/launch/worker.hpp"
#include "racktwin/launch/write/engine_settings.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/serving/deployment.hpp"

namespace racktwin::launch {

// How each serving engine is told our settings. An engine is one file in write/, named in writer.cpp, and
// one in data/export.

// The workers of a pool, as they were priced.
struct WorkerOrder {
  const Service* service = nullptr;
  WorkerRole role = WorkerRole::aggregated;
  Layout layout;
  int max_batch = 1;        // over all ranks
  int max_step_tokens = 1;  // for each attention-DP rank
  int graph_batch = 0;      // the most requests of a rank in a CUDA graph; zero for no graphs
  bool chunks_prefill = false;
  std::optional<int> max_context;
  double memory_fraction = 0;  // in the engine's own sense
  std::optional<int> max_cache_tokens;
  Bytes host_cache;  // for each GPU
  int expert_slots = 0;
  int spare_experts = 0;
  bool trusts_code = false;
  std::optional<int> most_stream_interval;
  std::vector<Setting> recipe;  // all that it said, if they were read from one

  const Engine& engine() const { return service->platform.engine; }
  const System& system() const { return service->platform.system; }
  int drafts() const { return service->options.spec_tokens; }
  // An EAGLE head or a small model, or empty for the checkpoint's own draft layer.
  const std::string& draft_model() const { return service->options.spec_draft_model; }
  // Of an engine's names for speculation, the one for this drafter. A head that was not read is EAGLE-3's.
  const char* draft_method(const char* own_layer, const char* eagle, const char* eagle3,
                           const char* whole_model) const {
    if (draft_model().empty()) return own_layer;
    const int states = service->model.drafter ? service->model.drafter->joined_states : 3;
    return states == 0 ? whole_model : (states == 2 ? eagle : eagle3);
  }
  const AdapterOptions& adapters() const { return service->options.adapters; }
  int lane_batch() const;
  // Engines narrow FP32 unless they are told not to.
  bool keeps_fp32() const { return main_format(service->model) == Format::fp32; }
  int cache_shards() const { return role == WorkerRole::prefill ? 1 : service->options.cache_shards; }
  bool has_rack_nvlink() const { return system().nvlink.compute_trays > 1; }
  // Ranks have different tokens and whole experts, so tokens are dispatched and combined.
  bool has_data_experts() const { return layout.dp > 1 && layout.ep == layout.stage_ranks(); }
  // That attention-DP ranks were priced as waiting, so as to prefill together. Zero if they were not.
  int balance_steps() const;
};

// The host is shell text.
struct Address {
  std::string host;
  int port = 0;
};

// What routes requests to workers. Without prefill workers, the others do both.
struct FrontEndOrder {
  std::vector<Address> prefill, decode;
  Address own;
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
  bool trusts_code = false;
};

struct BenchmarkText {
  std::string command;
  std::string results;  // a pattern for the files of all runs
};

struct Writer {
  std::string_view name;  // of the engine's profile
  // What a worker is told, whatever starts it.
  EngineSettings (*decide)(const WorkerOrder& order);
  bool takes_yaml = false;  // otherwise flags

  // The rest is for the engine's own servers, under Slurm.

  // The end of a worker's script, which has MODEL, HOST, PORT, HEAD and NODE_RANK, and may have API_KEY. Any
  // YAML is in a file named after `stem`.
  std::string (*write_server)(const WorkerOrder& order, const EngineSettings& settings, int nodes,
                              std::string_view stem);
  std::string (*write_front_end)(const FrontEndOrder& order);
  std::string_view front_end_ready;  // the path that answers once it takes requests
  bool routes_aggregated = true;     // otherwise only split pools have a front end
  // Whether its entry point can ask clients for a key. Otherwise a gate stands before it.
  bool checks_key = false;
  bool checks_key_when_split = false;
  // Null if it has no client of its own.
  BenchmarkText (*write_benchmark)(const BenchmarkOrder& order) = nullptr;
  bool has_a_task_for_each_gpu = false;  // under MPI; otherwise one for each node
};

// That of the engine whose kernels a profile runs, if we know it.
const Writer* writer_of(const Engine& engine);

}  // namespace racktwin::launch
