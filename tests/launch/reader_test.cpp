#include "racktwin/launch/reader.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/launch/checkpoint_name.hpp"
#include "support/support.hpp"

namespace racktwin::launch {
namespace {

using Names = std::vector<std::string>;

std::string deployment_of(std::string_view text) {
  return to_string(read_launch(text).deployment);
}

::testing::AssertionResult refused(const std::string& text, std::string_view part) {
  return testing::refuses([&] { read_launch(text); }, part);
}

TEST(LaunchReader, TakesACommandInEveryWayThatPeoplePasteIt) {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): the long ones are wrapped
  for (const char* text : {
           "vllm serve org/m --tensor-parallel-size 8 --max-num-seqs 64",
           "vllm serve org/m --tensor_parallel_size=8 --max_num_seqs=64",
           "$ /opt/venv/bin/vllm serve -tp 8 --max-num-seqs 64 --trust-remote-code 'org/m' >log 2>&1 &",
           "VLLM_NO_USAGE_STATS=1 CUDA_VISIBLE_DEVICES=0,1 vllm serve org/m \\\n  -tp=8 \\\n  --max-num-seqs "
           "64 | tee log",
           "vllm serve org/m \\ \r\n  -tp 8 \\\r\n  --max-num-seqs 64\r\n",
           "vllm serve org/m \\ -tp 8 \\ --max-num-seqs 64",
           "vllm serve org/m \\\n> -tp 8 \\\n> --max-num-seqs 64",
           "```bash\nvllm serve org/m\n  -tp 8  # don't change\n  # --max-num-seqs 1\n  --max-num-seqs "
           "64\n```",
           "vllm\u00a0serve org/m \u2014tensor-parallel-size\u00a08 \u2013max-num-seqs 64",
           "python3 -m vllm.entrypoints.openai.api_server --model org/m -tp 8 --max-num-seqs 64",
           "docker run --gpus all -p 8000:8000 vllm/vllm-openai:latest --model org/m -tp 8 --max-num-seqs 64",
           "srun -N2 bash -c \"cd /w && vllm serve org/m -tp 8 --max-num-seqs 64\"",
           "#!/bin/sh\nexport TP=${TP:-8}\nM=org/m; A=\"-tp $TP\"\necho vllm serve $M\nvllm serve \"${M}\" "
           "$A --max-num-seqs 64",
           "args=(\n  -tp 8 # wide\n)\nargs+=(--max-num-seqs 64)\nexec vllm serve org/m \"${args[@]}\" "
           "\"$@\"",
           "A=(-tp 8 --max-num-seqs 64); srun bash -c \"vllm serve org/m ${A[*]}\"",
           "A=(-tp 8 --max-num-seqs 64); vllm serve org/m ${A[*]}",
           "cat >c.yaml <<'EOF'\nmodel: org/m\ntensor-parallel-size: 2\nmax_num_seqs: 64\nEOF\nvllm serve "
           "--config ./c.yaml -tp 8",
           "main() {\n  local tp=8\n  vllm serve org/m -tp $tp --max-num-seqs 64\n}\nmain",
           "python -m sglang.launch_server --model-path org/m --tp 8 --max-running-requests 64",
           "sglang serve --model org/m --tp-size=8 --max-running-requests 64",
           "mpirun -n 8 trtllm-llmapi-launch trtllm-serve serve org/m --tp_size 8 --max_batch_size 64",
           "# mine\nmodel: org/m\ntensor_parallel_size: 8\nmax_batch_size: 64\n",
           "```yaml\nmodel:\u00a0org/m\ntensor_parallel_size: 8\nmax_batch_size: 64\n```\n",
           "model: org/m\rtensor_parallel_size: 8\rmax_batch_size: 64\r",
           "#!/bin/sh\rvllm serve org/m \\\r -tp 8 --max-num-seqs 64\r",
       }) {
    SCOPED_TRACE(text);
    const Launch launch = read_launch(text);
    EXPECT_EQ(launch.common.model.text, "org/m");
    EXPECT_EQ(launch.deployment, Deployment::aggregated({{1, {.tp = 8}}, 64}));
  }
  // NOLINTEND(bugprone-suspicious-missing-comma)
}

// Each engine's spelling of 16 ranks with 32 requests and 4,096 tokens for each.
TEST(LaunchReader, KnowsWhichLimitsAreForARankAndWhichForAWorker) {
  for (
      const char* text : {
          R"(vllm serve m -dp 16 -ep --max-num-seqs 32 --max-num-batched-tokens 4K --kv-cache-dtype fp8 --gpu-memory-utilization 0.8
              --no-enable-prefix-caching --speculative-config '{"method": "deepseek_mtp", "num_speculative_tokens": 2}')",
          R"(python -m sglang.launch_server --model-path m --tp-size 16 --dp-size 16 --enable-dp-attention --moe-a2a-backend deepep
              --max-running-requests 512 --chunked-prefill-size 65536 --kv-cache-dtype fp8_e4m3 --mem-fraction-static 0.8
              --disable-radix-cache --speculative-algorithm EAGLE --speculative-num-steps 2)",
          "tensor_parallel_size: 16\nmoe_expert_parallel_size: 16\nenable_attention_dp: "
          "True\nmax_batch_size: 32\nmax_num_tokens: 4096\n"
          "kv_cache_config: {dtype: fp8, free_gpu_memory_fraction: 0.8, enable_block_reuse: false}\n"
          "speculative_config:\n  decoding_type: MTP\n  num_nextn_predict_layers: 2\n",
      }) {
    SCOPED_TRACE(text);
    const Launch launch = read_launch(text);
    EXPECT_EQ(launch.deployment.decoding(), (PoolSettings{{1, {.dp = 16, .ep = 16}}, 512, 4096}));
    EXPECT_EQ(launch.common.cache, Format::fp8);
    EXPECT_EQ(launch.common.memory_utilization, 0.8);
    EXPECT_EQ(launch.common.spec_tokens, 2);
    EXPECT_FALSE(launch.common.caches_prefixes);
    EXPECT_EQ(launch.leftovers.harmless, Names());
  }
}

