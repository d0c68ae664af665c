#include <sys/resource.h>

#include <csignal>

#include "launch/cluster.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/json.hpp"
#include "racktwin/launch/folder.hpp"

namespace racktwin::testing {
namespace {

class EachEngine : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Export, EachEngine, ::testing::Values("vllm", "sglang", "trtllm"),
                         [](const auto& each) { return each.param; });

std::string random_deployment(Random& random, const std::string& engine) {
  const auto one_of = [&](std::initializer_list<const char*> choices) {
    return std::string(choices.begin()[random.between(0, static_cast<int>(choices.size()) - 1)]);
  };
  const bool has_experts = random.between(0, 3) > 0;
  const int drafts = random.between(0, 2) * random.between(0, 1);
  const auto pool = [&](const std::string& flag, const std::string& prefix) {
    const int tp = 1 << random.between(0, 3);
    const int dp = has_experts && (tp == 1 || engine != "trtllm") ? random.between(1, 6) : 1;
    const int ep = !has_experts || random.between(0, 3) == 0       ? 1
                   : engine == "vllm" || random.between(0, 1) == 0 ? tp * dp
                                                                   : tp;
    const int pp = drafts > 0 && engine == "sglang" ? 1 : random.between(1, 3);
    std::string text = fmt::format(" --{} {}xtp={},dp={},ep={},pp={} --{}max-batch-per-worker {}", flag,
                                   random.between(1, 4), tp, dp, ep, pp, prefix, dp * random.between(1, 40));
    if (flag != "decode" && random.between(0, 1) == 0)
      text += fmt::format(" --{}max-step-tokens-per-rank {}", prefix, 512 << random.between(0, 6));
    return text;
  };
  std::string text = fmt::format("{} --engine {} --spec-draft-model head --spec-tokens {}",
                                 has_experts ? "qwen3-30b-a3b" : "llama-3.1-8b", engine, drafts);
  const bool is_split = random.between(0, 1) == 1;
  if (!is_split) {
    text += pool("workers", "");
  } else {
    text += pool("prefill", "prefill-");
    text += pool("decode", "decode-");
    text += fmt::format(" --replicas {}", random.between(1, 3));
    text += one_of({"", " --router round-robin", " --router cache-aware"});
  }
  text += one_of({"", " --precision fp8", " --precision nvfp4"});
  text += one_of({"", " --kv-cache-dtype bf16", " --kv-cache-dtype fp8", " --kv-cache-dtype nvfp4"});
  text += one_of({"", " --gpu-memory-utilization 0.85", " --max-model-len 9000", " --cache-tiers none",
                  " --redundant-experts 16", " --cache-tiers hbm,grace"});
  return text + one_of({"", " --enable-chunked-prefill"});
}

// Comments and the README go first, so only what the engine itself would read is left.
void keep_only_commands(const std::string& folder) {
  ASSERT_EQ(
      run(fmt::format("cd {} && rm README.md load.jsonl benchmark.sh calibrate.sh && sed -i '/^ *#/d' ./*",
                      shell_word(folder))),
      0);
}

TEST_P(EachEngine, ExportThenImportGivesTheSameDeploymentAndPrediction) {
  Random random(1, GetParam());
  for (int trial = 0; trial < (kSanitized ? 4 : 40); ++trial) {
    const std::string load =
        fmt::format(" --isl 700 --osl 20 --prefix-tokens 256 --concurrency 48 --requests 96 --system {}",
                    trial % 4 == 3 ? "hgx-b200" : "gb200-nvl72");
    const Cluster cluster;
    std::string deployment;
    Outcome written;
    do {
      deployment = random_deployment(random, GetParam());
      written = cluster.export_from(fmt::format("estimate {}{}", deployment, load));
    } while (contains(written.err, "nothing is exported"));
    SCOPED_TRACE(deployment + load);
    ASSERT_EQ(written.status, 0) << written.err;
    keep_only_commands(cluster.folder);
    const Outcome read =
        racktwin(fmt::format("estimate --launch {} --json{}", shell_word(cluster.folder), load));
    ASSERT_EQ(read.status, 0) << read.err;
    nlohmann::json before = written.json();
    nlohmann::json after = read.json();
    for (nlohmann::json* json : {&before, &after}) {
      for (const char* key : {"export", "launch", "assumptions"}) json->erase(key);
      // A decode worker is written with just the step budget that its batch needs.
      if ((*json)["pools"].size() == 2) (*json)["pools"][1].erase("max_step_tokens_per_rank");
    }
    // Engines take the size of a cache in CPU memory in whole gigabytes.
    EXPECT_NEAR(after["cache_bytes_per_gpu"]["cpu"], before["cache_bytes_per_gpu"]["cpu"], 1.1e9);
    after["cache_bytes_per_gpu"] = before["cache_bytes_per_gpu"];
    EXPECT_EQ(nlohmann::json::diff(before, after).dump(), "[]");
  }
}

constexpr const char* kSplit =
    " --prefill 2xtep2 --decode dep8 --decode-max-batch-per-worker 256 --prefill-max-step-tokens-per-rank "
    "4096 "
    "--enable-chunked-prefill --isl 512 --osl 32 --concurrency 16";

TEST_P(EachEngine, AHostileModelPathStaysOneArgument) {
  const Cluster cluster;
  const std::string config = cluster.scratch.write(
      "a b 'c' \"d\" $(touch hit) `touch hit` $HOME \\ *;\ntouch hit/config.json",
      R"({"model_type": "llama", "hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2, "num_attention_heads": 8,
          "num_key_value_heads": 8, "vocab_size": 1000, "max_position_embeddings": 4096, "torch_dtype": "bfloat16"})");
  const std::string model = fs::path(config).parent_path();
  const std::string load = " --isl 64 --osl 8 --concurrency 4";
  const Outcome written = cluster.export_from(
      fmt::format("estimate {} --engine {} --workers tp8{}", shell_word(model), GetParam(), load));
  ASSERT_EQ(written.status, 0) << written.err;
  for (const auto& [script, count] : {std::pair{"job.sbatch", 2}, {"benchmark.sh", 6}}) {
    ASSERT_TRUE(count == 2 ? cluster.serves() : cluster.start(script) == 0);
    ASSERT_EQ(std::ssize(cluster.calls()), count);
    for (const Call& call : cluster.calls()) EXPECT_EQ(std::ranges::count(call, model), 1) << join(call, "|");
  }
  fs::remove(cluster.scratch.path() + "/bin/racktwin");
  fs::copy(cluster.scratch.path() + "/bin/vllm", cluster.scratch.path() + "/bin/racktwin");
  ASSERT_EQ(cluster.start("calibrate.sh"), 0);
  EXPECT_EQ(value_of(cluster.calls().at(0), "--model"), model);
  EXPECT_FALSE(fs::exists(cluster.folder + "/hit"));
  EXPECT_EQ(
      racktwin("estimate --json --launch " + shell_word(cluster.folder) + load).json()["launch"]["argv"][1],
      model);
  if (run("command -v shellcheck >/dev/null") == 0) {
    EXPECT_EQ(run(fmt::format("cd {} && shellcheck ./*.sh job.sbatch", shell_word(cluster.folder))), 0);
  }
}

