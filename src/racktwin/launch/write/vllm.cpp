#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "racktwin/launch/write/common.hpp"
#include "racktwin/launch/write/tuning.hpp"

// The limits are for each attention-DP rank.
namespace racktwin::launch {
namespace vllm_writer {
namespace {

// The one-sided exchange needs a stage in one NVLink domain. DeepEP takes each 8 ranks for a node, so it
// suits only servers, and each of its modes only one phase.
void set_exchange(EngineSettings& settings, const WorkerOrder& order) {
  const bool has_adapters = order.adapters().count > 0;
  if (!has_adapters && order.has_rack_nvlink() &&
      order.layout.stage_ranks() <= order.system().gpus_per_domain()) {
    settings.set("all2all-backend", "flashinfer_nvlink_one_sided");
  } else if (has_adapters || order.has_rack_nvlink() || order.role == WorkerRole::aggregated) {
    settings.set("all2all-backend", "allgather_reducescatter");

  } else if (order.role == WorkerRole::prefill) {
    settings.set("all2all-backend", "deepep_high_throughput");
  } else {
    settings.set("all2all-backend", "deepep_low_latency");
    size_deepep_queue(settings, order.max_step_tokens);
  }
}

void set_layout(EngineSettings& settings, const WorkerOrder& order) {
  const Layout& layout = order.layout;
  settings.set("tensor-parallel-size", layout.tp);
  if (layout.dp > 1) settings.set("data-parallel-size", layout.dp);
  if (layout.pp > 1) settings.set("pipeline-parallel-size", layout.pp);
  if (layout.ep == 1) return;
  settings.set("enable-expert-parallel", true);
  if (order.spare_experts > 0) {
    settings.set("enable-eplb", true);
    settings.set("eplb-config", fmt::format(R"({{"num_redundant_experts":{}}})", order.spare_experts));
  }
  if (layout.dp > 1) set_exchange(settings, order);
}

// A step's budget must have a token for each request.
void set_limits(EngineSettings& settings, const WorkerOrder& order) {
  const int requests = std::min(order.lane_batch(), order.max_step_tokens);
  settings.set("max-num-seqs", requests);
  settings.set("max-num-batched-tokens", order.max_step_tokens);
  if (requests < order.lane_batch() && order.role != WorkerRole::prefill)
    settings.caveats.push_back(
        fmt::format("a rank's batch of {} is written as {}, since vLLM takes no more than a step's tokens",
                    order.lane_batch(), requests));
  settings.turn_on_if(order.graph_batch == 0, "enforce-eager");
  if (order.graph_batch > 0)
    settings.set("max-cudagraph-capture-size",
                 std::min(order.graph_batch * (order.drafts() + 1), order.max_step_tokens));
  if (order.max_context) settings.set("max-model-len", *order.max_context);
}

void set_memory(EngineSettings& settings, const WorkerOrder& order) {
  if (order.keeps_fp32()) settings.set("dtype", "float32");
  settings.set("kv-cache-dtype", cache_dtype(order));
  settings.set("gpu-memory-utilization", order.memory_fraction);
  if (order.max_cache_tokens)
    refuse_unwritten("vLLM", "a limit on the cache's tokens",
                     "give --gpu-memory-utilization in place of --max-total-tokens");
  if (order.cache_shards() > 1) settings.set("decode-context-parallel-size", order.cache_shards());
  set_offloaded_weights(settings, order);
  settings.turn_on_if(!order.service->options.tiers.local, "no-enable-prefix-caching");
}

// --kv-offloading-size would take the place of the connector that split pools need.
void set_connectors(EngineSettings& settings, const WorkerOrder& order) {
  const double host_gib = std::floor(order.host_cache / kGibibyte) * order.layout.tp * order.layout.pp;
  if (order.role == WorkerRole::aggregated) {
    if (host_gib > 0) settings.set("kv-offloading-size", host_gib);
    return;
  }
  const char* role = order.role == WorkerRole::prefill ? "kv_producer" : "kv_consumer";
  Json connector = {{"kv_connector", "NixlConnector"}, {"kv_role", role}};
  if (host_gib > 0) {
    const auto bytes = static_cast<std::int64_t>((host_gib * kGibibyte).value());
    const Json offloading = {{"kv_connector", "OffloadingConnector"},
                             {"kv_role", "kv_both"},
                             {"kv_connector_extra_config", {{"cpu_bytes_to_use", bytes}}}};
    connector = {{"kv_connector", "MultiConnector"},
                 {"kv_role", role},
                 {"kv_connector_extra_config", {{"connectors", Json::array({connector, offloading})}}}};
  }
  settings.set("kv-transfer-config", connector.dump());
}

void set_adapters(EngineSettings& settings, const AdapterOptions& adapters) {
  if (adapters.count == 0) return;
  constexpr std::array kRanks = {1, 8, 16, 32, 64, 128, 256, 320, 512};
  if (std::ranges::count(kRanks, adapters.rank) == 0)
    refuse_unwritten("vLLM", fmt::format("adapters of rank {}", adapters.rank),
                     fmt::format("give --max-lora-rank {}, to which it pads them",
                                 *std::ranges::lower_bound(kRanks, adapters.rank)));
  const int slots = adapters.slots.value_or(1);
  settings.set("enable-lora", true);
  settings.set("max-loras", slots);
  settings.set("max-lora-rank", adapters.rank);
  settings.set("max-cpu-loras", std::max(slots, adapters.count));
}

EngineSettings decide(const WorkerOrder& order) {
  EngineSettings settings;
  set_layout(settings, order);
  set_limits(settings, order);
  set_memory(settings, order);
  if (order.drafts() > 0)
    settings.set("speculative-config",
                 fmt::format(R"({{"method":"{}",{}"num_speculative_tokens":{}}})",
                             order.draft_method("mtp", "eagle", "eagle3", "draft_model"),
                             order.draft_model().empty()
                                 ? ""
                                 : fmt::format(R"("model":{},)", json_string(order.draft_model())),
                             order.drafts()));
  set_adapters(settings, order.adapters());
  set_connectors(settings, order);
  if (order.balance_steps() > 0) settings.set("prefill-schedule-interval", order.balance_steps());
  settings.turn_on_if(order.trusts_code, "trust-remote-code");
  add_tuning(settings, order);
  return settings;
}

// Returns what the nodes after the first add to the command.
std::string add_nodes(CommandText& command, const Layout& layout, int nodes) {
  const int lane = layout.tp * layout.pp;
  const int gpus_per_node = layout.gpus() / nodes;
  const std::string port = fmt::format("\"$((PORT + {}))\"", kRendezvousOffset);
  if (gpus_per_node % lane != 0) {
    command.add(fmt::format(R"(--nnodes {} --node-rank "$NODE_RANK")", nodes))
        .add(R"(--master-addr "$HEAD" --master-port)", port);
    return "--headless";
  }
  const int lanes = gpus_per_node / lane;
  command.add("--data-parallel-size-local", lanes)
      .add(R"(--data-parallel-address "$HEAD" --data-parallel-rpc-port)", port);
  return fmt::format("--headless --data-parallel-start-rank \"$((NODE_RANK * {}))\"", lanes);
}

std::string write_server(const WorkerOrder& order, const EngineSettings& settings, int nodes,
                         std::string_view /*stem*/) {
  std::string script =
      order.role == WorkerRole::aggregated
          ? "export VLLM_API_KEY=${API_KEY:-}\n"
          : fmt::format(
                "export VLLM_NIXL_SIDE_CHANNEL_HOST=$HOST VLLM_NIXL_SIDE_CHANNEL_PORT=$((PORT + {}))\n",
                kHandoffOffset);
  CommandText command(R"(exec vllm serve "$MODEL" --host "$HOST" --port "$PORT")");
  settings.add_flags_to(command);
  if (nodes > 1)
    script +=
        fmt::format("((NODE_RANK == 0)) || set -- {} \"$@\"\n", add_nodes(command, order.layout, nodes));
  return script + "\n" + command.add("\"$@\"").text() + "\n";
}

// It passes a client's key on to aggregated workers, but not to split ones.
std::string write_front_end(const FrontEndOrder& order) {
  CommandText command(order.launcher + " vllm-router");
  command.add_if(!order.prefill.empty(), "--vllm-pd-disaggregation");
  for (const Address& each : order.prefill) command.add("--prefill", url_of(each));
  add_router_flags(command, order);
  return command.text();
}

BenchmarkText write_benchmark(const BenchmarkOrder& order) {
  CommandText command(R"(vllm bench serve --model "$MODEL" --base-url "$URL" --seed "$run")");
  command
      .add(fmt::format("--dataset-name random --random-input-len {} --random-output-len {} --ignore-eos",
                       order.input, order.output))
      .add(order.is_rate ? "--request-rate" : "--max-concurrency", R"("$load" --num-prompts "$requests")")
      .add_if(order.trusts_code, "--trust-remote-code")
      .add(R"(--save-result --result-dir results --result-filename "run-$run.json")");
  return {command.text(), "results/run-*.json"};
}

}  // namespace
}  // namespace vllm_writer

extern const Writer kVllmWriter = {.name = "vllm",
                                   .decide = vllm_writer::decide,
                                   .write_server = vllm_writer::write_server,
                                   .write_front_end = vllm_writer::write_front_end,
                                   .front_end_ready = "/readiness",
                                   .checks_key = true,
                                   .write_benchmark = vllm_writer::write_benchmark};

}  // namespace racktwin::launch
