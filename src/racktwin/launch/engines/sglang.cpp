#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/launch/engines/common.hpp"

// --tp-size is a whole stage, and the limits on requests and on a chunk are for all attention-DP ranks
// together.
namespace racktwin::launch {
namespace sglang {
namespace {

// On GPUs of 160 GiB or more, for a chunk and for all of a step's prompts.
constexpr int kDefaultPrefillTokens = 16'384;

std::string obstacle(const Layout& layout, bool /*has_experts*/, bool speculates) {
  return layout.pp > 1 && speculates ? "it does not speculate in a pipeline" : "";
}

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

std::optional<Program> program_at(std::span<const Word> words, std::size_t at) {
  const std::string& text = words[at].text;
  if (is_subcommand(words, at, "sglang", "serve")) return Program{at + 2};
  if (text == "sglang.launch_server" || text == "sglang_router.launch_server") return Program{at + 1};
  if (text == "sglang_router.launch_router") return Program{at + 1, true};
  return std::nullopt;
}

bool knows(const Options& file) {
  return file.has(
      {"model-path", "tp-size", "mem-fraction-static", "max-running-requests", "chunked-prefill-size"});
}

Pool read_pool(Options& options) {
  const int ranks = read_axis(options, {"tp-size", "tensor-parallel-size", "tp"});
  const int copies = read_axis(options, {"dp-size", "data-parallel-size", "dp"});
  const int lanes = options.toggle("enable-dp-attention").value_or(false) ? copies : 1;
  if (ranks % lanes != 0)
    throw InputError("--dp-size {} does not divide --tp-size {}, as attention DP needs", lanes, ranks);
  Pool pool{copies / lanes,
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
  if (options.peek({"chunked-prefill-size"}) == "-1")
    return options.count({"max-prefill-tokens"}, 1, kLargestLimit);
  std::optional<std::int64_t> chunk =
      options.large_count({"chunked-prefill-size"}, lanes, std::int64_t{kLargestLimit} * lanes);
  if (!chunk && lanes > 1) {
    chunk = kDefaultPrefillTokens;
    options.notes.emplace_back(
        "--chunked-prefill-size is taken as 16384, its default on large GPUs, over all attention-DP ranks");
  }
  if (!chunk) return std::nullopt;
  return std::min(static_cast<int>(*chunk / lanes),
                  options.count({"max-prefill-tokens"}, 1, kLargestLimit).value_or(kLargestLimit));
}

Described read(Options& options, bool is_front_end) {
  if (is_front_end) return {.front_end = read_router(options)};
  Worker worker;
  const std::optional<Word> named = options.word({"model-path", "model"});
  worker.model = named ? *named : options.take_positional().value_or(Word());
  const std::string mode = options.text({"disaggregation-mode"}).value_or("");
  worker.role = mode == "prefill"  ? WorkerRole::prefill
                : mode == "decode" ? WorkerRole::decode
                                   : WorkerRole::aggregated;
  worker.settings = {read_pool(options), options.count({"max-running-requests"}, 1, kLargestLimit)};
  if (worker.role != WorkerRole::decode)
    worker.settings.max_step_tokens = read_step_tokens(options, worker.layout().dp);
  worker.max_context = options.count({"context-length"}, 1, kLongestSequence);
  worker.weights = read_quantization(options);
  worker.cache = read_cache_format(options, {"kv-cache-dtype"});
  worker.memory_utilization = options.share({"mem-fraction-static", "mem-fraction"});
  worker.caches_prefixes = !options.toggle("disable-radix-cache").value_or(false);
  if (drafts_with_a_layer(options.peek({"speculative-algorithm", "speculative-algo"}))) {
    constexpr int kUsualSteps = 3;
    options.dismiss({"speculative-algorithm", "speculative-algo"});
    if (!options.has({"speculative-num-steps"}))
      options.notes.emplace_back("--speculative-num-steps is taken as 3");
    worker.spec_tokens = options.count({"speculative-num-steps"}, 0, kMostDraftTokens).value_or(kUsualSteps);
    // A tree of drafts is priced as a chain, so its flags stay unread.
    if (options.peek({"speculative-eagle-topk"}) == "1")
      options.dismiss({"speculative-eagle-topk", "speculative-num-draft-tokens"});
  }
  worker.redundant_experts = options.count({"ep-num-redundant-experts"}, 0, kWidestAxis).value_or(0);
  if (worker.redundant_experts > 0) options.dismiss({"enable-eplb"});
  worker.is_follower = is_above_zero(options, {"node-rank"});
  return {{worker}};
}

}  // namespace
}  // namespace sglang

extern const Dialect kSglang = {.name = "sglang",
                                .version = "SGLang 0.5.17",
                                .obstacle = sglang::obstacle,
                                .write_worker = sglang::write_worker,
                                .write_front_end = sglang::write_front_end,
                                .write_benchmark = sglang::write_benchmark,
                                .program_at = sglang::program_at,
                                .knows = sglang::knows,
                                .read = sglang::read};

}  // namespace racktwin::launch