TEST(LaunchReader, CountsWorkersAndNotTheirFurtherNodes) {
  EXPECT_EQ(deployment_of("sglang serve --model m --tp 4 --attn-dp-size 4 --ep 4 --dp 2"), "2xdep4");
  EXPECT_EQ(deployment_of("sglang serve --model m --tp 2 --dp 4"), "4xtp2");
  EXPECT_EQ(deployment_of("for i in 0 1 2; do vllm serve m -tp 2 --port 800$i & done"), "3xtp2");
  EXPECT_EQ(deployment_of("for a in {1..2}\ndo\nfor b in $(seq 0 2); do\nvllm serve m &\ndone\ndone"),
            "6xtp1");
  EXPECT_EQ(deployment_of("for r in 0 1; do sglang serve --model m --tp 8 --nnodes 2 --node-rank $r; done"),
            "tp8");
  EXPECT_EQ(deployment_of("vllm serve m -tp 8 --headless"), "tp8");
}

TEST(LaunchReader, FindsPrefillAndDecodePools) {
  EXPECT_EQ(deployment_of("sglang serve --model m --tp 4 --disaggregation-mode prefill &\n"
                          "sglang serve --model m --tp 8 --ep 8 --disaggregation-mode decode &\n"
                          "python -m sglang_router.launch_router --pd-disaggregation --prefill http://a:1 "
                          "8998 --prefill http://b:1 --decode http://c:1"),
            "2xtp4 + tep8");
  EXPECT_EQ(deployment_of(R"(K='{"kv_connector":"NixlConnector","kv_role":"kv_both"}'
                             vllm serve m -tp 4 --port 8200 --kv-transfer-config "$K" &
                             vllm serve m -tp 2 --port 8100 --kv-transfer-config "$K" &
                             vllm-router --vllm-pd-disaggregation --prefill http://a:8100 --decode http://a:8200)"),
            "tp2 + tp4");
  EXPECT_EQ(
      deployment_of(
          "model: m\ncontext_servers:\n  num_instances: 3\n  tensor_parallel_size: 2\n"
          "generation_servers:\n  urls: ['a:1']\n  tensor_parallel_size: 8\n  moe_tensor_parallel_size: 1\n"),
      "3xtp2 + tep8");
  EXPECT_EQ(
      deployment_of(
          "cat >ctx.yml <<E\ncache_transceiver_config: {backend: UCX}\nE\ncat >gen.yml "
          "<<E\ncache_transceiver_config: {backend: UCX}\nE\n"
          "trtllm-serve m --tp_size 4 --extra_llm_api_options gen.yml\ntrtllm-serve m --config ctx.yml"),
      "tp1 + tp4");
}

TEST(LaunchReader, SortsWhatItDoesNotReadAndShowsNoValue) {
  const char* text =
      R"(HF_TOKEN=secret vllm serve m --api-key secret --tensor-paralel-size 8 $MORE --moe-backend secret
      --speculative-config '{"method":"ngram"}')";
  EXPECT_TRUE(refused(text, "--tensor-paralel-size (not known; did you mean tensor-parallel-size?)"));
  EXPECT_TRUE(refused(text, "add --ignore-unpriced tensor-paralel-size,MORE,speculative-config.method"));
  const Leftovers left = read_launch(text, {{"--tensor_paralel_size,$MORE", "speculative-config"}}).leftovers;
  EXPECT_EQ(left.harmless, (Names{"--api-key", "HF_TOKEN"}));
  EXPECT_EQ(left.tuned, Names{"--moe-backend"});
  EXPECT_EQ(left.waved, (Names{"--tensor-paralel-size", "$MORE", "--speculative-config.method"}));
  EXPECT_EQ(read_launch(text, {{"*"}}).leftovers.waved, left.waved);
}

