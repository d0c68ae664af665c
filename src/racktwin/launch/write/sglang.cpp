#include <algorithm>
#include <cmath>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/launch/write/common.hpp"
#include "racktwin/launch/write/keys.hpp"
#include "racktwin/launch/write/tuning.hpp"

// --tp-size is a whole stage, and the limits on requests and on a chunk are for all attention-DP ranks
// together.
namespace racktwin::launch {
namespace sglang_writer {
namespace {

void set_layout(EngineSettings& settings, const WorkerOrder& order) {
  const Layout& layout = order.layout;
  settings.set("tp-size", layout.stage_ranks());
  if (layout.dp > 1) {
    const bool is_older = order.engine().is_before("1.0");
    settings.set(is_older ? "dp-size" : "attn-dp-size", layout.dp);
    settings.turn_on_if(is_older, "enable-dp-attention");
    settings.set("enable-dp-lm-head", true);
  }
  if (layout.pp > 1) settings.set("pp-size", layout.pp);
  if (layout.ep == 1) return;
  settings.set("ep-size", layout.ep);
  if (layout.tp == 1) settings.set("moe-dense-tp-size", 1);
  if (order.spare_experts == 0) return;
  settings.set("enable-eplb", true);
  settings.set("ep-num-redundant-experts", order.spare_experts);
}

bool has_compressed_attention(const WorkerOrder& order) {
  return std::holds_alternative<CompressedAttention>(order.service->model.blocks.front().shape);
}

// A rank's chunk must be whole pages.
int chunk_of(const WorkerOrder& order) {
  constexpr int kCompressedPage = 256;
  return round_up(order.max_step_tokens,
                  has_compressed_attention(order) ? kCompressedPage : order.engine().cache.block_tokens);
}

// `gather` is what it does with no back end: every rank sees every token.
enum class Backend { gather, deepep, megamoe };

// By the kernels that it has for the experts' format. Those for NVFP4 take only DeepEP's low-latency mode,
// which no chunk of a prompt fits.
Backend backend_of(const WorkerOrder& order) {
  const std::optional<Format> experts = experts_format(order.service->model);
  if (!order.has_data_experts() || experts == Format::int4) return Backend::gather;
  if (experts != Format::nvfp4 && experts != Format::mxfp4) return Backend::deepep;
  if (order.system().gpu.generation != Generation::blackwell) return Backend::gather;
  if (experts == Format::mxfp4) return has_compressed_attention(order) ? Backend::megamoe : Backend::deepep;
  return order.role == WorkerRole::decode ? Backend::deepep : Backend::gather;
}

void set_megamoe(EngineSettings& settings, const WorkerOrder& order) {
  settings.set("moe-a2a-backend", "megamoe");
  settings.set_variable("SGLANG_OPT_DEEPGEMM_MEGA_MOE_NUM_MAX_TOKENS_PER_RANK", chunk_of(order));
}

void set_deepep(EngineSettings& settings, const WorkerOrder& order) {
  constexpr int kDefaultDispatch = 128, kMostDispatch = 1024, kDispatchMultiple = 4;
  settings.set("moe-a2a-backend", "deepep");
  settings.set("deepep-mode", order.role == WorkerRole::aggregated ? "auto"
                              : order.role == WorkerRole::prefill  ? "normal"
                                                                   : "low_latency");
  if (order.role == WorkerRole::prefill) return;
  const int tokens =
      std::max(kDefaultDispatch, round_up(order.lane_batch() * (order.drafts() + 1), kDispatchMultiple));
  settings.set_variable("SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK", tokens);
  // A recipe may keep a higher limit.
  size_deepep_queue(settings, order.recipe.empty() ? tokens : kMostDispatch);
}

void set_chunk(EngineSettings& settings, const WorkerOrder& order) {
  constexpr int kDefaultPrefillLimit = 16'384;
  const int chunk = chunk_of(order);
  settings.set("chunked-prefill-size", std::int64_t{chunk} * order.layout.dp);
  if (chunk > kDefaultPrefillLimit) settings.set("max-prefill-tokens", chunk);
  if (chunk != order.max_step_tokens)
    settings.caveats.push_back(fmt::format("a step of {} tokens is written as {}, which is whole pages",
                                           order.max_step_tokens, chunk));
}

void set_balancing(EngineSettings& settings, const WorkerOrder& order) {
  if (order.balance_steps() == 0) return;
  if (order.layout.pp > 1) {
    settings.caveats.emplace_back(
        "attention-DP ranks were priced as prefilling together, which SGLang cannot do in a pipeline");
    return;
  }
  settings.set("enable-prefill-delayer", true);
  settings.set("prefill-delayer-max-delay-passes", order.balance_steps());
}

void set_graphs(EngineSettings& settings, const WorkerOrder& order) {
  const bool is_older = order.engine().is_before("0.5.17");
  if (order.graph_batch == 0) {
    settings.set(is_older ? "disable-cuda-graph" : "disable-decode-cuda-graph", true);
  } else {
    settings.set(is_older ? "cuda-graph-max-bs" : "cuda-graph-max-bs-decode", order.graph_batch);
  }
}

void set_memory(EngineSettings& settings, const WorkerOrder& order) {
  constexpr Bytes kHostCacheUnit(1e9);
  const Format cache = order.service->cache_format;
  if (order.keeps_fp32()) settings.set("dtype", "float32");
  settings.set("kv-cache-dtype", cache == Format::fp8     ? "fp8_e4m3"
                                 : cache == Format::nvfp4 ? "nvfp4"
                                                          : (cache == Format::fp32 ? "auto" : "bf16"));
  settings.set("mem-fraction-static", order.memory_fraction);
  if (order.max_cache_tokens) settings.set("max-total-tokens", *order.max_cache_tokens);
  if (order.cache_shards() > 1) settings.set("dcp-size", order.cache_shards());
  set_offloaded_weights(settings, order);
  settings.turn_on_if(!order.service->options.tiers.local, "disable-radix-cache");
  if (order.host_cache < kHostCacheUnit) return;
  settings.set("enable-hierarchical-cache", true);
  settings.set("hicache-size", std::floor(order.host_cache / kHostCacheUnit));
}

EngineSettings decide(const WorkerOrder& order) {
  EngineSettings settings;
  set_layout(settings, order);
  const Backend backend = backend_of(order);
  if (backend == Backend::deepep) set_deepep(settings, order);
  if (backend == Backend::megamoe) set_megamoe(settings, order);

  settings.set("max-running-requests", order.max_batch);
  if (order.role != WorkerRole::decode) set_chunk(settings, order);
  if (order.role != WorkerRole::prefill) set_graphs(settings, order);
  if (order.max_context) settings.set("context-length", *order.max_context);
  set_memory(settings, order);
  if (const AdapterOptions& adapters = order.adapters(); adapters.count > 0) {
    settings.set("enable-lora", true);
    settings.set("max-loras-per-batch", adapters.slots.value_or(1));
    // SGLang's check_lora_server_args wants no fewer than a batch's.
    settings.set("max-loaded-loras", std::max(adapters.slots.value_or(1), adapters.count));
    settings.set("max-lora-rank", adapters.rank);
    settings.set("lora-target-modules", "all");
  }
  // Before 1.0 a pipeline does not speculate, so recipes leave the drafts to the decode pool.
  const bool may_draft = order.layout.pp == 1 || !order.engine().is_before("1.0");
  if (order.drafts() > 0 && may_draft) {
    settings.set("speculative-algorithm", order.draft_method("EAGLE", "EAGLE", "EAGLE3", "STANDALONE"));
    if (!order.draft_model().empty()) settings.set("speculative-draft-model-path", order.draft_model());
    settings.set("speculative-num-steps", order.drafts());
    settings.set("speculative-eagle-topk", 1);
    settings.set("speculative-num-draft-tokens", order.drafts() + 1);
  }
  if (order.role != WorkerRole::aggregated) settings.set("disaggregation-mode", name_of(order.role));
  set_balancing(settings, order);
  settings.turn_on_if(order.trusts_code, "trust-remote-code");
  add_tuning(settings, order, backend == Backend::deepep);
  return settings;
}

std::string write_server(const WorkerOrder& order, const EngineSettings& settings, int nodes,
                         std::string_view /*stem*/) {
  CommandText command(fmt::format(
      R"(exec {} sglang.launch_server --model-path "$MODEL" --host "$HOST" --port "$PORT")", kKeyedPython));
  settings.add_flags_to(command);
  command.add_if(order.role == WorkerRole::prefill,
                 fmt::format("--disaggregation-bootstrap-port \"$((PORT + {}))\"", kHandoffOffset));
  if (nodes > 1) {
    command.add(
        fmt::format(R"(--nnodes {} --node-rank "$NODE_RANK" --dist-init-addr "$HEAD:$((PORT + {})){})", nodes,
                    kRendezvousOffset, '"'));
  }
  return "\n" + command.add("\"$@\"").text() + "\n";
}

std::string write_front_end(const FrontEndOrder& order) {
  CommandText command(fmt::format("{} {} sglang_router.launch_router", order.launcher, kKeyedPython));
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
}  // namespace sglang_writer

extern const Writer kSglangWriter = {.name = "sglang",
                                     .decide = sglang_writer::decide,
                                     .write_server = sglang_writer::write_server,
                                     .write_front_end = sglang_writer::write_front_end,
                                     .front_end_ready = "/readiness",
                                     .checks_key = true,
                                     .checks_key_when_split = true,
                                     .write_benchmark = sglang_writer::write_benchmark};

}  // namespace racktwin::launch
