#include <yaml-cpp/yaml.h>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/launch/write/common.hpp"

// tensor_parallel_size is a whole stage, and the limits are for each attention-DP rank.
namespace racktwin::launch {
namespace trtllm {
namespace {

constexpr std::string_view kVersion = "TensorRT-LLM 1.3";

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

}  // namespace
}  // namespace trtllm

extern const Writer kTrtllmWriter = {.name = "trtllm",
                                     .version = trtllm::kVersion,
                                     .write_worker = trtllm::write_worker,
                                     .write_front_end = trtllm::write_front_end,
                                     .write_benchmark = trtllm::write_benchmark,
                                     .has_a_task_for_each_gpu = true};

}  // namespace racktwin::launch