TEST(LaunchReader, RefusesByNameWhatChangesTheAnswerAndIsNotPriced) {
  for (const auto& [text, name] : std::vector<std::pair<const char*, const char*>>{
           {"vllm serve m --enable-lora", "--enable-lora"},
           {"vllm serve m --no-async-scheduling", "--no-async-scheduling"},
           {"vllm serve m --quantization bitsandbytes", "--quantization"},
           {R"(vllm serve m --hf-overrides '{"num_hidden_layers": 2}')", "num_hidden_layers"},
           {R"(vllm serve m --kv-transfer-config '{"kv_connector": "LMCacheConnectorV1"}')", "kv_connector"},
           {R"(vllm serve m -sc '{"model": "ngram", "num_speculative_tokens": 4}')",
            "num_speculative_tokens"},
           {"export VLLM_BATCH_INVARIANT=1; vllm serve m", "VLLM_BATCH_INVARIANT"},
           {"docker run -e VLLM_NEW_TRICK=1 vllm/vllm-openai m", "VLLM_NEW_TRICK"},
           {"CUDA_LAUNCH_BLOCKING=1 sglang serve m", "CUDA_LAUNCH_BLOCKING"},
           {"sglang serve m --speculative-algorithm DFLASH", "--speculative-algorithm"},
           {"sglang serve m --speculative-algorithm EAGLE --speculative-eagle-topk 4",
            "--speculative-eagle-topk"},
           {"sglang serve m --attention-backend torch_native", "--attention-backend"},
           {"sglang serve m --moe-a2a-backend $B", "--moe-a2a-backend"},
           {"sglang serve m --attn-cp-size 2", "--attn-cp-size"},
           {"sglang serve m --cuda-graph-max-bs $N", "--cuda-graph-max-bs"},
           {"max_batch_size: 8\ndisable_overlap_scheduler: true", "disable_overlap_scheduler"},
           {"max_batch_size: 8\nmoe_config: {load_balancer: absent.yaml}", "moe_config.load_balancer"},
           {"python -m dynamo.vllm --model m --connector kvbm", "--connector"},
           {"python -m dynamo.frontend --router-mode random & python -m dynamo.vllm", "--router-mode"}}) {
    EXPECT_TRUE(refused(text, name)) << text;
    EXPECT_FALSE(read_launch(text, {{"*"}}).leftovers.waved.empty()) << text;
  }
}

TEST(LaunchReader, TakesSettingsThatAreOffOrDoNoHarm) {
  for (const char* text :
       {"vllm serve -tp 2 m --no-enable-lora --disable-log-requests --swap-space 16 --seed 0 -O3 "
        "${K:+--api-key=$K}",
        "vllm serve m -tp 2 --enable-auto-tool-choice --tool-call-parser hermes --port $PORT --dtype auto",
        R"(vllm serve m -tp 2 --hf-overrides '{"rope_scaling": {"factor": 4}}' --served-model-name a b)",
        "source venv/bin/activate; CUDA_LAUNCH_BLOCKING=0 VLLM_LOGGING_LEVEL=INFO vllm serve m -tp 2",
        "sglang serve m --tp 2 --attn-cp-size 1 --mamba-backend triton --enable-metrics "
        "--decode-log-interval 1",
        "trtllm-serve --tp_size 2 m --backend pytorch --max_beam_width 1 --trust_remote_code",
        "model: m\ntensor_parallel_size: 2\nspeculative_config: null\ndisable_overlap_scheduler: false"}) {
    const Launch launch = read_launch(text);
    EXPECT_EQ(to_string(launch.deployment) + " " + launch.common.model.text, "tp2 m") << text;
  }
}