TEST(Export, ScriptsPassShellcheckAndEveryFileSaysWhatItIsFor) {
  if (run("command -v shellcheck >/dev/null") != 0) GTEST_SKIP() << "shellcheck is not installed";
  std::vector<std::pair<std::string, std::string>> cases = {
      {"train deepseek-v3 --gpus 256 --global-batch 2048 --seq-len 4096 --layout pp=4,vp=4,ep=64 --mtp",
       "Megatron-LM, core 0.20"}};
  for (const auto& [engine, version] :
       {std::pair{"vllm", "vLLM 0.27.1"}, {"sglang", "SGLang 0.5.17"}, {"trtllm", "TensorRT-LLM 1.3"}}) {
    for (const char* deployment :
         {kSplit,
          " --workers 3xtp8 --spec-tokens 1 --spec-draft-model head --isl 64 --osl 8 --request-rate 5/s"})
      cases.emplace_back(fmt::format("estimate qwen3-30b-a3b --engine {}{}", engine, deployment), version);
  }
  for (const auto& [command, version] : cases) {
    const Cluster cluster;
    ASSERT_EQ(cluster.export_from(command).status, 0) << command;
    EXPECT_EQ(run(fmt::format("cd {} && shellcheck ./*.sh job.sbatch", shell_word(cluster.folder))), 0)
        << command;
    for (const std::string& name : names_in(cluster.folder)) {
      EXPECT_TRUE(contains(cluster.file(name), version)) << name;
      EXPECT_TRUE(contains(cluster.file(name), "not run on hardware")) << name;
    }
  }
}

