#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>

#include "racktwin/launch/reader.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/questions/launch_import.hpp"
#include "support/support.hpp"

namespace racktwin::launch {
namespace recipe_test {
namespace {

constexpr std::string_view kRecipe = R"(name: mine
model: {path: my-alias, container: "lmsysorg/sglang:v0.5.9-cu130", precision: fp8}
resources: {gpu_type: gb300, gpus_per_node: 4, prefill_nodes: 2, prefill_workers: 3, gpus_per_prefill: 2, decode_nodes: 4, decode_workers: 2}
frontend: {args: {router-mode: kv}}
backend:
  decode_environment: {SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK: "256"}
  sglang_config:
    prefill: {served-model-name: Qwen/Qwen3-30B-A3B, tp-size: 2, mem-fraction-static: 0.7, max-total-tokens: 50000, disable-cuda-graph: true}
    decode:
      served-model-name: Qwen/Qwen3-30B-A3B
      tp_size: 8
      dp-size: 8
      enable-dp-attention: true
      moe-a2a-backend: deepep
      ep-num-redundant-experts: 16
      max-running-requests: 512
      mem-fraction-static: 0.85
      enable-lora: false
benchmark: {type: sa-bench, isl: 1000, osl: 200, concurrencies: 16x256x64, req_rate: inf}
)";

std::string changed(std::string_view from, std::string_view to) {
  std::string text(kRecipe);
  return text.replace(text.find(from), from.size(), to);
}

TEST(RecipeReader, GivesTheModelPoolsSystemAndLoad) {
  const LaunchedSetup read = import_launch(std::string(kRecipe));
  const ServingSetup& setup = read.setup;
  EXPECT_EQ(setup.model.model + " " + setup.model.precision, "qwen3-30b-a3b fp8");
  EXPECT_EQ(setup.system + " " + setup.engine, "gb300-nvl72 sglang@0.5.9");
  EXPECT_EQ(setup.deployment.resolve(), Deployment::split({{3, {.tp = 2}}}, {{2, {.dp = 8, .ep = 8}}, 512}));
  EXPECT_EQ(setup.options.router, "cache-aware");
  EXPECT_FALSE(setup.options.enforce_eager);
  const auto memory = [&](WorkerRole role) {
    const MemoryOptions own = setup.options.memory_of(role);
    return std::tuple(own.memory_utilization, own.max_cache_tokens, own.redundant_experts);
  };
  EXPECT_EQ(memory(WorkerRole::prefill), std::tuple(0.7, 50'000, 0));
  EXPECT_EQ(memory(WorkerRole::decode), std::tuple(0.85, std::optional<int>(), 16));
  EXPECT_EQ(to_string(read.load.input.value_or(LengthRange())), "800:1000");
  EXPECT_EQ(to_string(read.load.output.value_or(LengthRange())), "160:200");
  EXPECT_EQ(read.load.concurrency, 256);
}

TEST(RecipeReader, RefusesByCause) {
  for (const auto& [text, part] : std::vector<std::pair<std::string, const char*>>{
           {changed("tp-size: 2", "tp-size: 4"), "tp4 needs 4 GPUs, and is given 2"},
           {changed("tp-size: 2", "disaggregation-mode: decode"),
            "a prefill worker has the settings of a decode"},
           {changed("enable-lora: false", "enable-lora: true"), "cannot price enable-lora"},
           {changed("SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK", "SGLANG_SIMULATE_ACC_LEN"),
            "SGLANG_SIMULATE_ACC_LEN"},
           {changed("backend:\n", "backend:\n  type: vllm\n"), "not the keys of the engine"},
           {changed("backend:\n", "backend:\n  type: mocker\n"), "'mocker' is not priced"},
           {changed("name: mine", "profiling: {type: nsys}"), "profiling.type"},
           {changed("name: mine", "sweep: {batch: [1, 2]}"), "several recipes"},
           {"base:\n  model: {path: m}\noverride_wide:\n  name: wide\n", "several recipes"},
           {changed("name: mine", "roles: {agg: {workers: 1}}"), "schema 2"},
           {changed("gb300", "a100"), "give --system"},
           {changed("16x256", "16xmany"), "concurrencies"},
           {changed(", decode_workers: 2", ""), "no decode worker"}})
    EXPECT_TRUE(testing::refuses([&, launch = text] { import_launch(launch); }, part)) << text;
}

// One pool's settings, read without the product's tables of names.
struct StatedPool {
  YAML::Node keys;
  std::string engine;

  template <typename Value>
  std::optional<Value> find(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (keys[name]) return keys[name].as<Value>();
    }
    return std::nullopt;
  }
  int size(std::initializer_list<const char*> names) const { return find<int>(names).value_or(1); }

  Layout layout() const {
    const int ranks = size({"tp-size", "tensor-parallel-size", "tensor_parallel_size"});
    const int pp = size({"pipeline-parallel-size", "pipeline_parallel_size"});
    const int dp = size({"dp-size", "data-parallel-size"});
    if (engine == "vllm")
      return {.tp = ranks,
              .dp = dp,
              .pp = pp,
              .ep = find<bool>({"enable-expert-parallel"}) == true ? ranks * dp : 1};
    const bool has_lanes = find<bool>({"enable-dp-attention", "enable_attention_dp"}) == true;
    const int lanes = !has_lanes ? 1 : engine == "trtllm" ? ranks : dp;
    return {.tp = ranks / lanes,
            .dp = lanes,
            .pp = pp,
            .ep = keys["moe-a2a-backend"]
                      ? ranks
                      : size({"ep-size", "expert-parallel-size", "moe_expert_parallel_size"})};
  }

  std::optional<int> batch() const {
    const auto each = find<int>({"max_batch_size", "max-num-seqs"});
    return each ? *each * layout().dp : find<int>({"max-running-requests"});
  }

  std::optional<int> step_tokens(WorkerRole role) const {
    if (engine != "sglang") return find<int>({"max_num_tokens", "max-num-batched-tokens"});
    if (role == WorkerRole::decode) return std::nullopt;
    const int chunk = find<int>({"chunked-prefill-size"}).value_or(-1);
    const auto most = find<int>({"max-prefill-tokens"});
    return chunk < 0 ? most : std::min(chunk / layout().dp, most.value_or(chunk));
  }

  std::optional<double> fraction() const {
    if (engine == "trtllm") return keys["kv_cache_config"]["free_gpu_memory_fraction"].as<double>();
    return find<double>({"mem-fraction-static", "gpu-memory-utilization"});
  }

  int drafts() const {
    const YAML::Node table = keys["speculative_config"];
    if (table)
      return (table["max_draft_len"] ? table["max_draft_len"] : table["num_nextn_predict_layers"]).as<int>();
    return find<int>({"speculative-num-steps"}).value_or(0);
  }
};

// By the folders that the recipes are in.
std::string model_of(const std::string& path) {
  for (const auto& [mark, model] : {std::pair{"V4-Pro", "deepseek-v4-pro"},
                                    {"GLM5", "glm-5"},
                                    {"kimi", "kimi-k2.5"},
                                    {"qwen3-32b", "qwen3-32b"}}) {
    if (path.find(mark) != std::string::npos) return model;
  }
  return "deepseek-r1";
}

void expect_as_stated(const std::string& path, const LaunchedSetup& read) {
  const YAML::Node recipe = YAML::LoadFile(path);
  const YAML::Node resources = recipe["resources"];
  const auto engine = recipe["backend"]["type"].as<std::string>("sglang");
  const ServingSetup& setup = read.setup;
  EXPECT_EQ(setup.system, resources["gpu_type"].as<std::string>() + "-nvl72");
  EXPECT_EQ(setup.engine.substr(0, setup.engine.find('@')), engine);
  const Model model =
      resolve_subject(load_model(setup.model.model), setup.model, system_named(setup.system).gpu).model;
  EXPECT_EQ(model.name, model_of(path));
  const auto precision = recipe["model"]["precision"].as<std::string>();
  EXPECT_TRUE(testing::contains(name_of(main_format(model)), precision));

  const Deployment deployment = setup.deployment.resolve();
  ASSERT_EQ(deployment.pools.size(), 2);
  EXPECT_EQ(deployment.replicas, 1);
  for (const PoolSettings& pool : deployment.pools) {
    const std::string role = name_of(pool.role);
    const StatedPool stated{recipe["backend"][engine + "_config"][role], engine};
    const int workers = resources[role + "_workers"].as<int>();
    EXPECT_EQ(
        pool,
        (PoolSettings{{workers, stated.layout()}, stated.batch(), stated.step_tokens(pool.role), pool.role}));
    EXPECT_EQ(pool.pool.layout.gpus(),
              resources["gpus_per_" + role].as<int>(4 * resources[role + "_nodes"].as<int>() / workers));
    EXPECT_EQ(setup.options.memory_of(pool.role).memory_utilization, stated.fraction());
    EXPECT_EQ(setup.options.memory_of(pool.role).max_cache_tokens, stated.find<int>({"max-total-tokens"}));
    if (pool.role == WorkerRole::prefill) continue;
    EXPECT_EQ(setup.options.spec_tokens, stated.drafts());
    EXPECT_EQ(setup.model.max_context, stated.find<int>({"max_seq_len", "context-length", "max-model-len"}));
    EXPECT_EQ(setup.model.cache_format, precision == "bf16" ? Format::bf16 : Format::fp8);
  }
  if (!recipe["benchmark"]["isl"]) return;
  EXPECT_EQ(read.load.input.value_or(LengthRange()).most, recipe["benchmark"]["isl"].as<int>());
  EXPECT_EQ(read.load.output.value_or(LengthRange()).most, recipe["benchmark"]["osl"].as<int>());
  EXPECT_TRUE(testing::contains(YAML::Dump(recipe["benchmark"]["concurrencies"]),
                                std::to_string(read.load.concurrency.value_or(-1))));
}

TEST(RecipeReader, ReadsNvidiasRecipesAsTheyAreStated) {
  SKIP_WITHOUT_SHARED_DATA();
  setenv("HF_HUB_OFFLINE", "1", 1);
  int recipes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(testing::shared_path("recipes"))) {
    if (entry.path().extension() != ".yaml" || (recipes++ % 10 != 0 && testing::kSanitized)) continue;
    SCOPED_TRACE(entry.path().string());
    EXPECT_NO_THROW(expect_as_stated(entry.path(), import_launch(entry.path())));
  }
  EXPECT_GE(recipes, 340);
}

}  // namespace
}  // namespace recipe_test
}  // namespace racktwin::launch
