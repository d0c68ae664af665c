#include <yaml-cpp/yaml.h>

#include "racktwin/launch/write/common.hpp"
#include "racktwin/launch/write/tuning.hpp"

// tensor_parallel_size is a whole stage, and the limits are for each attention-DP rank.
namespace racktwin::launch {
namespace trtllm_writer {
namespace {

void set_layout(EngineSettings& settings, const WorkerOrder& order) {
  const Layout& layout = order.layout;
  settings.set("tensor_parallel_size", layout.stage_ranks());
  settings.set("pipeline_parallel_size", layout.pp);
  settings.set("enable_attention_dp", layout.dp > 1);
  if (layout.ep == 1) return;
  settings.set("moe_expert_parallel_size", layout.ep);
  settings.set("moe_tensor_parallel_size", layout.expert_tp());
  if (order.spare_experts == 0) return;
  settings.set("moe_config.load_balancer.num_slots", order.expert_slots);
  settings.set("moe_config.load_balancer.layer_updates_per_iter", 1);
}

void set_memory(EngineSettings& settings, const WorkerOrder& order) {
  if (order.keeps_fp32()) settings.set("dtype", "float32");
  settings.set("kv_cache_config.dtype", cache_dtype(order));
  settings.set("kv_cache_config.free_gpu_memory_fraction", order.memory_fraction);
  if (order.max_cache_tokens) settings.set("kv_cache_config.max_tokens", *order.max_cache_tokens);
  if (!order.service->options.tiers.local) settings.set("kv_cache_config.enable_block_reuse", false);
  if (order.host_cache > Bytes())
    settings.set("kv_cache_config.host_cache_size", static_cast<std::int64_t>(order.host_cache.value()));
  if (order.service->options.offloaded_weights > Bytes())
    refuse_unwritten("TensorRT-LLM", "weights in CPU memory",
                     "leave out --offload-weights, or use vllm or sglang");
  if (order.cache_shards() > 1)
    refuse_unwritten("TensorRT-LLM", "a cache divided among tensor ranks",
                     "leave out --decode-context-parallel-size, or use vllm or sglang");
}

EngineSettings decide(const WorkerOrder& order) {
  EngineSettings settings;
  set_layout(settings, order);
  settings.set("max_batch_size", order.lane_batch());
  settings.set("max_num_tokens", order.max_step_tokens);
  if (order.max_context) settings.set("max_seq_len", *order.max_context);
  settings.set("enable_chunked_prefill", order.chunks_prefill);
  set_memory(settings, order);
  if (order.graph_batch == 0) {
    settings.set("cuda_graph_config", "null");
  } else {
    settings.set("cuda_graph_config.max_batch_size", order.graph_batch);
    settings.set("cuda_graph_config.enable_padding", true);
  }
  if (order.adapters().count > 0)
    refuse_unwritten("TensorRT-LLM", "adapters", "export with --engine vllm or sglang");
  if (order.drafts() > 0) {
    settings.set("speculative_config.decoding_type",
                 order.draft_method("MTP", "Eagle", "Eagle", "DraftTarget"));
    if (!order.draft_model().empty())
      settings.set("speculative_config.speculative_model_dir", order.draft_model());
    settings.set("speculative_config.max_draft_len", order.drafts());
  }
  if (order.balance_steps() > 0) {
    settings.set("attention_dp_config.enable_balance", true);
    settings.set("attention_dp_config.timeout_iters", order.balance_steps());
    settings.set("attention_dp_config.batching_wait_iters", 0);
  }
  settings.turn_on_if(order.trusts_code, "trust_remote_code");
  add_tuning(settings, order);
  return settings;
}

std::string write_server(const WorkerOrder& /*order*/, const EngineSettings& /*settings*/, int /*nodes*/,
                         std::string_view stem) {
  return fmt::format(R"(
# Under srun --mpi=pmix there is a task for each GPU. Alone on one node, the server starts its own ranks.
exec ${{SLURM_PROCID:+trtllm-llmapi-launch}} trtllm-serve "$MODEL" --host "$HOST" --port "$PORT" \
  --config {}.yaml "$@"
)",
                     stem);
}

// It is written by the job, which alone knows the hosts.
std::string write_front_end(const FrontEndOrder& order) {
  YAML::Node config;
  config["hostname"] = order.own.host;
  config["port"] = order.own.port;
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
  return fmt::format("cat >{0}.yaml <<EOF\n{1}\nEOF\n{2} trtllm-serve disaggregated -c {0}.yaml", order.name,
                     YAML::Dump(config), order.launcher);
}

}  // namespace
}  // namespace trtllm_writer

extern const Writer kTrtllmWriter = {.name = "trtllm",
                                     .decide = trtllm_writer::decide,
                                     .takes_yaml = true,
                                     .write_server = trtllm_writer::write_server,
                                     .write_front_end = trtllm_writer::write_front_end,
                                     .front_end_ready = "/health",
                                     .routes_aggregated = false,
                                     .has_a_task_for_each_gpu = true};

}  // namespace racktwin::launch