// Eight ranks with 32 requests each, on two nodes, as each engine's own manual spells it.
TEST_P(EachEngine, TheJobStartsEachNodeWithItsEnginesFlags) {
  const Cluster cluster;
  ASSERT_EQ(cluster.export_from("estimate qwen3-30b-a3b --engine " + GetParam() + kSplit).status, 0);
  ASSERT_TRUE(cluster.serves());
  std::string all = cluster.call_lines();
  EXPECT_EQ(cluster.calls().size(), 2 + 2 + 1);
  const std::map<std::string, Call> expected = {
      {"vllm",
       {"--tensor-parallel-size 1 --data-parallel-size 8 --enable-expert-parallel", "--max-num-seqs 32",
        "--data-parallel-address n00", "--headless --data-parallel-start-rank 4",
        R"("kv_role":"kv_producer")",
        "--prefill http://n02:8200 --prefill http://n02:8600 --decode http://n00:8100"}},
      {"sglang",
       {"--tp-size 8 --dp-size 8 --enable-dp-attention", "--max-running-requests 256",
        "--nnodes 2 --node-rank 1 --dist-init-addr n00:18100", "--disaggregation-bootstrap-port 28600",
        "--prefill http://n02:8600 28600"}},
      {"trtllm",
       {"tensor_parallel_size: 8", "enable_attention_dp: true", "max_batch_size: 32",
        "--port 8600 --config prefill.yaml", "- n02:8600"}}};
  if (GetParam() == "trtllm") all += cluster.file("decode.yaml") + cluster.file("front-end-1.yaml");
  for (const std::string& part : expected.at(GetParam())) EXPECT_TRUE(contains(all, part));
  EXPECT_TRUE(contains(cluster.file("job.sbatch"), "--nodes=3\n#SBATCH --segment=3\n"));
  EXPECT_EQ(cluster.file("endpoints.txt"), "http://n02:8000\n");
}

// A real result file of the engine's client is put where each run was told to write, with that run's clients.
TEST_P(EachEngine, CalibrateTakesTheBenchmarksResults) {
  SKIP_WITHOUT_SHARED_DATA();
  const Cluster cluster;
  ASSERT_EQ(cluster
                .export_from("estimate qwen3-30b-a3b --spec-tokens 1 --spec-draft-model head --engine " +
                             GetParam() + kSplit)
                .status,
            0);
  ASSERT_TRUE(cluster.serves());
  ASSERT_EQ(cluster.start("benchmark.sh"), 0);
  const std::map<std::string, std::string> samples = {{"vllm", "vllm_bench_serve.json"},
                                                      {"sglang", "sglang_bench_serving.jsonl"},
                                                      {"trtllm", "aiperf_profile_export.json"}};
  for (const Call& call : cluster.calls()) {
    Json result = read_json_file(shared_path("samples/benchmark-results/" + samples.at(GetParam())));
    std::string path = value_of(call, "--output-file");
    if (GetParam() == "trtllm") {
      path = value_of(call, "--artifact-dir") + "/profile_export_aiperf.json";
      result["input_config"]["loadgen"]["concurrency"] = std::stoi(value_of(call, "--concurrency"));
    } else {
      if (path.empty()) path = value_of(call, "--result-dir") + "/" + value_of(call, "--result-filename");
      result["max_concurrency"] = std::stoi(value_of(call, "--max-concurrency"));
      result["request_rate"] = "inf";
    }
    cluster.scratch.write("my export/" + path, result.dump());
  }
  ASSERT_EQ(cluster.start("calibrate.sh --json"), 0);
  const Json answer = read_json_file(cluster.scratch.path() + "/log");
  EXPECT_EQ(answer["runs"].size(), 6);
  EXPECT_EQ(answer["runs"][0]["deployment"], "2xtep2 + dep8");
  EXPECT_TRUE(is_file(cluster.folder + "/" + GetParam() + "-calibrated.toml"));
}

// The keys are those that AIPerf 0.13 wrote, under an exported benchmark.sh.
TEST(Export, CalibrateTakesTheLoadFromAiperfsPhases) {
  const Cluster cluster;
  ASSERT_EQ(
      cluster.export_from("estimate qwen3-8b --workers tp1 --isl 64 --osl 16 --request-rate 5/s").status, 0);
  for (int run = 1; run <= 6; ++run) {
    cluster.scratch.write(
        fmt::format("my export/results/run-{}/profile_export_aiperf.json", run),
        fmt::format(
            R"({{"input_config": {{"phases": [{{"name": "profiling", "{}": {}}}]}}, "request_count": {{"avg": 20}},
                        "input_sequence_length": {{"avg": 64}}, "output_sequence_length": {{"avg": 16}},
                        "inter_token_latency": {{"unit": "ms", "avg": 5}}}})",
            run % 2 == 0 ? "rate" : "concurrency", run));
  }
  EXPECT_EQ(cluster.start("calibrate.sh"), 0);
}

