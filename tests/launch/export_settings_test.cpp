// What each engine is told, and how the formats spell it.
#include <yaml-cpp/yaml.h>

#include <map>

#include "launch/cluster.hpp"
#include "racktwin/launch/write/engine_settings.hpp"

namespace racktwin::testing {
namespace {

// Options by their dotted names, beside variables.
using Told = std::map<std::string, std::string>;

void flatten(const YAML::Node& node, const std::string& name, Told& told) {
  if (!node.IsDefined()) return;
  if (!node.IsMap()) told[name] = node.IsScalar() ? node.Scalar() : node.IsNull() ? "null" : "list";
  if (!node.IsMap()) return;
  for (const auto& each : node)
    flatten(each.second, (name.empty() ? "" : name + ".") + each.first.Scalar(), told);
}

Told told_in(const YAML::Node& recipe, const std::string& role) {
  const YAML::Node backend = recipe["backend"];
  Told told;
  flatten(backend[backend["type"].as<std::string>("sglang") + "_config"][role], "", told);
  flatten(backend[role + "_environment"], "", told);
  return told;
}

struct Exported {
  explicit Exported(const std::string& question,
                    const std::string& load = " --isl 512 --osl 8 --concurrency 8 --requests 8") {
    const Cluster cluster;
    const Outcome written = cluster.export_from("estimate " + question + load + " --export-format srt-slurm");
    if (written.status != 0) throw std::runtime_error(question + ": " + written.err);
    result = written.json();
    recipe = YAML::Load(cluster.file("recipe.yaml"));
  }
  Told operator[](const std::string& role) const { return told_in(recipe, role); }
  std::string caveats() const { return result["export"]["caveats"].dump(); }