TEST(LaunchReader, RefusesWhatOnlyARunningShellWouldKnow) {
  const std::string file = "cat >o.yaml <<E\nmax_batch_size: 8\nE\n";
  const std::string start = "\ntrtllm-serve m --config o.yaml";
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"case $1 in a) W='-tp 2';; *) W='-tp 4';; esac\nvllm serve m $W", "$W (only a running shell"},
      {"A=(); [[ -n $X && -n $Y ]] && A+=(-ep)\nvllm serve m \"${A[@]}\"", "$A (only a running shell"},
      {"vllm serve m --skip-tokenizer-init $REST", "$REST"},
      {"vllm serve $EVERYTHING", "$EVERYTHING"},
      {"vllm serve m ${FAST:+--enforce-eager}", "--enforce-eager"},
      {"TP=2; probe || TP=4; vllm serve m -tp $TP", "-tp is '$TP'"},
      {"TP=2; read -r TP; vllm serve m -tp $TP", "-tp is '$TP'"},
      {"TP=2; ((TP *= 2)); vllm serve m -tp $TP", "-tp is '$TP'"},
      {"TP=2; wide() { TP=8; }; if big; then wide; fi; vllm serve m -tp $TP", "-tp is '$TP'"},
      {"if big; then set -- -tp 8; fi; vllm serve m \"$@\"", "$@"},
      {file + "if dp; then cat >>o.yaml <<E\nenable_attention_dp: true\nE\nfi" + start,
       "'o.yaml' is written"},
      {file + "echo 'tensor_parallel_size: 4' >>o.yaml" + start, "'o.yaml' is written"},
      {file + "sed -i s/8/16/ o.yaml" + start, "'o.yaml' is written"},
      {"cat >o.yaml <<E\nkv_cache_config:\n  dtype: $KV\nE" + start, "only a running shell"},
      {"if a; then vllm serve m; else vllm serve m --seed 1; fi", "under a condition"},
      {"for i in $(cat hosts); do vllm serve m & done", "loop of unknown length"},
      {"for ((i = 0; i < 4; i++)); do vllm serve m & done", "loop of unknown length"},
      {"for i in 1 2 3; do [ $i = 2 ] && continue; vllm serve m & done", "loop of unknown length"},
      {"vllm serve m & ssh other 'vllm serve m'", "handed to another program"},
      {"vllm serve m &\nsbatch <<E\nvllm serve m\nE", "handed to another program"},
      {file + "cat <<E | tee -a o.yaml\ntensor_parallel_size: 4\nE" + start, "piped or chained"},
      {"vllm serve m & $SECOND", "$SECOND"},
      {"for i in `seq 2`; do vllm serve m & done", "loop of unknown length"},
      {"if big; then : ${TP:=8}; fi; vllm serve m -tp $TP", "-tp is '$TP'"},
      {"A=\"-tp 2 $(more flags)\"; vllm serve m $A", "only a running shell"},
      {"source settings.env; vllm serve m -tp ${TP:-1}", "settings.env (a script that was not found"}};
  for (const auto& [text, part] : cases) EXPECT_TRUE(refused(text, part)) << text;
}

TEST(LaunchReader, ReadsAFunctionAtEachCall) {
  EXPECT_EQ(deployment_of("up() { vllm serve m -tp ${1:-8} & }\nup 2\nup 2"), "2xtp2");
  EXPECT_EQ(deployment_of("function up {\n vllm serve m -tp ${TP:-8}\n}\nTP=4\nup"), "tp4");
  EXPECT_EQ(deployment_of("TP=2\nf()\n{\n local TP=8\n}\nidle() { vllm serve m; }\nf\nvllm serve m -tp $TP"),
            "tp2");
  EXPECT_EQ(deployment_of("if first; then vllm serve m -tp 8; else vllm serve m -tp 8 --headless; fi"),
            "tp8");
}