TEST_P(EachEngine, WhateverPlanOffersExports) {
  for (const char* question :
       {"--isl 40000 --osl 200", "--isl 500 --osl 500 --spec-tokens 1 --spec-draft-model head"}) {
    const Cluster cluster;
    const Outcome planned = cluster.export_from(fmt::format("plan qwen3-30b-a3b --gpus {} --engine {} {}",
                                                            kSanitized ? 4 : 16, GetParam(), question));
    ASSERT_EQ(planned.status, 0) << planned.err;
    const nlohmann::json json = planned.json();
    EXPECT_EQ(json["export"]["files"].size(), names_in(cluster.folder).size());
    ASSERT_FALSE(json["results"][0]["frontier"].empty());
    for (const auto& plan : json["results"][0]["frontier"]) {
      const std::string command = join(plan["argv"].get<Call>(), " ");
      EXPECT_EQ(cluster.export_from(command + " --requests 8").status, 0) << command;
      if (kSanitized) break;
    }
  }
}

TEST_P(EachEngine, KeepsFp32WhereThatWasPriced) {
  const Cluster cluster;
  const std::string load = " --isl 64 --osl 8 --concurrency 4 ";
  ASSERT_EQ(cluster
                .export_from(fmt::format("estimate qwen3-8b --precision fp32 --workers tp1 --engine {}{}",
                                         GetParam(), load))
                .status,
            0);
  EXPECT_EQ(racktwin("estimate --json --launch " + shell_word(cluster.folder) + load).json()["precision"],
            "fp32");
}

TEST(Export, SaysWhatAnEngineCannotDo) {
  const Cluster cluster;
  const std::string start = "estimate qwen3-30b-a3b --isl 64 --osl 8 --concurrency 4 ";
  const std::string to = " --export " + shell_word(cluster.folder);
  EXPECT_TRUE(exits(3, start + "--workers tp=2,dp=2,ep=4" + to, "no attention TP"));
  EXPECT_TRUE(exits(3, start + "--workers tp=4,ep=2 --engine vllm" + to, "all of a stage's GPUs"));
  EXPECT_TRUE(exits(3, start + "--workers cp=2" + to, "context parallelism"));
  EXPECT_TRUE(exits(3, start + "--workers pp=2 --spec-tokens 1 --spec-draft-model head --engine sglang" + to,
                    "does not speculate"));
  for (const char* tier : {"peer", "cluster", "ssd"})
    EXPECT_TRUE(exits(3, fmt::format("{}--workers tp2 --cache-tiers hbm,{}{}", start, tier, to),
                      "out of --cache-tiers"));
  EXPECT_TRUE(exits(3, start + "--workers tp2 --offload-weights 4GiB" + to, "leave out --offload-weights"));
  EXPECT_TRUE(exits(3, start + "--workers tp8 --decode-context-parallel-size 2" + to,
                    "--decode-context-parallel-size out"));
  EXPECT_TRUE(exits(3, start + "--workers tp2 --engine vllm --max-total-tokens 9000" + to,
                    "in place of --max-total"));
  EXPECT_FALSE(fs::exists(cluster.folder));
  const std::string caveats = cluster.export_from(start + "--workers tp2 --precision nvfp4 --power-cap 900W")
                                  .json()["export"]["caveats"]
                                  .dump();
  for (const char* part : {"nvfp4 weights", "nvidia-smi -pl 900"}) {
    EXPECT_TRUE(contains(caveats, part));
    EXPECT_TRUE(contains(cluster.file("README.md"), part));
  }
}

