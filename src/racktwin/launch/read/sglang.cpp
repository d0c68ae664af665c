#include <algorithm>
#include <limits>

#include "racktwin/core/error.hpp"
#include "racktwin/engine/version.hpp"
#include "racktwin/launch/read/common.hpp"

// --tp-size is a whole stage, and the limits on requests and on a chunk are for all attention-DP ranks
// together.
namespace racktwin::launch {
namespace sglang {
namespace {

// On GPUs of 160 GiB or more, for a chunk and for all of a step's prompts.
constexpr int kDefaultPrefillTokens = 16'384;

std::optional<Program> program_at(std::span<const Word> words, std::size_t at) {
  const std::string& text = words[at].text;
  if (is_subcommand(words, at, "sglang", "serve")) return Program{at + 2};
  if (text == "sglang.launch_server" || text == "sglang_router.launch_server") return Program{at + 1};
  if (text == "dynamo.sglang") return Program{.arguments = at + 1, .is_dynamo = true};
  if (text == "sglang_router.launch_router") return Program{at + 1, true};
  return std::nullopt;
}

bool knows(const Options& file) {
  return file.has(
      {"model-path", "tp-size", "mem-fraction-static", "max-running-requests", "chunked-prefill-size"});
}

Pool read_pool(Options& options) {
  const int ranks = read_axis(options, {"tp-size", "tensor-parallel-size", "tp"});
  int copies = read_axis(options, {"dp-size", "data-parallel-size", "dp"});
  int lanes = read_axis(options, {"attn-dp-size", "attention-data-parallel-size"});
  if (options.toggle("enable-dp-attention").value_or(false) && lanes == 1) std::swap(lanes, copies);
  if (ranks % lanes != 0)
    throw InputError("attention DP of {} does not divide --tp-size {}; change either", lanes, ranks);
  Pool pool{copies,
            {.tp = ranks / lanes,
             .dp = lanes,
             .pp = read_axis(options, {"pp-size", "pipeline-parallel-size", "pp"}),
             .ep = read_axis(options, {"ep-size", "expert-parallel-size", "ep"})}};
  // These force whole experts on each rank. The backend stays unread, as the profile's is priced.
  const std::string exchange = options.peek({"moe-a2a-backend"});
  const bool is_older_switch =
      options.toggle("enable-ep-moe").value_or(false) || options.toggle("enable-deepep-moe").value_or(false);
  if (is_older_switch || (!exchange.empty() && exchange != "none")) pool.layout.ep = ranks;
  if (exchange == "deepep") options.dismiss({"moe-a2a-backend"});
  check_sizes(pool);
  return pool;
}

std::optional<int> read_step_tokens(Options& options, int lanes) {
  if (options.peek({"chunked-prefill-size"}) == "-1") {
    options.dismiss({"chunked-prefill-size"});
    return options.count({"max-prefill-tokens"}, 1, kLargestLimit);
  }
  std::optional<std::int64_t> chunk =
      options.large_count({"chunked-prefill-size"}, lanes, std::int64_t{kLargestLimit} * lanes);
  if (!chunk && lanes > 1) {
    chunk = kDefaultPrefillTokens;
    options.notes.emplace_back(
        "--chunked-prefill-size is taken as 16384, its default on large GPUs, over all attention-DP ranks");
  }
  const std::optional<int> most = options.count({"max-prefill-tokens"}, 1, kLargestLimit);
  if (!chunk && most.value_or(kLargestLimit) >= kDefaultPrefillTokens) return std::nullopt;
  return std::min(static_cast<int>(chunk.value_or(kDefaultPrefillTokens) / lanes),
                  most.value_or(kLargestLimit));
}

// From 1.0 they reach a limit on requests, if one is given.
void read_graphs(Options& options, const Invocation& invocation, Worker& worker) {
  constexpr int kDefaultGraphBatch = 512;
  worker.is_eager = options.toggle("disable-cuda-graph").value_or(false);
  if (options.toggle("disable-decode-cuda-graph").value_or(false)) worker.is_eager = true;
  worker.largest_graph = options.largest({"cuda-graph-max-bs-decode", "cuda-graph-max-bs"});
  if (const auto listed = options.largest({"cuda-graph-bs-decode", "cuda-graph-bs"}))
    worker.largest_graph = listed;
  const bool is_newer = parse_version(invocation.version).is_before(parse_version("1.0")) == false;
  if (!worker.largest_graph && !(is_newer && worker.settings.max_batch))
    worker.largest_graph = kDefaultGraphBatch;
}

Described read(Options& options, const Invocation& invocation) {
  if (invocation.program.is_front_end) return {.front_end = read_router(options)};
  Worker worker;
  worker.config_name = add_config(options, {"config"}, invocation);
  worker.role = read_mode(options);
  if (worker.role == WorkerRole::aggregated) worker.role = invocation.role;
  worker.settings = {read_pool(options), options.count({"max-running-requests"}, 1, kLargestLimit)};
  if (worker.role == WorkerRole::decode) {
    options.dismiss({"chunked-prefill-size", "max-prefill-tokens"});
  } else {
    worker.settings.max_step_tokens = read_step_tokens(options, worker.layout().dp);
  }
  worker.max_cache_tokens = options.count({"max-total-tokens"}, 1, std::numeric_limits<int>::max());
  worker.cache_shards = read_cache_shards(options, worker.layout().tp);
  worker.offloaded_weights = read_size(options, "cpu-offload-gb", "GiB");
  if (is_above_zero(options, {"hicache-size"}) && options.toggle("enable-hierarchical-cache") == true)
    worker.host_cache = read_size(options, "hicache-size", "GB");
  worker.draft_model = options.peek({"speculative-draft-model-path", "speculative-draft-model"});
  worker.dtype = read_dtype(options);
  read_graphs(options, invocation, worker);
  options.open_table({"json-model-override-args"});
  worker.max_context = options.count({"context-length"}, 1, kLongestSequence);
  worker.weights = read_quantization(options);
  worker.cache = read_cache_format(options, {"kv-cache-dtype"});
  worker.memory_utilization = options.share({"mem-fraction-static", "mem-fraction"});
  worker.caches_prefixes = !options.toggle("disable-radix-cache").value_or(false);
  worker.adapters = read_adapters(options, {"max-loras-per-batch", "max-loaded-loras", "lora-paths", 8});
  if (worker.adapters.count > 0 && options.peek({"lora-target-modules"}) == "all")
    options.dismiss({"lora-target-modules"});
  if (read_drafter(options, {"speculative-algorithm", "speculative-algo"}, worker)) {
    constexpr int kUsualSteps = 3;
    if (!options.has({"speculative-num-steps"}))
      options.notes.emplace_back("--speculative-num-steps is taken as 3");
    worker.spec_tokens = options.count({"speculative-num-steps"}, 0, kMostDraftTokens).value_or(kUsualSteps);
    // A tree of drafts is not priced, so its flags stay unread.
    if (options.peek({"speculative-eagle-topk"}) == "1" || !options.has({"speculative-eagle-topk"}))
      options.dismiss({"speculative-eagle-topk", "speculative-num-draft-tokens"});
  }
  worker.redundant_experts = options.count({"ep-num-redundant-experts"}, 0, kWidestAxis).value_or(0);
  if (worker.redundant_experts > 0) options.dismiss({"enable-eplb"});
  worker.is_follower = is_above_zero(options, {"node-rank"});
  const std::optional<Word> named = options.word({"model-path", "model"});
  worker.model = named ? *named : options.take_positional().value_or(Word());
  return {{worker}};
}

}  // namespace
}  // namespace sglang

extern const Dialect kSglang = {
    .name = "sglang", .program_at = sglang::program_at, .knows = sglang::knows, .read = sglang::read};

}  // namespace racktwin::launch