TEST(LaunchReader, KeepsAScriptsVariablesInsideItButNotItsFiles) {
  const std::string script =
      "cat >a.sh <<'E'\nTP=8; : ${PP:=2}\ncat >c.yaml <<F\nmax_num_seqs: 3\nF\nE\nTP=2\n";
  const std::string server = "\nvllm serve m -tp $TP -pp ${PP:-1} --config c.yaml";
  EXPECT_EQ(read_launch(script + "bash a.sh" + server).deployment,
            Deployment::aggregated({{1, {.tp = 2}}, 3}));
  EXPECT_EQ(read_launch(script + "source a.sh" + server).deployment,
            Deployment::aggregated({{1, {.tp = 8, .pp = 2}}, 3}));
  EXPECT_EQ(deployment_of("TP=2; f() { local TP; TP=8; }; f; vllm serve m 2>&1 -tp $TP"), "tp2");
}

// The orders are those of reference/starting.md, "Reading a launch".
TEST(LaunchReader, KnowsWhoWinsInTensorRtLlm) {
  const std::string file = "cat >o.yaml <<E\ntensor_parallel_size: 2\nE\n";
  const std::string serve = "trtllm-serve m --tp_size 4 --config o.yaml";
  const std::string dynamo =
      "python3 -m dynamo.trtllm --model-path m --tensor-parallel-size 4 --extra-engine-args o.yaml";
  EXPECT_EQ(deployment_of(file + serve), "tp4");
  EXPECT_EQ(deployment_of(file + serve + " --set tensor_parallel_size=8"), "tp8");
  EXPECT_EQ(deployment_of(file + "docker run nvcr.io/nvidia/tensorrt-llm/release:1.1.0 " + serve), "tp2");
  EXPECT_EQ(to_string(read_launch(file + serve, {.version = "1.2"}).deployment), "tp2");
  EXPECT_EQ(deployment_of(file + dynamo), "tp2");
  EXPECT_EQ(deployment_of(file + dynamo + R"( --override-engine-args '{"tensor_parallel_size": 8}')"), "tp8");
}

// Those of reference/starting.md.
TEST(LaunchReader, KnowsTheDefaultsThatOtherFlagsSet) {
  EXPECT_EQ(read_launch("vllm serve m -dp 4 -ep --all2all-backend deepep_low_latency")
                .common.settings.max_step_tokens,
            256);
  const char* text = "sglang serve m --max-running-requests 2000";
  EXPECT_EQ(read_launch(text).common.largest_graph, 512);
  EXPECT_EQ(read_launch(text, {.version = "1.0.1"}).common.largest_graph, std::nullopt);
}

TEST(LaunchReader, ReadsDynamosCommands) {
  const Launch launch = read_launch(
      "python -m dynamo.frontend --router-mode kv --http-port 8000 &\npython -m dynamo.frontend --http-port "
      "8001 --router-mode kv &\n"
      "python -m dynamo.vllm --model m -tp 4 &\n"
      "for i in 1 2; do python -m dynamo.vllm --model m --is-prefill-worker & done");
  EXPECT_EQ(to_string(launch.deployment), "2xtp1 + tp4");
  EXPECT_EQ(launch.router, "cache-aware");
  EXPECT_EQ(read_launch("python -m dynamo.frontend & python -m dynamo.sglang --model-path m").router,
            "round-robin");
}

TEST(LaunchReader, TakesAVersionOnlyWhereItIsSure) {
  for (const auto& [text, version] : std::vector<std::pair<const char*, const char*>>{
           {"docker run vllm/vllm-openai:v0.11.2-cu130 m", "0.11.2"},
           {"srun --container-image=lmsysorg/sglang:v0.5.6 bash -c 'sglang serve m'", "0.5.6"},
           {"sglang serve m --tp 4 --attn-dp-size 2", "1.0.1"},
           {"docker run vllm/vllm-openai:latest m", ""},
           {"docker run nvcr.io/nvidia/vllm:25.09-py3 vllm serve m", ""},
           {"docker run vllm/vllm-openai:v0.11.0 m & docker run vllm/vllm-openai:v0.12.0 m", ""}})
    EXPECT_EQ(read_launch(text).version, version) << text;
}