TEST(Export, MegatronGetsTheLayoutThatWasPriced) {
  const Cluster cluster;
  ASSERT_EQ(cluster
                .export_from("train deepseek-v3 --gpus 256 --global-batch 2048 --seq-len 4096 --precision "
                             "mxfp8 --micro-batch 1 "
                             "--layout tp=2,pp=4,vp=4,ep=64 --mtp")
                .status,
            0);
  ASSERT_EQ(cluster.start("job.sbatch"), 0);
  const Call call = cluster.calls().at(0);
  for (const auto& [flag, value] : {std::pair{"--nnodes", "64"},
                                    {"--nproc-per-node", "4"},
                                    {"--master-addr", "n00"},
                                    {"--tensor-model-parallel-size", "2"},
                                    {"--pipeline-model-parallel-size", "4"},
                                    {"--expert-model-parallel-size", "64"},
                                    {"--expert-tensor-parallel-size", "1"},
                                    {"--global-batch-size", "2048"},
                                    {"--fp8-recipe", "mxfp8"},
                                    {"--num-layers", "61"},
                                    {"--num-experts", "256"}})
    EXPECT_EQ(value_of(call, flag), value) << flag;
  EXPECT_EQ(std::ranges::count(call, "--no-create-attention-mask-in-dataloader"), 1);
  const std::string layout = value_of(call, "--pipeline-model-parallel-layout");
  EXPECT_EQ(std::ranges::count(layout, 't'), 61);
  EXPECT_EQ(std::ranges::count(layout, '|'), 15);
  EXPECT_TRUE(layout.starts_with('E') && layout.ends_with("mL")) << layout;
  EXPECT_TRUE(contains(cluster.file("job.sbatch"), "--nodes=64\n#SBATCH --segment=16\n"));
  EXPECT_TRUE(
      contains(cluster.file("topology.conf"), "BlockName=rack4 Nodes=gb[055-072]\nBlockSizes=18,36,72\n"));
}

TEST(Export, OverwritesOnlyWithForce) {
  const ScratchFolder folder;
  const std::string mine = folder.write("job.sbatch", "mine");
  const std::string notes = folder.write("notes.txt", "kept");
  const std::string command = "estimate llama-3.1-8b --workers tp1 --isl 64 --osl 8 --concurrency 4";
  EXPECT_TRUE(exits(2, command + " --export " + folder.path(), "--force"));
  EXPECT_EQ(names_in(folder.path()), (std::set<std::string>{"job.sbatch", "notes.txt"}));
  EXPECT_EQ(read_text_file(mine), "mine");
  EXPECT_EQ(racktwin(command + " --force --export " + folder.path()).status, 0);
  EXPECT_TRUE(contains(read_text_file(mine), "#SBATCH"));
  EXPECT_EQ(read_text_file(notes), "kept");
  EXPECT_TRUE(exits(2, command + " --force --export " + notes, "is a file"));
  EXPECT_TRUE(exits(2, command + " --force", "without --export"));
}

// A limit on file size stands in for a disk that fills at the second file.
TEST(Export, AFailedWriteLeavesEverythingAsItWas) {
  const ScratchFolder folder;
  const std::string old = folder.write("first", "old");
  const std::vector<launch::File> files = {{"first", "new"}, {"second", std::string(100'000, 'x')}};
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{1000, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto into_old = refuses([&] { launch::write_folder(folder.path(), files, true); }, "cannot write");
  const auto into_new =
      refuses([&] { launch::write_folder(folder.path() + "/new", files, false); }, "cannot write");
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(into_old);
  EXPECT_TRUE(into_new);
  EXPECT_EQ(names_in(folder.path()), std::set<std::string>{"first"});
  EXPECT_EQ(read_text_file(old), "old");
}

TEST(Import, FlagsBesideTheLaunchWinAndTheResultSaysWhatWasRead) {
  const std::string start =
      "estimate --isl 64 --osl 8 --concurrency 8 --launch 'vllm serve /models/Llama-3.1-8B-Instruct-FP8 -dp "
      "2 --max-num-seqs 9 --port 1' ";
  const nlohmann::json read = racktwin(start + "--json").json()["launch"];
  EXPECT_EQ(join(read["argv"].get<Call>(), " "),
            "estimate llama-3.1-8b --precision fp8 --kv-cache-dtype bf16 --workers 2xtp1 --isl 64 --osl 8 "
            "--concurrency 8 --engine vllm --max-batch-per-worker 9 --max-step-tokens-per-rank 16384");
  EXPECT_EQ(read["ignored"], Call{"--port"});
  EXPECT_TRUE(contains(racktwin(start + "qwen3-8b --max-batch-per-worker 3 --engine vllm@0.12").out,
                       "estimate qwen3-8b --precision fp8 --kv-cache-dtype bf16 --workers 2xtp1 --isl 64 "
                       "--osl 8 --concurrency 8 --engine vllm@0.12 --max-batch-per-worker 3"));
  EXPECT_TRUE(exits(2, start + "--engine sglang", "not the launch's vllm"));
  EXPECT_TRUE(exits(2, start + "--workers tp2", "cannot go with --workers"));
  EXPECT_TRUE(exits(2, "estimate --launch 'vllm serve /model'", "give MODEL"));
  EXPECT_TRUE(exits(2, "estimate --launch absent.sh", "no file or folder"));
}

}  // namespace
}  // namespace racktwin::testing
