#include <algorithm>

#include "racktwin/launch/engines/common.hpp"

namespace racktwin::launch {
namespace vllm {
namespace {

std::string obstacle(const Layout& layout, bool has_experts, bool /*speculates*/) {
  if (layout.ep > 1 && layout.ep < layout.stage_ranks())
    return "it spreads experts over all of a stage's GPUs, or splits each over all of them";
  if (layout.dp > 1 && !has_experts) return "it runs a dense model's data-parallel ranks as separate workers";
  return {};
}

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

extern const Dialect kVllm = {.name = "vllm",
                              .version = "vLLM main of 2026-08-17 (017e9f4)",
                              .obstacle = vllm::obstacle,
                              .write_worker = vllm::write_worker,
                              .write_front_end = vllm::write_front_end,
                              .write_benchmark = vllm::write_benchmark,
                              .program_at = vllm::program_at,
                              .knows = vllm::knows,
                              .read = vllm::read};

}  // namespace racktwin::launch
