#include <algorithm>
#include <array>

#include "racktwin/core/text.hpp"
#include "racktwin/launch/read/common.hpp"

namespace racktwin::launch {
namespace vllm {
namespace {

std::optional<Program> program_at(std::span<const Word> words, std::size_t at) {
  const std::string& text = words[at].text;
  if (is_subcommand(words, at, "vllm", "serve")) return Program{at + 2};
  if (program_name(words[at]) == "vllm-router") return Program{at + 1, true};
  if (text == "dynamo.vllm") return Program{.arguments = at + 1, .is_dynamo = true};
  // The container's entry point is the server.
  const bool is_container =
      program_name(words[at]).starts_with("vllm-openai") && at > 1 &&
      std::ranges::count(words.first(std::min<std::size_t>(at, 4)), "run", &Word::text) > 0;
  if (is_container || text == "vllm.entrypoints.openai.api_server") return Program{at + 1};
  return std::nullopt;
}

bool knows(const Options& file) {
  return file.has({"max-num-seqs", "max-num-batched-tokens", "max-model-len", "gpu-memory-utilization",
                   "enable-expert-parallel"});
}

// Without a method, vLLM infers one from the draft model.
void read_drafts(Options& options, Worker& worker) {
  options.open_table({"speculative-config", "sc"});
  const Options::Names method = {"speculative-config.method", "spec-method"};
  const Options::Names tokens = {"speculative-config.num-speculative-tokens", "spec-tokens"};
  worker.draft_model = options.peek({"speculative-config.model", "spec-model"});
  if (!options.has(method)) {
    const std::string model = lower_case(worker.draft_model);
    const auto is_named = [&](const char* other) { return model.find(other) != std::string::npos; };
    if (!options.has(tokens) ||
        std::ranges::any_of(std::array{"ngram", "suffix", "medusa", "dflash", "dspark"}, is_named))
      return;
    options.notes.emplace_back(
        "the speculation has no method; its draft model is taken as one layer, unless its config says more");
  } else if (!read_drafter(options, method, worker)) {
    return;
  }
  worker.spec_tokens = options.count(tokens, 0, kMostDraftTokens).value_or(1);
}

// Graphs are sized in tokens.
void read_graphs(Options& options, Worker& worker) {
  options.open_table({"compilation-config", "cc", "o"});
  const Options::Names mode = {"compilation-config.cudagraph-mode", "cc.cudagraph-mode", "o.cudagraph-mode"};
  worker.is_eager = options.toggle("enforce-eager").value_or(false);
  if (same_name(options.peek(mode), "none")) {
    worker.is_eager = true;
    options.dismiss(mode);
  }
  const std::optional<int> tokens =
      options.largest({"max-cudagraph-capture-size", "cudagraph-capture-sizes",
                       "compilation-config.max-cudagraph-capture-size",
                       "compilation-config.cudagraph-capture-sizes", "cc.max-cudagraph-capture-size"});
  if (tokens) worker.largest_graph = *tokens / (worker.spec_tokens + 1);
}

// NIXL beside the engine's own cache in CPU memory. Any other mix stays unread.
void read_connectors(Options& options, Worker& worker) {
  const std::string each = "kv-transfer-config.kv-connector-extra-config.connectors.kv-connector";
  std::vector<std::string> names = options.peek_all({each});
  std::ranges::sort(names);
  if (options.peek({"kv-transfer-config.kv-connector"}) != "MultiConnector" ||
      names != std::vector<std::string>{"NixlConnector", "OffloadingConnector"})
    return;
  const auto bytes = options.large_count({each + "-extra-config.cpu-bytes-to-use"}, 1, std::int64_t{1} << 50);
  if (!bytes) return;
  worker.host_cache = Bytes(static_cast<double>(*bytes)) / (worker.layout().tp * worker.layout().pp);
  options.dismiss({"kv-transfer-config.kv-connector"});
}

void read_tables(Options& options, Worker& worker) {
  options.open_table({"hf-overrides"});
  options.open_table({"eplb-config"});
  if (options.toggle("enable-eplb").value_or(false))
    worker.redundant_experts =
        options.count({"eplb-config.num-redundant-experts", "num-redundant-experts"}, 0, kWidestAxis)
            .value_or(0);
  options.open_table({"kv-transfer-config"});
  const std::string role = options.peek({"kv-transfer-config.kv-role"});
  worker.hands_off = !role.empty();
  read_connectors(options, worker);
  if (role == "kv_producer" || role == "kv_consumer") {
    worker.role = role == "kv_producer" ? WorkerRole::prefill : WorkerRole::decode;
    options.dismiss({"kv-transfer-config.kv-role"});
  }
}

Described read(Options& options, const Invocation& invocation) {
  if (invocation.program.is_front_end) return {.front_end = read_router(options)};
  Worker worker;
  worker.config_name = add_config(options, {"config"}, invocation);
  Layout& layout = worker.settings.pool.layout;
  layout = {.tp = read_axis(options, {"tensor-parallel-size", "tensor-parallel", "tp"}),
            .dp = read_axis(options, {"data-parallel-size", "dp"}),
            .cp = read_axis(options, {"prefill-context-parallel-size", "pcp"}),
            .pp = read_axis(options, {"pipeline-parallel-size", "pipeline-parallel", "pp"})};
  check_sizes(worker.settings.pool);
  if (options.toggle("enable-expert-parallel").value_or(options.has({"ep"})))
    layout.ep = layout.stage_ranks();
  options.dismiss({"ep"});
  worker.settings.max_batch = for_all_lanes(options.count({"max-num-seqs"}, 1, kLargestLimit), layout.dp);
  worker.settings.max_step_tokens = options.count({"max-num-batched-tokens"}, 1, kLargestLimit);
  if (const std::string exchange = options.peek({"all2all-backend"});
      !worker.settings.max_step_tokens && layout.dp > 1 && layout.ep > 1 &&
      (exchange == "deepep_low_latency" || exchange == "nixl_ep")) {
    constexpr int kLowLatencyStepTokens = 256;
    worker.settings.max_step_tokens = kLowLatencyStepTokens;
    options.notes.push_back(
        fmt::format("--max-num-batched-tokens is taken as 256, its default with {}", exchange));
  }
  if (const std::string length = options.peek({"max-model-len"}); length != "auto" && length != "-1")
    worker.max_context = options.count({"max-model-len"}, 1, kLongestSequence);
  worker.weights = read_quantization(options);
  worker.cache = read_cache_format(options, {"kv-cache-dtype"});
  worker.memory_utilization = options.share({"gpu-memory-utilization", "device-memory-utilization"});
  worker.caches_prefixes = options.toggle("enable-prefix-caching").value_or(true);
  worker.cache_shards = read_cache_shards(options, layout.tp);
  worker.offloaded_weights = read_size(options, "cpu-offload-gb", "GiB");
  worker.host_cache = read_size(options, "kv-offloading-size", "GiB") / (layout.tp * layout.pp);
  worker.dtype = read_dtype(options);
  read_drafts(options, worker);
  worker.adapters = read_adapters(options, {"max-loras", "max-cpu-loras", "lora-modules", 1});
  read_graphs(options, worker);
  read_tables(options, worker);
  if (const WorkerRole mode = read_mode(options); mode != WorkerRole::aggregated) worker.role = mode;
  worker.is_follower =
      options.toggle("headless").value_or(false) ||
      is_above_zero(options, {"node-rank", "data-parallel-start-rank", "data-parallel-rank", "dpr", "dpn"});
  const std::optional<Word> named = options.word({"model"});
  const std::optional<Word> first =
      named && worker.config_name.empty() ? std::nullopt : options.take_positional();
  worker.model = first.value_or(named.value_or(Word()));
  return {{worker}};
}

}  // namespace
}  // namespace vllm

extern const Dialect kVllm = {
    .name = "vllm", .program_at = vllm::program_at, .knows = vllm::knows, .read = vllm::read};

}  // namespace racktwin::launch
