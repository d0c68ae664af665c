#include <yaml-cpp/yaml.h>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/launch/engines/common.hpp"

// tensor_parallel_size is a whole stage, and the limits are for each attention-DP rank.
namespace racktwin::launch {
namespace trtllm {
namespace {

constexpr std::string_view kVersion = "TensorRT-LLM 1.3";

std::string obstacle(const Layout& layout, bool /*has_experts*/, bool /*speculates*/) {
  return layout.tp > 1 && layout.dp > 1 ? "its attention DP spans the whole stage, with no attention TP" : "";
}

void add_layout(YAML::Node& config, const Worker& worker) {
  const Layout& layout = worker.layout();
  config["tensor_parallel_size"] = layout.stage_ranks();
  config["pipeline_parallel_size"] = layout.pp;
  config["enable_attention_dp"] = layout.dp > 1;
  if (layout.ep == 1) return;
  config["moe_expert_parallel_size"] = layout.ep;
  config["moe_tensor_parallel_size"] = layout.expert_tp();
  if (worker.redundant_experts == 0) return;
  config["moe_config"]["load_balancer"]["num_slots"] = worker.expert_slots;
  config["moe_config"]["load_balancer"]["layer_updates_per_iter"] = 1;
}

std::string config_of(const Worker& worker) {
  YAML::Node config;
  add_layout(config, worker);
  config["max_batch_size"] = lane_batch(worker);
  if (worker.settings.max_step_tokens) config["max_num_tokens"] = *worker.settings.max_step_tokens;
  if (worker.max_context) config["max_seq_len"] = *worker.max_context;
  config["enable_chunked_prefill"] = worker.chunks_prefill;
  config["kv_cache_config"]["dtype"] = std::string(
      worker.cache == Format::fp8 || worker.cache == Format::nvfp4 ? name_of(*worker.cache) : "auto");
  if (worker.memory_utilization)
    config["kv_cache_config"]["free_gpu_memory_fraction"] = fmt::format("{}", *worker.memory_utilization);
  if (!worker.caches_prefixes) config["kv_cache_config"]["enable_block_reuse"] = false;
  if (worker.role == WorkerRole::prefill) {
    config["disable_overlap_scheduler"] = true;
  } else {
    // Decode steps are priced as running in CUDA graphs.
    config["cuda_graph_config"]["max_batch_size"] = lane_batch(worker);
    config["cuda_graph_config"]["enable_padding"] = true;
  }
  if (worker.spec_tokens > 0) {
    config["speculative_config"]["decoding_type"] = "MTP";
    config["speculative_config"]["max_draft_len"] = worker.spec_tokens;
  }
  if (worker.role != WorkerRole::aggregated) config["cache_transceiver_config"]["backend"] = "NIXL";
  return YAML::Dump(config) + "\n";
}

WorkerText write_worker(const WorkerOrder& order) {
  WorkerText text{.script = order.has_rack_nvlink ? std::string(kRackNvlinkVariables) : "",
                  .config = config_of(order.worker)};
  text.script += fmt::format(R"(
# Under srun --mpi=pmix there is a task for each GPU. Alone on one node, the server starts its own ranks.
exec ${{SLURM_PROCID:+trtllm-llmapi-launch}} trtllm-serve "$MODEL" --host 0.0.0.0 --port "$PORT" \
  --config {} "$@"
)",
                             order.config_name);
  if (order.worker.layout().ep > 1)
    text.caveats.emplace_back(
        "moe_config.backend is left at its default; the runs that were fitted choose one for their model and "
        "format");
  return text;
}

// It is written by the job, which alone knows the hosts.
std::string write_front_end(const FrontEndOrder& order) {
  if (order.prefill.empty()) return {};
  YAML::Node config;
  config["hostname"] = "0.0.0.0";
  config["port"] = order.port;
  config["backend"] = "pytorch";
  for (const auto& [key, addresses] :
       {std::pair{"context_servers", order.prefill}, {"generation_servers", order.decode}}) {
    config[key]["num_instances"] = addresses.size();
    config[key]["router"]["type"] = order.policy == "round-robin"   ? "round_robin"
                                    : order.policy == "cache-aware" ? "kv_cache_aware"
                                                                    : "load_balancing";
    for (const Address& each : addresses)
      config[key]["urls"].push_back(fmt::format("{}:{}", each.host, each.port));
  }
  return fmt::format(
      "cat >{0}.yaml <<EOF\n{1}{2}\nEOF\n{3} trtllm-serve disaggregated -c {0}.yaml --server_start_timeout "
      "3600",
      order.name, comment(provenance(kVersion)), YAML::Dump(config), order.launcher);
}

BenchmarkText write_benchmark(const BenchmarkOrder& order) {
  CommandText command(
      R"(aiperf profile --model "$MODEL" --url "$URL" --endpoint-type completions --streaming --random-seed "$run")");
  command.add(fmt::format("--synthetic-input-tokens-mean {} --synthetic-input-tokens-stddev 0", order.input))
      .add(fmt::format("--output-tokens-mean {} --output-tokens-stddev 0 --extra-inputs ignore_eos:true",
                       order.output))
      .add(order.is_rate ? "--request-rate" : "--concurrency",
           R"("$load" --request-count "$requests" --num-dataset-entries "$requests")")
      .add(R"(--artifact-dir "results/run-$run")");
  return {command.text(), "results/run-*/profile_export_aiperf.json"};
}

std::optional<Program> program_at(std::span<const Word> words, std::size_t at) {
  if (program_name(words[at]) != "trtllm-serve" && words[at].text != "tensorrt_llm.commands.serve")
    return std::nullopt;
  const std::string_view verb = at + 1 < words.size() ? words[at + 1].text : std::string_view();
  const bool is_front_end = verb.starts_with("disaggregated");
  return Program{at + (is_front_end || verb == "serve" ? 2 : 1), is_front_end};
}

bool knows(const Options& file) {
  return file.has({"tensor-parallel-size", "pipeline-parallel-size", "moe-expert-parallel-size",
                   "enable-attention-dp", "max-batch-size", "max-num-tokens", "kv-cache-config.dtype",
                   "kv-cache-config.free-gpu-memory-fraction", "context-servers.num-instances",
                   "context-servers.urls"});
}

Layout read_layout(Options& options) {
  const int ranks = read_axis(options, {"tensor-parallel-size", "tp-size"});
  const bool has_lanes = options.toggle("enable-attention-dp").value_or(false);
  Layout layout{.tp = has_lanes ? 1 : ranks,
                .dp = has_lanes ? ranks : 1,
                .cp = read_axis(options, {"context-parallel-size", "cp-size"}),
                .pp = read_axis(options, {"pipeline-parallel-size", "pp-size"})};
  check_sizes({1, layout});
  // Either size follows from the other; -1 leaves one open.
  const int spread = options.count({"moe-expert-parallel-size", "ep-size"}, -1, kWidestAxis).value_or(0);
  const int cut = options.count({"moe-tensor-parallel-size"}, -1, kWidestAxis).value_or(0);
  layout.ep = spread > 0 ? spread : cut > 0 ? std::max(1, layout.stage_ranks() / cut) : 1;
  check_sizes({1, layout});
  if (cut > 0 && cut != layout.expert_tp())
    throw InputError(
        "moe_tensor_parallel_size {} times moe_expert_parallel_size {} is not the stage's {} GPUs", cut,
        layout.ep, layout.stage_ranks());
  return layout;
}

Worker read_worker(Options& options) {
  Worker worker;
  const std::optional<Word> first = options.take_positional();
  worker.model = first ? *first : options.word({"model"}).value_or(Word());
  worker.settings.pool.layout = read_layout(options);
  worker.settings.max_batch =
      for_all_lanes(options.count({"max-batch-size"}, 1, kLargestLimit), worker.layout().dp);
  worker.settings.max_step_tokens = options.count({"max-num-tokens"}, 1, kLargestLimit);
  worker.chunks_prefill = options.toggle("enable-chunked-prefill").value_or(false);
  worker.max_context = options.count({"max-seq-len"}, 1, kLongestSequence);
  worker.cache = read_cache_format(options, {"kv-cache-config.dtype", "kv-cache-dtype"});
  worker.memory_utilization =
      options.share({"kv-cache-config.free-gpu-memory-fraction", "kv-cache-free-gpu-memory-fraction",
                     "free-gpu-memory-fraction"});
  worker.caches_prefixes = options.toggle("kv-cache-config.enable-block-reuse").value_or(true);
  if (drafts_with_a_layer(options.peek({"speculative-config.decoding-type"}))) {
    options.dismiss({"speculative-config.decoding-type"});
    worker.spec_tokens =
        options
            .count({"speculative-config.max-draft-len", "speculative-config.num-nextn-predict-layers"}, 0,
                   kMostDraftTokens)
            .value_or(1);
  }
  worker.expert_slots = options.count({"moe-config.load-balancer.num-slots"}, 0, kMostGpus).value_or(0);
  worker.hands_off = options.has({"cache-transceiver-config.backend"});
  const std::string role = options.text({"server-role"}).value_or("");
  if (same_name(role, "context")) worker.role = WorkerRole::prefill;
  if (same_name(role, "generation")) worker.role = WorkerRole::decode;
  return worker;
}

// Its file may also hold the workers' own settings, for a launch under MPI.
Described read_front_end(Options& options) {
  Described found{.front_end = FrontEnd()};
  const Word model = options.word({"model"}).value_or(Word());
  for (const WorkerRole role : {WorkerRole::prefill, WorkerRole::decode}) {
    const bool is_prefill = role == WorkerRole::prefill;
    Options pool = options.take_table(is_prefill ? "context-servers" : "generation-servers");
    std::vector<std::string>& urls =
        is_prefill ? found.front_end->prefill_urls : found.front_end->decode_urls;
    urls = pool.peek_all({"urls"});
    urls.resize(
        pool.count({"num-instances"}, 1, kWidestAxis).value_or(std::max(1, static_cast<int>(urls.size()))));
    pool.dismiss({"urls"});
    const std::string policy = pool.text({"router.type"}).value_or("round_robin");
    if (is_prefill)
      found.front_end->policy = policy == "load_balancing"   ? "least-loaded"
                                : policy == "kv_cache_aware" ? "cache-aware"
                                                             : "round-robin";
    if (knows(pool)) {
      Worker& worker = found.workers.emplace_back(read_worker(pool));
      worker.model = model;
      worker.role = role;
    }
    options.append(std::move(pool));
  }
  return found;
}

Described read(Options& options, bool is_front_end) {
  if (is_front_end || options.has({"context-servers.num-instances", "context-servers.urls"}))
    return read_front_end(options);
  return {{read_worker(options)}};
}

}  // namespace
}  // namespace trtllm

extern const Dialect kTrtllm = {.name = "trtllm",
                                .version = trtllm::kVersion,
                                .obstacle = trtllm::obstacle,
                                .write_worker = trtllm::write_worker,
                                .write_front_end = trtllm::write_front_end,
                                .write_benchmark = trtllm::write_benchmark,
                                .has_a_task_for_each_gpu = true,
                                .program_at = trtllm::program_at,
                                .knows = trtllm::knows,
                                .read = trtllm::read,
                                .file_overrides_flags = true};

}  // namespace racktwin::launch
