#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/launch/write/common.hpp"

// --tp-size is a whole stage, and the limits on requests and on a chunk are for all attention-DP ranks
// together.
namespace racktwin::launch {
namespace sglang {
namespace {

void add_layout(CommandText& command, const Worker& worker) {
  const Layout& layout = worker.layout();
  command.add("--tp-size", layout.stage_ranks());
  if (layout.dp > 1)
    command.add(fmt::format("--dp-size {} --enable-dp-attention --enable-dp-lm-head", layout.dp));
  if (layout.pp > 1) command.add("--pp-size", layout.pp);
  if (layout.ep == 1) return;
  command.add("--ep-size", layout.ep).add_if(layout.tp == 1, "--moe-dense-tp-size 1");
  if (layout.dp > 1 && layout.ep == layout.stage_ranks()) {
    command.add("--moe-a2a-backend deepep --deepep-mode", worker.role == WorkerRole::aggregated ? "auto"
                                                          : worker.role == WorkerRole::prefill
                                                              ? "normal"
                                                              : "low_latency");
  }
  if (worker.redundant_experts > 0)
    command.add("--enable-eplb --ep-num-redundant-experts", worker.redundant_experts);
}

WorkerText write_worker(const WorkerOrder& order) {
  const Worker& worker = order.worker;
  WorkerText text{.script = order.has_rack_nvlink ? std::string(kRackNvlinkVariables) : ""};
  CommandText command(
      R"(exec python3 -m sglang.launch_server --model-path "$MODEL" --host 0.0.0.0 --port "$PORT")");
  add_layout(command, worker);
  command.add("--max-running-requests", worker.settings.max_batch);
  if (const auto tokens = worker.settings.max_step_tokens; tokens && worker.role != WorkerRole::decode) {
    command.add("--chunked-prefill-size", std::int64_t{*tokens} * worker.layout().dp);
    if (*tokens > kDefaultPrefillTokens) command.add("--max-prefill-tokens", tokens);
  }
  command.add("--context-length", worker.max_context)
      .add("--kv-cache-dtype", worker.cache == Format::fp8     ? "fp8_e4m3"
                               : worker.cache == Format::nvfp4 ? "nvfp4"
                                                               : "bf16")
      .add("--mem-fraction-static", worker.memory_utilization)
      .add_if(!worker.caches_prefixes, "--disable-radix-cache");
  if (worker.spec_tokens > 0) {
    command.add("--speculative-algorithm EAGLE --speculative-num-steps", worker.spec_tokens)
        .add("--speculative-eagle-topk 1 --speculative-num-draft-tokens", worker.spec_tokens + 1);
  }
  if (worker.role != WorkerRole::aggregated) {
    command.add("--disaggregation-mode", name_of(worker.role))
        .add_if(worker.role == WorkerRole::prefill,
                fmt::format("--disaggregation-bootstrap-port \"$((PORT + {}))\"", kHandoffOffset));
    if (order.has_rack_nvlink)
      text.script += "export MC_FORCE_MNNVL=1 SGLANG_MOONCAKE_CUSTOM_MEM_POOL=True\n";
  }
  if (order.nodes > 1) {
    command.add(
        fmt::format(R"(--nnodes {} --node-rank "$NODE_RANK" --dist-init-addr "$HEAD:$((PORT + {})){})",
                    order.nodes, kRendezvousOffset, '"'));
  }
  text.script += "\n" + command.add("\"$@\"").text() + "\n";
  return text;
}

std::string write_front_end(const FrontEndOrder& order) {
  CommandText command(order.launcher + " python3 -m sglang_router.launch_router");
  command.add_if(!order.prefill.empty(), "--pd-disaggregation");
  for (const Address& each : order.prefill)
    command.add("--prefill " + url_of(each), each.port + kHandoffOffset);
  add_router_flags(command, order);
  return command.text();
}

// A range ratio of 1 fixes the lengths.
BenchmarkText write_benchmark(const BenchmarkOrder& order) {
  CommandText command(
      R"(python3 -m sglang.bench_serving --backend sglang --model "$MODEL" --base-url "$URL" --seed "$run")");
  command
      .add(fmt::format(
          "--dataset-name random --random-input-len {} --random-output-len {} --random-range-ratio 1",
          order.input, order.output))
      .add(order.is_rate ? "--request-rate" : "--max-concurrency", R"("$load" --num-prompts "$requests")")
      .add(R"(--output-file "results/run-$run.jsonl")");
  return {command.text(), "results/run-*.jsonl"};
}

}  // namespace
}  // namespace sglang

extern const Writer kSglangWriter = {.name = "sglang",
                                     .version = "SGLang 0.5.17",
                                     .write_worker = sglang::write_worker,
                                     .write_front_end = sglang::write_front_end,
                                     .write_benchmark = sglang::write_benchmark};

}  // namespace racktwin::launch
