#include <algorithm>

#include "racktwin/launch/read/common.hpp"

namespace racktwin::launch {
namespace vllm {
namespace {

std::optional<Program> program_at(std::span<const Word> words, std::size_t at) {
  const std::string& text = words[at].text;
  if (is_subcommand(words, at, "vllm", "serve")) return Program{at + 2};
  if (program_name(words[at]) == "vllm-router") return Program{at + 1, true};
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

void read_tables(Options& options, Worker& worker) {
  options.open_table({"speculative-config", "sc"});
  if (drafts_with_a_layer(options.peek({"speculative-config.method"}))) {
    options.dismiss({"speculative-config.method"});
    worker.spec_tokens =
        options.count({"speculative-config.num-speculative-tokens"}, 0, kMostDraftTokens).value_or(1);
  }
  options.open_table({"eplb-config"});
  if (options.toggle("enable-eplb").value_or(false))
    worker.redundant_experts =
        options.count({"eplb-config.num-redundant-experts", "num-redundant-experts"}, 0, kWidestAxis)
            .value_or(0);
  options.open_table({"kv-transfer-config"});
  const std::string role = options.peek({"kv-transfer-config.kv-role"});
  worker.hands_off = !role.empty();
  if (role == "kv_producer" || role == "kv_consumer") {
    worker.role = role == "kv_producer" ? WorkerRole::prefill : WorkerRole::decode;
    options.dismiss({"kv-transfer-config.kv-role"});
  }
}

Described read(Options& options, bool is_front_end) {
  if (is_front_end) return {.front_end = read_router(options)};
  Worker worker;
  const std::optional<Word> named = options.word({"model"});
  worker.model = named ? *named : options.take_positional().value_or(Word());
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
  // Chunking is on, and cannot be priced as off.
  if (options.peek({"enable-chunked-prefill"}).empty()) options.dismiss({"enable-chunked-prefill"});
  if (const std::string length = options.peek({"max-model-len"}); length != "auto" && length != "-1")
    worker.max_context = options.count({"max-model-len"}, 1, kLongestSequence);
  worker.weights = read_quantization(options);
  worker.cache = read_cache_format(options, {"kv-cache-dtype"});
  worker.memory_utilization = options.share({"gpu-memory-utilization"});
  worker.caches_prefixes = options.toggle("enable-prefix-caching").value_or(true);
  read_tables(options, worker);
  worker.is_follower =
      options.toggle("headless").value_or(false) ||
      is_above_zero(options, {"node-rank", "data-parallel-start-rank", "data-parallel-rank", "dpr", "dpn"});
  return {{worker}};
}

}  // namespace
}  // namespace vllm

extern const Dialect kVllm = {
    .name = "vllm", .program_at = vllm::program_at, .knows = vllm::knows, .read = vllm::read};

}  // namespace racktwin::launch