  nlohmann::json result;
  YAML::Node recipe;
};

constexpr const char* kDispatchLimit = "SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK";

TEST(ExportedSettings, SglangsExpertKernelsSuitTheirFormatAndExchange) {
  for (const auto& [precision, prefill_exchange, prefill_kernels, decode_kernels] :
       {std::tuple{"bf16", "deepep", "deep_gemm", "deep_gemm"},
        {"fp8", "deepep", "", ""},
        {"nvfp4", "", "flashinfer_cutlass", "flashinfer_cutedsl"}}) {
    const Exported exported(
        fmt::format("qwen3-30b-a3b --engine sglang --precision {} --prefill dep4 --decode dep8 "
                    "--decode-max-batch-per-worker 2400 --spec-tokens 1 --spec-draft-model head",
                    precision));
    Told prefill = exported["prefill"];
    Told decode = exported["decode"];
    EXPECT_EQ(prefill["moe-a2a-backend"], prefill_exchange);
    EXPECT_EQ(prefill["moe-runner-backend"], prefill_kernels);
    EXPECT_EQ(decode["moe-runner-backend"], decode_kernels);
    EXPECT_EQ(decode["deepep-mode"], "low_latency");
    EXPECT_EQ(decode[kDispatchLimit], "600");
    EXPECT_GE(std::stoi(decode["NVSHMEM_QP_DEPTH"]), 2 * 601);
  }
}

TEST(ExportedSettings, AStreamKeepsThePaceThatWasAskedFor) {
  for (const auto& [engine, name] :
       {std::pair{"trtllm", "stream_interval"}, {"vllm", "stream-interval"}, {"sglang", "stream-interval"}}) {
    const Exported exported(
        fmt::format("llama-3.1-70b --engine {} --workers tp1 --max-model-len 4096 --tpot 50ms", engine),
        " --isl 64 --osl 64 --concurrency 8 --requests 8");
    const double gap_ms =
        std::stoi(exported["aggregated"][name]) * exported.result["tpot_ms"]["mean"].get<double>();
    EXPECT_NEAR(gap_ms, 175, 25) << engine;
  }
  const Exported busy("qwen3-8b --workers 16xtp1 --tpot 50ms", " --isl 16 --osl 256 --concurrency 2048");
  const double output = busy.result["output_tok_s_per_gpu"].get<double>() * 16;
  EXPECT_EQ(std::stoi(busy["aggregated"]["stream_interval"]), std::min(100.0, std::ceil(output / 2000)));
  EXPECT_TRUE(contains(busy.caveats(), "streamed in bursts"));
}

TEST(ExportedSettings, SglangGetsWholePagesAndItsVersionsFlags) {
  const std::string pool = " --workers dep8 --max-batch-per-worker 64 --max-step-tokens-per-rank 1000";
  Told older = Exported("qwen3-30b-a3b --engine sglang" + pool)["aggregated"];
  Told newer = Exported("qwen3-30b-a3b --engine sglang@1.0.1" + pool)["aggregated"];
  EXPECT_EQ(older["chunked-prefill-size"], "8192");
  EXPECT_EQ(older["dp-size"] + older["enable-dp-attention"] + older["attn-dp-size"], "8true");
  EXPECT_EQ(newer["dp-size"] + newer["enable-dp-attention"] + newer["attn-dp-size"], "8");
}

TEST(ExportedSettings, TheMemoryFractionGivesThePricedCache) {
  const std::string question = "qwen3-30b-a3b --engine sglang --workers dep8 --max-batch-per-worker 64";
  for (const char* given : {"", " --gpu-memory-utilization 0.6", " --gpu-memory-utilization 1"}) {
    const Exported priced(question + given);
    const std::string fraction = priced["aggregated"]["mem-fraction-static"];
    EXPECT_LT(std::stod(fraction), 1);
    EXPECT_EQ(Exported(fmt::format("{} --gpu-memory-utilization {}", question, fraction)).result["pools"],
              priced.result["pools"]);
  }
}

TEST(ExportedSettings, WhatThePriceAssumesIsWritten) {
  for (const auto& [engine, balancing, host_cache] :
       {std::tuple{"trtllm", "attention_dp_config.enable_balance", "kv_cache_config.host_cache_size"},
        {"sglang", "enable-prefill-delayer", "hicache-size"},
        {"vllm", "prefill-schedule-interval", "kv-offloading-size"}}) {
    const std::string start = fmt::format("qwen3-30b-a3b --max-batch-per-worker 64 --engine {} ", engine);
    const Told assumed = Exported(start + "--workers dep4 --cache-tiers hbm,grace")["aggregated"];
    const Told plain = Exported(start + "--workers tep4")["aggregated"];
    for (const char* name : {balancing, host_cache}) {
      EXPECT_TRUE(assumed.contains(name)) << name;
      EXPECT_FALSE(plain.contains(name)) << name;
    }
  }
  const std::string start = "qwen3-8b --workers tp1 ";
  EXPECT_EQ(Exported(start + "--max-step-tokens-per-rank 256")["aggregated"]["enable_chunked_prefill"],
            "true");
  EXPECT_EQ(Exported(start + "--max-step-tokens-per-rank 512")["aggregated"]["enable_chunked_prefill"],
            "false");
  EXPECT_EQ(Exported(start + "--engine vllm --offload-weights 4GiB")["aggregated"]["cpu-offload-gb"], "4");
}

TEST(ExportedSettings, SplitVllmKeepsACacheInCpuMemoryBesideNixl) {
  const Exported exported(
      "qwen3-8b --engine vllm --prefill tp2 --decode tp2 --gpus 8 --cache-tiers hbm,grace");
  const auto connectors = nlohmann::json::parse(
      exported["prefill"]["kv-transfer-config"])["kv_connector_extra_config"]["connectors"];
  EXPECT_EQ(connectors[0]["kv_connector"], "NixlConnector");
  const double alone = std::stod(Exported(
      "qwen3-8b --engine vllm --workers tp2 --cache-tiers hbm,grace")["aggregated"]["kv-offloading-size"]);
  EXPECT_EQ(connectors[1]["kv_connector_extra_config"]["cpu_bytes_to_use"], alone * (1 << 30));
  EXPECT_FALSE(exported["prefill"].contains("kv-offloading-size"));
}

constexpr const char* kFreeFraction = "kv_cache_config.free_gpu_memory_fraction";

TEST(ExportedSettings, TensorRtLlmsPrefillCacheIsSmallUnlessItIsNeeded) {
  const std::string question =
      "llama-3.1-70b --system hgx-h100 --prefill tp2 --decode tp8 --precision fp8 --kv-cache-dtype bf16";
  const auto fraction_for = [&](const std::string& load) {
    const std::string whole = " --osl 8 --concurrency 2 --requests 2 " + load;
    const Exported exported(question, whole);
    const std::string fraction = exported["prefill"][kFreeFraction];
    EXPECT_EQ(exported["decode"][kFreeFraction], "0.9");
    EXPECT_EQ(Exported(question + " --prefill-gpu-memory-utilization " + fraction, whole).result["pools"],
              exported.result["pools"]);
    return std::stod(fraction);
  };
  EXPECT_EQ(fraction_for("--isl 512"), 0.6);
  EXPECT_EQ(fraction_for("--isl 512 --prefix-tokens 256"), 0.9);
  // 125,000 tokens are 20.5 GB on each GPU, of the 28 or so that weights and working memory leave.
  const double raised =
      fraction_for("--isl 125000 --prefill-max-step-tokens-per-rank 100000 --enable-chunked-prefill");
  EXPECT_GT(raised, 0.6);
  EXPECT_LT(raised, 0.9);
}

// Where tokens are gathered, nothing depends on the library that would exchange them.
TEST(ExportedSettings, TokensAreGatheredInThePriceWhereTheyAreInTheFiles) {
  const ScratchFolder folder;
  for (const auto& [engine, rest] : {std::pair{"vllm", "--system hgx-b200 --workers dep8"},
                                     {"vllm", "--workers dep8"},
                                     {"vllm", "--system hgx-b200 --prefill dep8 --decode dep8"},
                                     {"vllm", "--workers dep128"},
                                     {"sglang", "--workers dep8 --precision nvfp4"},
                                     {"sglang", "--workers dep8 --precision fp8"},
                                     {"sglang", "--workers dep8 --precision int4"},
                                     {"sglang", "--workers dep8 --precision mxfp4 --system hgx-h200"},
                                     {"sglang", "--prefill tp4 --decode dep8 --precision nvfp4"}}) {
    const std::string other = folder.write(
        "other.toml", fmt::format("format = 1\nbase = \"{}\"\nexpert_exchange = \"two_sided\"\n", engine));
    const std::string start = fmt::format("qwen3-30b-a3b {} --max-batch-per-worker 256 --engine ", rest);
    const Exported exported(start + engine);
    Told told = exported[contains(rest, "--decode") ? "decode" : "aggregated"];
    const std::string exchange = told["all2all-backend"] + told["moe-a2a-backend"];
    EXPECT_EQ(Exported(start + other).result["tpot_ms"] == exported.result["tpot_ms"],
              exchange.empty() || exchange == "allgather_reducescatter")
        << start << engine;
  }
}

TEST(ExportedSettings, ADraftModelIsNamed) {
  const std::string start =
      "qwen3-8b --workers tp1 --spec-tokens 2 --spec-draft-model 'my \"head\"' --engine ";
  EXPECT_EQ(Exported(start + "sglang")["aggregated"]["speculative-draft-model-path"], "my \"head\"");
  EXPECT_EQ(Exported(start + "trtllm")["aggregated"]["speculative_config.speculative_model_dir"],
            "my \"head\"");
  EXPECT_EQ(nlohmann::json::parse(Exported(start + "vllm")["aggregated"]["speculative-config"])["model"],
            "my \"head\"");
}

TEST(ExportedSettings, VllmsExchangeSuitsTheLinks) {
  const std::string start = "qwen3-30b-a3b --engine vllm --prefill dep8 --decode dep8 --system ";
  const Exported rack(start + "gb200-nvl72");
  const Exported servers(start + "hgx-b200");
  EXPECT_EQ(rack["prefill"]["all2all-backend"], "flashinfer_nvlink_one_sided");
  EXPECT_EQ(rack["decode"]["all2all-backend"], "flashinfer_nvlink_one_sided");
  EXPECT_EQ(servers["prefill"]["all2all-backend"], "deepep_high_throughput");
  EXPECT_GT(std::stoi(servers["decode"]["NVSHMEM_QP_DEPTH"]),
            2 * std::stoi(servers["decode"]["max-num-batched-tokens"]));
}

TEST(ExportedSettings, TheContextLimitFitsTheCacheUnlessItWasGiven) {
  const std::string question =
      "llama-3.1-8b --engine vllm --system hgx-h100 --workers tp1 --gpu-memory-utilization 0.35";
  const Exported lowered(question);
  const int limit = std::stoi(lowered["aggregated"]["max-model-len"]);
  EXPECT_LT(limit, lowered.result["pools"][0]["cache_tokens_per_worker"].get<double>());
  EXPECT_GE(limit, 512 + 8);
  EXPECT_EQ(Exported(question + " --max-model-len 600")["aggregated"]["max-model-len"], "600");
}

TEST(ExportedSettings, ACheckpointsOwnCodeRunsOnlyIfAskedFor) {
  for (const auto& [engine, name] : {std::pair{"trtllm", "trust_remote_code"},
                                     {"sglang", "trust-remote-code"},
                                     {"vllm", "trust-remote-code"}}) {
    const std::string question = fmt::format("kimi-k2.5 --workers tp8 --engine {}", engine);
    const Exported wary(question);
    const Exported trusting(question + " --trust-remote-code");
    EXPECT_FALSE(wary["aggregated"].contains(name));
    EXPECT_TRUE(contains(wary.caveats(), "--trust-remote-code"));
    EXPECT_EQ(trusting["aggregated"][name], "true");
    EXPECT_FALSE(contains(trusting.caveats(), "--trust-remote-code"));
  }
  EXPECT_FALSE(contains(Exported("qwen3-8b --workers tp1").caveats(), "--trust-remote-code"));
}

TEST(ExportFormats, ARecipeTakesWholeNodesForEachPool) {
  const Exported exported("qwen3-8b --prefill 3xtp2 --decode 2xtp8");
  EXPECT_EQ(YAML::Dump(exported.recipe["resources"]),
            "gpu_type: gb200\ngpus_per_node: 4\nprefill_nodes: 2\nprefill_workers: 3\ngpus_per_prefill: 2\n"
            "decode_nodes: 4\ndecode_workers: 2\ngpus_per_decode: 8");
  EXPECT_EQ(exported.recipe["benchmark"]["concurrencies"].Scalar(), "8");
  const std::string start =
      "estimate qwen3-8b --workers tp=2,pp=3 --isl 64 --osl 8 --concurrency 4 --export-format ";
  const ScratchFolder folder;
  EXPECT_TRUE(exits(3, start + "srt-slurm --export " + folder.path(), "whole nodes"));
  EXPECT_TRUE(exits(2, start + "kubernetes --export " + folder.path(), "dynamo"));
  EXPECT_TRUE(exits(2, start + "dynamo", "without --export"));
}

TEST(ExportFormats, ARecipeTakesNoMoreGpusThanWereBilled) {
  const Cluster cluster;
  const std::string question =
      "estimate qwen3-8b --prefill tp2 --decode tp2 --isl 64 --osl 8 --concurrency 4 --export-format "
      "srt-slurm";
  EXPECT_TRUE(exits(3, question + " --export " + shell_word(cluster.folder),
                    "takes 8 GPUs where 4 were billed; add --gpus 8"));
  const nlohmann::json json = cluster.export_from(question + " --gpus 8").json();
  EXPECT_EQ(json["export"]["gpus"], 8);
  EXPECT_EQ(json["gpus_paid"], 8);
}

TEST(ExportFormats, AnEarlierExportsRecipesAreNotReplicas) {
  const Cluster cluster;
  const std::string load = " --isl 64 --osl 8 --concurrency 4";
  for (const int replicas : {3, 2, 1}) {
    ASSERT_EQ(
        cluster
            .export_from(fmt::format(
                "estimate qwen3-8b --prefill tp4 --decode tp4 --replicas {} --export-format srt-slurm{}",
                replicas, load))
            .status,
        0);
    EXPECT_EQ(racktwin("estimate --json --launch " + shell_word(cluster.folder) + load).json()["gpus"],
              8 * replicas);
  }
}

TEST(ExportFormats, DynamosFrontEndIsReachedOnlyThroughItsGate) {
  const Cluster cluster;
  ASSERT_EQ(cluster
                .export_from(
                    "estimate qwen3-8b --workers tp1 --isl 64 --osl 8 --concurrency 4 --export-format dynamo")
                .status,
            0);
  const std::vector<YAML::Node> objects = YAML::LoadAll(cluster.file("deploy.yaml"));
  const YAML::Node containers = objects.back()["spec"]["components"][0]["podTemplate"]["spec"]["containers"];
  const auto arguments = containers[0]["args"].as<Call>();
  const auto gate = containers[1]["command"].as<Call>();
  EXPECT_EQ(value_of(arguments, "--http-host"), "127.0.0.1");
  // The operator's service and probes go to port 8000.
  EXPECT_EQ(gate, (Call{"bash", containers[1]["volumeMounts"][0]["mountPath"].Scalar() + "/gate.sh", "8000",
                        value_of(arguments, "--http-port"), "/live", "/health"}));
  EXPECT_TRUE(containers[1]["env"][0]["valueFrom"]["secretKeyRef"]);
  EXPECT_TRUE(contains(objects.front()["data"]["gate.sh"].Scalar(), "return 401"));
}

TEST(ExportFormats, AManifestHasTheRecipesSettingsAndClaimsRackNvlink) {
  for (const std::string engine : {"vllm", "sglang", "trtllm"}) {
    SCOPED_TRACE(engine);
    const std::string question =
        "qwen3-30b-a3b --prefill 3xtep4 --decode dep8 --replicas 2 --engine " + engine;
    const Cluster cluster;
    ASSERT_EQ(cluster
                  .export_from("estimate " + question +
                               " --isl 512 --osl 8 --concurrency 8 --requests 8 --export-format dynamo")
                  .status,
              0);
    std::map<std::string, std::vector<YAML::Node>> kinds;
    for (const YAML::Node& each : YAML::LoadAll(cluster.file("deploy.yaml")))
      kinds[each["kind"].Scalar()].push_back(each);
    ASSERT_EQ(kinds["ComputeDomain"].size(), 2);
    ASSERT_EQ(kinds["DynamoGraphDeployment"].size(), 2);
    const YAML::Node domain = kinds["ComputeDomain"][1]["spec"];
    const YAML::Node components = kinds["DynamoGraphDeployment"][1]["spec"]["components"];
    EXPECT_EQ(domain["numNodes"].as<int>(), 3 + 2);
    EXPECT_EQ(components[1]["replicas"].as<int>(), 3);
    EXPECT_EQ(components[2]["multinode"]["nodeCount"].as<int>(), 2);
    const YAML::Node pod = components[2]["podTemplate"]["spec"];
    const YAML::Node main = pod["containers"][0];
    EXPECT_EQ(pod["resourceClaims"][0]["resourceClaimTemplateName"].Scalar(),
              domain["channel"]["resourceClaimTemplate"]["name"].Scalar());
    EXPECT_EQ(main["resources"]["claims"][0]["name"].Scalar(), pod["resourceClaims"][0]["name"].Scalar());
    EXPECT_EQ(main["resources"]["limits"]["nvidia.com/gpu"].Scalar(), "4");
    const auto arguments = main["args"].as<Call>();
    EXPECT_EQ(value_of(arguments, "--disaggregation-mode"), "decode");
    Told told;
    if (engine == "trtllm")
      flatten(YAML::Load(kinds["ConfigMap"].at(0)["data"]["decode.yaml"].Scalar()), "", told);
    for (const YAML::Node& variable : main["env"])
      told[variable["name"].Scalar()] = variable["value"].as<std::string>("the pod's");
    EXPECT_EQ(told.contains("VLLM_NIXL_SIDE_CHANNEL_HOST"), engine == "vllm");
    for (const std::string& word : arguments) {
      const std::string next = value_of(arguments, word);
      if (word.starts_with("--"))
        told[word.substr(2)] = next.empty() || next.starts_with("--") ? "true" : next;
    }
    for (const auto& [name, value] : Exported(question)["decode"]) EXPECT_EQ(told[name], value) << name;
  }
}

TEST(ExportFormats, TextStaysTextInYaml) {
  for (const std::string text : {"1", "y", "No", "null", "", "1e3", "2026-01-01", "a: b #c", "{\"a\":'b'}",
                                 "a\nb", " a\n", "a\n", "a\n\n", "a\rb", "*a", "-"}) {
    const std::string yaml = launch::yaml_text({{"key", text}, {"next", 1}});
    const YAML::Node value = YAML::Load(yaml)["key"];
    EXPECT_EQ(value.Scalar(), text) << yaml;
    EXPECT_EQ(value.Tag(), "!") << "is not quoted: " << yaml;
  }
}

// The settings that are held against NVIDIA's recipes. These are set exactly where recipes set them.
constexpr std::string_view kChoices =
    "moe_config.backend moe_config.use_low_precision_moe_combine enable_lm_head_tp_in_adp cuda_graph_config "
    "attention_dp_config.enable_balance attention-backend moe-a2a-backend moe-runner-backend deepep-mode "
    "block-size compilation-config async-scheduling enforce-eager all2all-backend";
// These may also be set where recipes leave them at the default.
constexpr std::string_view kTuning =
    "TRTLLM_ENABLE_PDL TRTLLM_SERVER_DISABLE_GC TRTLLM_WORKER_DISABLE_GC NCCL_GRAPH_MIXING_SUPPORT "
    "cache_transceiver_config.max_tokens_in_buffer cache_transceiver_config.backend stream_interval "
    "num_postprocess_workers watchdog-timeout stream-interval disaggregation-transfer-backend "
    "SGLANG_DISAGGREGATION_BOOTSTRAP_TIMEOUT SGLANG_DISAGGREGATION_WAITING_TIMEOUT "
    "SGLANG_DISAGGREGATION_HEARTBEAT_MAX_FAILURE TORCH_DISTRIBUTED_DEFAULT_TIMEOUT "
    "VLLM_USE_FLASHINFER_MOE_FP4 VLLM_USE_NCCL_SYMM_MEM NCCL_NVLS_ENABLE";
// These follow from the batch and the memory that were priced, so they need only be there.
constexpr std::string_view kSized =
    "kv_cache_config.free_gpu_memory_fraction mem-fraction-static cuda-graph-max-bs "
    "max-cudagraph-capture-size "
    "SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK";

// The recipe's kind of model and its engine, as flags. Kimi has DeepSeek-R1's blocks. SGLang's and vLLM's
// containers are older than our defaults.
std::string subject_of(const YAML::Node& recipe) {
  const std::string path = lower_case(recipe["model"]["path"].Scalar());
  const auto engine = recipe["backend"]["type"].as<std::string>("sglang");
  std::string model =
      recipe["model"]["precision"].Scalar() == "fp4" ? "deepseek-r1 --precision nvfp4" : "deepseek-r1";
  for (const auto& [part, flags] : {std::pair{"glm-5", "glm-5 --precision nvfp4"},
                                    {"v4-pro", "deepseek-v4-pro"},
                                    {"qwen3-32b", "qwen3-32b"}}) {
    if (path.find(part) != std::string::npos) model = flags;
  }
  Told decode = told_in(recipe, "decode");
  return fmt::format("{} --engine {} --spec-tokens {}", model,
                     engine == "sglang" ? "sglang@0.5.8"
                     : engine == "vllm" ? "vllm@0.18.0"
                                        : engine,
                     decode.count("speculative_config.decoding_type"));
}

// A pool is of one kind with those of the same subject, role and use of attention DP. Recipes of a kind may
// disagree, so ours must have the value of one of them.
TEST(ExportedSettings, AgreeWithNvidiasRecipes) {
  SKIP_WITHOUT_SHARED_DATA();
  std::map<std::pair<std::string, std::string>, std::vector<Told>> kinds;
  for (const auto& file : fs::recursive_directory_iterator(shared_path("recipes"))) {
    if (file.path().extension() != ".yaml") continue;
    const YAML::Node whole = YAML::LoadFile(file.path());
    const YAML::Node recipe = whole["base"] ? whole["base"] : whole;
    for (const std::string role : {"prefill", "decode"}) {
      Told told = told_in(recipe, role);
      const bool is_data = told["enable_attention_dp"] == "true" || told["enable-dp-attention"] == "true" ||
                           told.contains("all2all-backend");
      kinds[{fmt::format("{0} --prefill {1} --decode {1}", subject_of(recipe), is_data ? "dep8" : "tp8"),
             role}]
          .push_back(told);
    }
  }
  ASSERT_GT(kinds.size(), 30);
  for (auto& [kind, recipes] : kinds) {
    const auto& [question, role] = kind;
    SCOPED_TRACE(fmt::format("{}, {}", question, role));
    Told ours = Exported(question +
                         " --system gb300-nvl72 --max-model-len 4096 --decode-max-batch-per-worker 64")[role];
    const auto values_of = [&all = recipes](const std::string& name) {
      std::set<std::string> values;
      for (Told& told : all) values.insert(told[name] == "false" ? "" : told[name]);
      return values;
    };
    for (const std::string_view list : {kChoices, kTuning, kSized}) {
      for (const std::string_view word : split(list, ' ')) {
        const std::string name(word);
        const std::set<std::string> theirs = values_of(name);
        const bool is_never_set = theirs == std::set<std::string>{""};
        if (list == kSized) {
          const bool is_unused = role == "prefill" && name == "cuda-graph-max-bs";
          EXPECT_TRUE(is_never_set || is_unused || !ours[name].empty()) << name;
          if (name == kFreeFraction && !is_never_set) {
            EXPECT_LE(std::stod(ours[name]), role == "prefill" ? 0.6 : 0.9);
          }
        } else if (list == kChoices || !is_never_set) {
          EXPECT_TRUE(theirs.contains(ours[name]))
              << name << " is " << ours[name] << ", not in " << ::testing::PrintToString(theirs);
        }
      }
    }
  }
}

TEST(ExportedSettings, ARecipeThatIsReadAndExportedKeepsEachOfThem) {
  SKIP_WITHOUT_SHARED_DATA();
  setenv("HF_HUB_OFFLINE", "1", 1);
  const auto plain = [](const std::string& text) {
    const nlohmann::json value = nlohmann::json::parse(lower_case(text), nullptr, false);
    return value == false ? "" : value.is_discarded() ? text : value.dump();
  };
  int recipes = 0;
  int exported = 0;
  for (const auto& file : fs::recursive_directory_iterator(shared_path("recipes"))) {
    if (file.path().extension() != ".yaml" || (recipes++ % 20 != 0 && kSanitized)) continue;
    SCOPED_TRACE(file.path().string());
    const ScratchFolder folder;
    const Outcome written =
        racktwin(fmt::format("estimate --launch {} --isl 512 --osl 2 --concurrency 1 --requests 1 "
                             "--export-format srt-slurm --export {}",
                             shell_word(file.path().string()), folder.path()));
    EXPECT_EQ(written.status, 0) << written.err;
    if (written.status != 0) continue;
    ++exported;
    const YAML::Node recipe = YAML::LoadFile(file.path());
    const YAML::Node again = YAML::LoadFile(folder.path() + "/recipe.yaml");
    for (const char* role : {"prefill", "decode"}) {
      Told theirs = told_in(recipe, role);
      Told ours = told_in(again, role);
      for (const std::string_view list : {kChoices, kTuning, kSized}) {
        for (const std::string_view word : split(list, ' ')) {
          const std::string name(word);
          EXPECT_EQ(plain(ours[name]), plain(theirs[name])) << role << " " << name;
        }
      }
    }
  }
  EXPECT_GE(exported, kSanitized ? 17 : 340);
}

TEST(ExportedSettings, ARecipesTuningGoesOnceItsWorkersAreChanged) {
  const ScratchFolder folder;
  const std::string recipe = folder.write("mine.yaml", R"(name: mine
model: {path: qwen3-8b, container: c, precision: bf16}
resources: {gpu_type: gb200, prefill_nodes: 1, prefill_workers: 1, decode_nodes: 1, decode_workers: 1}
backend:
  type: trtllm
  trtllm_config:
    prefill: {tensor_parallel_size: 4}
    decode: {tensor_parallel_size: 4, stream_interval: 7}
)");
  const Exported kept("--launch " + recipe);
  EXPECT_EQ(kept["decode"]["stream_interval"], "7");
  EXPECT_EQ(kept["prefill"][kFreeFraction], "0.9");
  EXPECT_EQ(Exported("qwen3-32b --launch " + recipe)["decode"]["stream_interval"], "100");
}

}  // namespace
}  // namespace racktwin::testing
