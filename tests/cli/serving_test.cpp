#include "cli/shell.hpp"

namespace racktwin::testing {
namespace {

const std::string kEstimate = "estimate llama-3.1-8b --workers tp1 --isl 1k --osl 100 --concurrency 8 ";

TEST(Flags, BadValuesExitTwoWithOneLineThatNamesTheFlag) {
  for (const std::string flag : {"--isl 0",
                                 "--osl 9:3",
                                 "--tpot -1ms",
                                 "--ttft 2",
                                 "--ttft p200:2s",
                                 "--gpus -8",
                                 "--workers tp0",
                                 "--workers tp3",
                                 "--concurrency 1e99",
                                 "--request-rate 0/s",
                                 "--precision fp3",
                                 "--engine tgi",
                                 "--kv-cache-dtype int4",
                                 "--gpu-memory-utilization 1.5",
                                 "--spec-accept-length 3",
                                 "--fail tray:99",
                                 "--gpu-hour-price h100=2",
                                 "--router random",
                                 "--cache-tiers disk",
                                 "--prefix-tokens 5000",
                                 "--per-domain 7",
                                 "--workload poetry",
                                 "--billing-unit hall",
                                 "--threads 0"}) {
    EXPECT_TRUE(exits(2, kEstimate + flag, flag.substr(0, flag.find(' '))));
  }
  EXPECT_TRUE(exits(2, kEstimate + "--concurency 3", "did you mean --concurrency?"));
  EXPECT_TRUE(exits(2, kEstimate + "--isl", "--isl"));
  EXPECT_TRUE(exits(2, kEstimate + "--sessions 3", "cannot go with --concurrency"));
  EXPECT_TRUE(exits(2, "estimate llama-3.1-8b --decode tp1 --isl 1 --osl 1 --concurrency 1", "--prefill"));
  EXPECT_TRUE(exits(2, "estimate llama-3.1-8b --workers tp1 --isl 1 --osl 1", "--concurrency"));
  EXPECT_TRUE(exits(2, "plan --isl 1 --osl 1", "MODEL is missing"));
  EXPECT_TRUE(exits(2, "plan llama-3.1-8b --isl 1 --osl 1 --speedup 2", "without --trace"));
  EXPECT_TRUE(exits(2, "estimate --table missing.csv", "missing.csv"));
  EXPECT_TRUE(exits(2, "estimat", "did you mean estimate?"));
}

TEST(Flags, NamesForgiveCaseAndDashes) {
  EXPECT_EQ(racktwin("estimate Qwen/Qwen3-32b --system gb200_nvl72 --workers TP2 --isl 1K --osl 8 "
                     "--concurrency 1 --json")
                .json()["system"],
            "gb200-nvl72");
}

TEST(Flags, AConfigFileHoldsAnyFlagsAndTheCommandLineWins) {
  const ScratchFolder folder;
  const std::string config = folder.write("run.toml",
                                          "model = \"llama-3.1-8b\"\nworkers = \"tp1\"\nisl = \"1k\"\nosl = "
                                          "100\nconcurrency = 99\njson = true\n");
  EXPECT_EQ(racktwin("estimate --concurrency 8 --config " + config).out, racktwin(kEstimate + "--json").out);
  EXPECT_TRUE(exits(2, kEstimate + "--config " + folder.write("bad.toml", "\ntpot = 20"),
                    "bad.toml:2: tpot: '20' has no unit"));
}

TEST(Estimate, HasEveryServingKey) {
  const nlohmann::json result = racktwin(kEstimate + "--json").json();
  for (const char* key :
       {"schema", "gpus", "gpus_paid", "output_tok_s", "output_tok_s_per_gpu", "requests_per_s", "running",
        "waiting", "power_kw", "joules_per_output_token", "usd_per_hour", "usd_per_million_output_tokens",
        "price_basis", "bottleneck", "extrapolated", "assumptions"}) {
    EXPECT_FALSE(result.at(key).is_null()) << key;
  }
  for (const char* key : {"ttft_ms", "tpot_ms", "itl_ms", "e2e_latency_ms"}) {
    EXPECT_TRUE(result[key]["mean"] > 0 && result[key]["p50"] <= result[key]["p90"] &&
                result[key]["p90"] <= result[key]["p99"])
        << key;
  }
  EXPECT_TRUE(racktwin(kEstimate + "--osl 1 --json").json()["tpot_ms"].is_null());
}

TEST(Estimate, NamesWhichTokensAndWhichGpus) {
  const nlohmann::json result = racktwin(
                                    "estimate deepseek-r1 --prefill 3xdep8 --decode dep48 --isl 8192 --osl "
                                    "1024 --concurrency 480 --gpu-hour-price 8 --json")
                                    .json();
  const double output = result["output_tok_s"];
  EXPECT_NEAR(result["output_tok_s_per_gpu"], output / 72, 1e-3);
  EXPECT_NEAR(result["output_tok_s_per_decode_gpu"], output / 48, 1e-3);
  EXPECT_NEAR(result["total_tok_s_per_gpu"], 9 * output / 72, 1e-3);
  EXPECT_NEAR(result["usd_per_million_output_tokens"], 72 * 8 / 3600.0 / output * 1e6, 1e-6);
  // The same deployment on the same GPUs, in 8-GPU domains.
  EXPECT_LT(result["on_small_domains"]["output_tok_s"], 0.9 * output);
}

TEST(Estimate, BillsWholeUnitsOrTheBudget) {
  const auto paid = [](const char* flags) {
    return racktwin(kEstimate + flags + " --json").json()["gpus_paid"];
  };
  EXPECT_EQ(paid(""), 4);
  EXPECT_EQ(paid("--billing-unit gpu"), 1);
  EXPECT_EQ(paid("--billing-unit rack"), 72);
  EXPECT_EQ(paid("--gpus 10"), 10);
}

TEST(Estimate, RefusesAContextBeyondTheModelsLimit) {
  const std::string million =
      "estimate qwen3-32b --workers tp8 --isl 1M --osl 2 --concurrency 1 --requests 1 ";
  EXPECT_TRUE(exits(2, million, "40,960"));
  EXPECT_TRUE(exits(2, million, "--max-model-len"));
  EXPECT_EQ(racktwin(million + "--max-model-len 2M --json").json()["extrapolated"], true);
}

TEST(Estimate, AnAnswerOfNoExitsThreeWithTheShortfall) {
  // 141 GB of weights need two 80 GB GPUs, and 810 GB need eleven at the least.
  EXPECT_TRUE(
      exits(3, "estimate llama-3.1-70b --system hgx-h100 --workers tp1 --isl 1k --osl 1k --concurrency 1",
            "the fewest GPUs that would do are 2"));
  EXPECT_TRUE(exits(3, "plan llama-3.1-405b --system hgx-h100 --gpus 8 --isl 1k --osl 1k",
                    "more than their HBM; the fewest GPUs that would do are 1"));
  EXPECT_TRUE(exits(3, kEstimate + "--workers 9xtp8 --fail tray:3", "4 more than the 68 usable"));
  EXPECT_TRUE(exits(
      3,
      "estimate llama-3.1-70b --workers tp2 --max-batch-per-worker 8 --isl 1k --osl 100 --request-rate 500/s",
      "overloaded"));
}

TEST(Estimate, ATableAnswersEachRowByItself) {
  const ScratchFolder folder;
  const std::string table = folder.write(
      "runs.csv",
      "Model;ISL;OSL;Concurrency;Decode GPUs\nllama-3.1-8b;1000;100;8;1\nllama-3.1-8b;0;100;8;1\n");
  const nlohmann::json rows = racktwin("estimate --json --table " + table).json()["rows"];
  const double tpot = racktwin(kEstimate + "--json").json()["tpot_ms"]["mean"];
  EXPECT_NEAR(rows[0]["predicted_tpot_ms"], tpot, 0.05 * tpot);
  EXPECT_TRUE(contains(rows[1]["error"].get<std::string>(), "runs.csv:3: ISL"));
}

TEST(Replay, ServingNothingMeetsNoTarget) {
  EXPECT_TRUE(exits(3, "replay llama-3.1-8b examples/trace.csv --workers tp1 --max-model-len 2 --ttft 1s",
                    "no request was served"));
}

TEST(Serving, ARequestThatIsNotServedIsANoWithOrWithoutTargets) {
  for (const auto& [question, count] :
       {std::pair("replay llama-3.1-8b examples/trace.csv --workers tp1 --max-model-len 300 --ttft 2s",
                  "296 of 300 requests are rejected"),
        std::pair("replay llama-3.1-8b examples/trace.csv --workers tp1 --max-model-len 300",
                  "296 of 300 requests are rejected"),
        std::pair("replay llama-3.1-70b examples/trace.csv --workers 4xtp4 --fail cdu:0@20s",
                  "of 300 requests are lost"),
        std::pair(
            "estimate llama-3.1-8b --workers tp1 --isl 1k --osl 100 --request-rate 50/s --concurrency 4",
            "are never sent")}) {
    EXPECT_TRUE(exits(3, question, count));
    const std::string report = racktwin(question).out;
    EXPECT_LT(report.find(count), report.find("First token"));
    EXPECT_FALSE(contains(report, "all were done"));
  }
  EXPECT_EQ(
      racktwin("estimate llama-3.1-8b --workers tp1 --isl 1k --osl 100 --request-rate 2/s --concurrency 8")
          .status,
      0);
}

TEST(Estimate, AStepsPartsAddUpToItsTime) {
  for (const std::string pools :
       {"--workers tp4", "--workers tp=1,pp=4", "--prefill tp=1,pp=3 --decode tp=2,pp=2"}) {
    const nlohmann::json result =
        racktwin("estimate llama-3.1-70b --isl 8k --osl 100 --concurrency 32 --json " + pools).json();
    for (const auto& pool : result["pools"]) {
      for (const auto& step : {pool["decode_step"], pool["prefill_step"]}) {
        double parts = 0;
        for (const auto& [key, value] : step.items())
          parts += key.ends_with("_ms") && key != "time_ms" ? value.get<double>() : 0;
        if (!step.is_null()) {
          EXPECT_NEAR(parts / step["time_ms"].get<double>(), 1, 1e-3) << pools;
        }
      }
    }
  }
}

TEST(Estimate, InventsNoDraftLayer) {
  const std::string question =
      "estimate kimi-k2 --workers tp8 --isl 1k --osl 100 --concurrency 4 --spec-tokens 3";
  EXPECT_TRUE(exits(2, question, "has no draft layer"));
  EXPECT_EQ(racktwin(question + " --spec-accept-length 2.2").status, 0);
}

TEST(Estimate, NoPrecisionIsFasterThanTheFastest) {
  const auto output = [](const char* precision) {
    return racktwin(fmt::format("estimate qwen3-32b --system hgx-h100 --workers tp1 --isl 100 --osl 500 "
                                "--concurrency 2 --json --precision {}",
                                precision))
        .json()["output_tok_s"];
  };
  EXPECT_EQ(output("fastest"), std::max(output("fp8"), output("nvfp4")));
}

TEST(Replay, AccountsForEveryRow) {
  const ScratchFolder folder;
  const std::string trace = folder.write(
      "day.csv", "timestamp_s,input_tokens,output_tokens\n0,100,10\n1,0,0\n2,900000,5\n3,200,1\n");
  const Outcome outcome = racktwin(fmt::format(
      "replay llama-3.1-8b - --workers tp1 --json --requests-csv {0}/r.csv --timeline {0}/t.json <{1}",
      folder.path(), trace));
  const nlohmann::json result = outcome.json();
  EXPECT_EQ(std::tuple(result["requests"], result["completed"], result["rejected"], result["skipped"]),
            std::tuple(4, 2, 1, 1));
  EXPECT_TRUE(contains(outcome.err, "1 rejected: longer than the model's limit"));
  const std::string rows = read_text_file(folder.path() + "/r.csv");
  EXPECT_EQ(std::ranges::count(rows, '\n'), 4);
  const nlohmann::json events =
      nlohmann::json::parse(read_text_file(folder.path() + "/t.json"))["traceEvents"];
  EXPECT_EQ(std::ranges::count_if(events, [](const auto& event) { return event["name"] == "prefill"; }), 2);
  EXPECT_TRUE(exits(2, fmt::format("replay llama-3.1-8b {0} --workers tp1 --requests-csv {0}", trace),
                    "the trace itself"));
}

TEST(Replay, AnOverloadEndsWithItsBacklog) {
  const Outcome outcome = racktwin(
      "replay llama-3.1-70b examples/trace.csv --workers tp1 --max-batch-per-worker 2 --speedup 20 --json");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_GT(outcome.json()["backlog"], 100);
  EXPECT_EQ(outcome.json()["completed"], outcome.json()["requests"]);
}

TEST(Estimate, TheBottleneckIsWhatTakesMostTime) {
  const auto of = [](const std::string& question) {
    return racktwin("estimate --precision fp8 --json " + question).json()["bottleneck"];
  };
  // Products take over half of these steps and transfers under a third, though at peak rate they would not.
  EXPECT_EQ(of("llama-3.1-405b --workers tp8 --isl 4000 --osl 500 --concurrency 128"), "compute");
  EXPECT_EQ(of("llama-3.1-70b --workers tp1 --isl 100 --osl 500 --concurrency 1"), "memory_bandwidth");
  EXPECT_EQ(of("llama-3.1-8b --workers tp1 --isl 100 --osl 500 --concurrency 8 --max-batch-per-worker 2"),
            "batch_limit");
}

TEST(Replay, AzuresTraceAndVidursCopyGiveOneResult) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto replayed = [](const char* file) {
    nlohmann::json result =
        racktwin("replay llama-3.1-70b --workers 2xtp4 --json " + shared_path("traces/") + file).json();
    for (const char* key : {"trace_format", "assumptions"}) result.erase(key);
    return result;
  };
  const nlohmann::json azure = replayed("AzureLLMInferenceTrace_code.csv");
  EXPECT_EQ(std::tuple(azure["completed"], azure["input_tokens"], azure["output_tokens"]),
            std::tuple(8819, 18'059'974, 245'896));
  EXPECT_EQ(azure, replayed("vidur_splitwise_code.csv"));
}

}  // namespace
}  // namespace racktwin::testing