TEST(LaunchReader, RefusesToGuess) {
  EXPECT_TRUE(refused("vllm serve m -tp $TP", "-tp is '$TP'"));
  EXPECT_TRUE(refused("TP=4\nif big; then TP=8; fi\nvllm serve m -tp $TP", "--launch:3: -tp is '$TP'"));
  EXPECT_TRUE(refused("TP=4\n[ -n \"$BIG\" ] && TP=8\nvllm serve m -tp $TP", "-tp is '$TP'"));
  EXPECT_TRUE(refused("vllm serve m -tp $(nvidia-smi -L | wc -l)", "only a running shell"));
  EXPECT_TRUE(refused("vllm serve m -tp eight", "-tp"));
  EXPECT_TRUE(refused("vllm serve m -tp", "has no value"));
  EXPECT_TRUE(refused("vllm serve 'm", "never closed"));
  EXPECT_TRUE(refused("vllm serve m -tp 2; vllm serve m -tp 4", "differ"));
  EXPECT_TRUE(refused("vllm serve m; trtllm-serve m", "one deployment"));
  EXPECT_TRUE(refused("sglang serve --model m --disaggregation-mode prefill", "no decode worker"));
  EXPECT_TRUE(refused("sglang serve --model m --tp 8 --dp 3 --enable-dp-attention", "does not divide"));
  EXPECT_TRUE(refused("trtllm-serve m --config absent.yaml", "cannot find 'absent.yaml'"));
  EXPECT_TRUE(refused("apiVersion: v1\nkind: Pod", "no key"));
  EXPECT_TRUE(refused("max_batch_size: [1", "not valid YAML"));
  EXPECT_TRUE(refused("ls -l", "no server's command"));
}

TEST(LaunchReader, HasLimits) {
  const auto repeated = [](std::string_view text, int times) {
    std::string all;
    for (int time = 0; time < times; ++time) all += text;
    return all;
  };
  EXPECT_TRUE(refused(std::string(kLargestText + 1, ' '), "over 4 MiB"));
  EXPECT_TRUE(refused("a: " + repeated("[", 10'000), "nests over"));
  EXPECT_TRUE(refused("a: &a [*a]", "nests over"));
  EXPECT_TRUE(refused("a=x\n" + repeated("a=$a$a\n", 60), "over 64 MiB"));
  EXPECT_TRUE(refused("x " + repeated("${a:-", 100) + repeated("}", 100), "nest over"));
  EXPECT_TRUE(refused(repeated("if x; then ", 100), "nest over"));
  EXPECT_TRUE(refused("cat >a.sh <<E\nbash a.sh\nE\nbash a.sh", "each other"));
  EXPECT_TRUE(refused("for a in {1..20000}; do vllm serve m; done", "over 10,000 servers"));
}

TEST(LaunchReader, AnswersOrRefusesAnyJumble) {
  const Names pieces = {"vllm serve m ",
                        "trtllm-serve m ",
                        "sglang serve ",
                        "-tp ",
                        "--dp ",
                        "8 ",
                        "\n",
                        "'",
                        "\"",
                        "\\",
                        "$",
                        "{",
                        "}",
                        "(",
                        ")",
                        "for a in 1 2; do ",
                        "done",
                        "if ",
                        "fi ",
                        "<<E",
                        "E",
                        ">",
                        "a=",
                        "a",
                        ":-",
                        ": ",
                        "`",
                        ";",
                        "&",
                        " ",
                        "#",
                        "--config ",
                        "bash -c "};
  Random random(1, "jumble");
  int answered = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text;
    for (int count = random.between(1, 12); count > 0; --count)
      text += pieces[random.between(0, static_cast<int>(pieces.size()) - 1)];
    try {
      answered += read_launch(text).deployment.gpus() > 0 ? 1 : 0;
    } catch (const InputError& error) {
      EXPECT_EQ(std::string_view(error.what()).find('\n'), std::string_view::npos) << text;
    }
  }
  EXPECT_GT(answered, 50);
}

TEST(CheckpointName, IsTrustedOnlyWhereAllOfItIsUnderstood) {
  const auto read = [](const std::string& path) {
    const CheckpointName name = parse_checkpoint_name(path);
    return std::pair(name.catalog_name, name.weights);
  };
  EXPECT_EQ(read("/models/DeepSeek-R1-0528-NVFP4-v2/"),
            std::pair(std::string("deepseek-r1"), std::optional(Format::nvfp4)));
  EXPECT_EQ(read("$HF/models--Qwen--Qwen3-32B-FP8/snapshots/1a"),
            std::pair(std::string("qwen3-32b"), std::optional(Format::fp8)));
  EXPECT_EQ(read("/models/DeepSeek-R1-Distill-Llama-70B").first, "");
}

}  // namespace
}  // namespace racktwin::launch
