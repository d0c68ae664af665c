#include <algorithm>

#include "racktwin/launch/write/common.hpp"

namespace racktwin::launch {
namespace vllm {
namespace {

// Returns what the nodes after the first add to the command.
std::string add_nodes(CommandText& command, const WorkerOrder& order) {
  const int lane = order.worker.layout().tp * order.worker.layout().pp;
  const std::string port = fmt::format("\"$((PORT + {}))\"", kRendezvousOffset);
  if (order.gpus_per_node() % lane != 0) {
    command.add(fmt::format(R"(--nnodes {} --node-rank "$NODE_RANK")", order.nodes))
        .add(R"(--master-addr "$HEAD" --master-port)", port);
    return "--headless";
  }
  const int lanes = order.gpus_per_node() / lane;
  command.add("--data-parallel-size-local", lanes)
      .add(R"(--data-parallel-address "$HEAD" --data-parallel-rpc-port)", port);
  return fmt::format("--headless --data-parallel-start-rank \"$((NODE_RANK * {}))\"", lanes);
}

void add_experts(CommandText& command, const Worker& worker, WorkerText& text) {
  if (worker.layout().ep == 1) return;
  command.add("--enable-expert-parallel");
  if (worker.redundant_experts > 0)
    command.add("--enable-eplb --eplb-config.num_redundant_experts", worker.redundant_experts);
  if (worker.layout().dp == 1) return;
  if (worker.role == WorkerRole::aggregated) {
    text.caveats.emplace_back(
        "the experts' exchange was priced as DeepEP's, whose modes each suit one phase; "
        "--all2all-backend is left at vLLM's default");
  } else {
    command.add("--all2all-backend",
                worker.role == WorkerRole::decode ? "deepep_low_latency" : "deepep_high_throughput");
  }
}

WorkerText write_worker(const WorkerOrder& order) {
  const Worker& worker = order.worker;
  const Layout& layout = worker.layout();
  WorkerText text{.script = order.has_rack_nvlink ? std::string(kRackNvlinkVariables) : ""};
  CommandText command(R"(exec vllm serve "$MODEL" --host 0.0.0.0 --port "$PORT")");
  command.add("--tensor-parallel-size", layout.tp);
  if (layout.dp > 1) command.add("--data-parallel-size", layout.dp);
  if (layout.pp > 1) command.add("--pipeline-parallel-size", layout.pp);
  add_experts(command, worker, text);
  command.add("--max-num-seqs", lane_batch(worker))
      .add("--max-num-batched-tokens", worker.settings.max_step_tokens)
      .add("--max-model-len", worker.max_context)
      .add("--kv-cache-dtype",
           worker.cache == Format::fp8 || worker.cache == Format::nvfp4 ? name_of(*worker.cache) : "auto")
      .add("--gpu-memory-utilization", worker.memory_utilization)
      .add_if(!worker.caches_prefixes, "--no-enable-prefix-caching");
  if (worker.spec_tokens > 0)
    command.add(fmt::format(R"(--speculative-config '{{"method":"mtp","num_speculative_tokens":{}}}')",
                            worker.spec_tokens));
  if (worker.role != WorkerRole::aggregated) {
    command.add(fmt::format(R"(--kv-transfer-config '{{"kv_connector":"NixlConnector","kv_role":"{}"}}')",
                            worker.role == WorkerRole::prefill ? "kv_producer" : "kv_consumer"));
    text.script += fmt::format(
        "VLLM_NIXL_SIDE_CHANNEL_HOST=$(hostname)\nexport VLLM_NIXL_SIDE_CHANNEL_HOST "
        "VLLM_NIXL_SIDE_CHANNEL_PORT=$((PORT + {}))\n",
        kHandoffOffset);
    // Without these two, caches cross between nodes over RDMA or TCP.
    command.add_if(order.has_rack_nvlink, "--enable-cumem-allocator");
    if (order.has_rack_nvlink) text.script += "export UCX_CUDA_IPC_ENABLE_MNNVL=y\n";
  }
  if (order.nodes > 1)
    text.script += fmt::format("((NODE_RANK == 0)) || set -- {} \"$@\"\n", add_nodes(command, order));
  text.script += "\n" + command.add("\"$@\"").text() + "\n";
  return text;
}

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
      .add(R"(--save-result --result-dir results --result-filename "run-$run.json")");
  return {command.text(), "results/run-*.json"};
}

}  // namespace
}  // namespace vllm

extern const Writer kVllmWriter = {.name = "vllm",
                                   .version = "vLLM main of 2026-08-17 (017e9f4)",
                                   .write_worker = vllm::write_worker,
                                   .write_front_end = vllm::write_front_end,
                                   .write_benchmark = vllm::write_benchmark};

}  // namespace racktwin::launch
