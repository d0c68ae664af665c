// The Slurm job and its benchmark, run against stand-ins.
#include "launch/cluster.hpp"

namespace racktwin::testing {
namespace {

constexpr const char* kLoad = " --isl 64 --osl 8 --concurrency 4";

void export_job(const Cluster& cluster, const std::string& deployment) {
  const Outcome written = cluster.export_from("estimate qwen3-8b " + deployment + kLoad);
  ASSERT_EQ(written.status, 0) << written.err;
}

TEST(Job, NamesTheServerThatEndsAndAnnouncesNothing) {
  const Cluster cluster;
  export_job(cluster, "--engine sglang --prefill 2xtp2 --decode tp8");
  for (const auto& [variables, status, message] :
       {std::tuple{"BROKEN=n02:8600 END='exit 7'", 7, "prefill worker on n02, port 8600 ended with status 7"},
        {"BROKEN=n00:8100 END='exit 0'", 1, "decode worker on n00, port 8100 ended with status 0"},
        {"BROKEN=n02:front END='kill -9 $$'", 137, "front end on n02, port 8000 ended with status 137"},
        {"LATE=n02:8200 END='exit 0'", 1, "prefill worker on n02, port 8200 ended"},
        {"BROKEN=n00:8100 END=: READY_TIMEOUT=0", 1, "was not ready"}}) {
    SCOPED_TRACE(variables);
    cluster.scratch.write("my export/endpoints.txt", "of an earlier job");
    EXPECT_EQ(cluster.start("job.sbatch", variables), status);
    EXPECT_TRUE(contains(cluster.file("../errors"), message));
    EXPECT_EQ(cluster.file("../log").starts_with("Ready"), std::string_view(variables).starts_with("LATE"));
    EXPECT_FALSE(fs::exists(cluster.folder + "/endpoints.txt"));
    EXPECT_FALSE(fs::exists(cluster.folder + "/../marks/announced-early"));
  }
}

TEST(Job, ServersListenOnlyWhereTheyAreNeeded) {
  for (const std::string engine : {"vllm", "sglang", "trtllm"}) {
    for (const auto& [pools, hosts] :
         {std::pair{" --prefill tp2 --decode tp2", std::multiset<std::string>{"127.0.0.1", "127.0.0.1"}},
          {" --prefill tp4 --decode tp8", {"n00", "n01", "n02"}}}) {
      const Cluster cluster;
      export_job(cluster, "--engine " + engine + pools);
      ASSERT_TRUE(cluster.serves()) << cluster.file("../errors");
      std::multiset<std::string> workers;
      for (const Call& call : cluster.calls()) {
        if (value_of(call, "--port") >= "8100") workers.insert(value_of(call, "--host"));
      }
      EXPECT_EQ(workers, hosts) << engine;
      for (const std::string& name : names_in(cluster.folder))
        EXPECT_FALSE(contains(cluster.file(name), "0.0.0.0")) << name;
    }
  }
}

TEST(Job, AKeyReachesTheServersAndNoFile) {
  const std::string key = "API_KEY='-se cret'";
  const Cluster cluster;
  const auto is_in_a_file = [&] { return run("grep -rq cret " + shell_word(cluster.folder)) == 0; };
  export_job(cluster, "--engine vllm --workers 2xtp4");
  ASSERT_TRUE(cluster.serves(key));
  EXPECT_TRUE(contains(cluster.file("../marks/variables"), "VLLM_API_KEY=-se cret\n"));
  EXPECT_FALSE(contains(cluster.call_lines() + cluster.file("../marks/steps"), "cret"));
  ASSERT_EQ(cluster.start("benchmark.sh", key), 0);
  EXPECT_TRUE(contains(cluster.file("../marks/variables"), "OPENAI_API_KEY=-se cret\n"));
  EXPECT_FALSE(is_in_a_file());

  export_job(cluster, "--engine sglang --prefill tp4 --decode tp4");
  ASSERT_TRUE(cluster.serves(key));
  EXPECT_EQ(cluster.calls().size(), 3);
  for (const Call& call : cluster.calls()) EXPECT_EQ(call.at(1), "with_key.py");
  EXPECT_FALSE(contains(cluster.call_lines() + cluster.file("../marks/steps"), "cret"));
  EXPECT_FALSE(is_in_a_file());
}

TEST(Job, AGateTakesThePortOfAnEntryPointThatCannotCheckAKey) {
  for (const auto& [deployment, entry, inner] :
       {std::tuple{"--engine trtllm --workers 2xtp8", "n02:8100", "--host 127.0.0.1 --port 8100"},
        {"--engine trtllm --prefill tp4 --decode tp4", ":8000", "hostname: 127.0.0.1"},
        {"--engine vllm --prefill tp4 --decode tp4", ":8000", "--host address-of-127.0.0.1 --port 8000"}}) {
    SCOPED_TRACE(deployment);
    const Cluster cluster;
    export_job(cluster, deployment);
    ASSERT_TRUE(cluster.serves("API_KEY=secret")) << cluster.file("../errors");
    const std::string gates = cluster.file("../marks/gates");
    const std::string endpoints = cluster.file("endpoints.txt");
    EXPECT_TRUE(contains(endpoints, entry));
    for (const std::string_view url : split(trim(endpoints), '\n'))
      EXPECT_TRUE(contains(gates, fmt::format("listen address-of-{};", url.substr(7))));
    EXPECT_TRUE(contains(gates, "\"Bearer secret\""));
    const bool has_file = fs::exists(cluster.folder + "/front-end-1.yaml");
    EXPECT_TRUE(contains(has_file ? cluster.file("front-end-1.yaml") : cluster.call_lines(), inner));
    // vLLM's router would not pass it on to split workers.
    EXPECT_FALSE(contains(cluster.file("../marks/variables"), "VLLM_API_KEY"));
    EXPECT_FALSE(contains(cluster.call_lines() + cluster.file("../marks/steps"), "secret"));
    ASSERT_EQ(cluster.start("benchmark.sh", "API_KEY=secret"), 0);
    EXPECT_FALSE(contains(cluster.call_lines(), "secret"));
    EXPECT_NE(run("grep -rq secret " + shell_word(cluster.folder)), 0);

    EXPECT_EQ(
        cluster.start("job.sbatch",
                      "API_KEY=secret END='exit 127' BROKEN=$(cut -c8-10 endpoints.txt | head -1):gate"),
        127);
    EXPECT_TRUE(contains(cluster.file("../errors"), "The gate on"));
    EXPECT_TRUE(cluster.calls().empty());
  }
}

TEST(Job, AsksForTheGpusThatWereBilled) {
  for (const auto& [deployment, gpus] : {std::pair{"--workers tp1", 4},
                                         {"--workers tp1 --billing-unit gpu", 1},
                                         {"--workers 3xtp1 --billing-unit gpu --system hgx-h100", 3},
                                         {"--prefill 3xtp2 --decode tp8", 16},
                                         {"--prefill 11xtp4 --decode tp32", 76},
                                         {"--prefill 5xtp4 --decode tp16 --replicas 3", 108}}) {
    const Cluster cluster;
    const nlohmann::json json =
        cluster.export_from(fmt::format("estimate qwen3-8b {}{}", deployment, kLoad)).json();
    int asked = 0;
    int nodes = 0;
    const std::string job = cluster.file("job.sbatch");
    for (const std::string_view line : split(job, '\n')) {
      const auto number = [&] { return std::stoi(std::string(line.substr(line.find('=') + 1))); };
      if (line.starts_with("#SBATCH --nodes=")) nodes = number();
      if (line.starts_with("#SBATCH --gpus-per-node=")) asked += nodes * number();
    }
    EXPECT_EQ(asked, gpus) << deployment;
    EXPECT_EQ(json["gpus_paid"], gpus) << deployment;
    EXPECT_EQ(json["export"]["gpus"], gpus) << deployment;
    EXPECT_EQ(static_cast<bool>(contains(job, "--exclusive")), gpus >= 4) << deployment;
  }
}

TEST(Job, StepsOnAShorterSegmentNameItsComponent) {
  const Cluster cluster;
  export_job(cluster, "--engine vllm --prefill 11xtp4 --decode tp32");
  ASSERT_TRUE(contains(cluster.file("job.sbatch"), "--nodes=16\n#SBATCH --segment=8\n"));
  ASSERT_TRUE(cluster.serves());
  const std::string steps = cluster.file("../marks/steps");
  for (const std::string_view step : split(trim(steps), '\n')) {
    const std::string_view first_node = step.substr(step.find("--nodelist=") + 11, 3);
    EXPECT_EQ(static_cast<bool>(contains(std::string(step), "--het-group=1")), first_node >= "n16") << step;
  }
}

std::vector<nlohmann::json> planned_requests(const Cluster& cluster) {
  std::vector<nlohmann::json> requests;
  const std::string text = cluster.file("load.jsonl");
  for (const std::string_view line : split(trim(text), '\n')) requests.push_back(nlohmann::json::parse(line));
  return requests;
}

Call planned_call(const Cluster& cluster) {
  EXPECT_TRUE(cluster.serves());
  EXPECT_EQ(cluster.start("benchmark.sh"), 0);
  for (const Call& call : cluster.calls()) {
    if (value_of(call, "--input-file") == "load.jsonl") return call;
  }
  return {};
}

TEST(Benchmark, SendsThePlannedPrefixTurnsAndRateToEveryEndpoint) {
  const Cluster cluster;
  ASSERT_EQ(cluster
                .export_from("estimate qwen3-8b --workers 2xtp4 --isl 1000:2000 --osl 20 --prefix-tokens 900 "
                             "--turns 3 --turn-tokens 50 --turn-delay 2s --request-rate 10/s")
                .status,
            0);
  const Call call = planned_call(cluster);
  EXPECT_TRUE(contains(join(call, " "), "--url=http://n00:8100 --url=http://n01:8100 --endpoint-type chat"));
  EXPECT_EQ(value_of(call, "--isl-block-size"), "900");
  EXPECT_EQ(std::ranges::count(call, "--fixed-schedule"), 1);
  const std::vector<nlohmann::json> requests = planned_requests(cluster);
  const double sessions = static_cast<double>(requests.size()) / 3;
  double input = 0;
  double delay = 0;
  for (std::size_t at = 0; at < requests.size(); at += 3) {
    ASSERT_EQ(requests[at]["hash_ids"], requests[0]["hash_ids"]);
    ASSERT_EQ(requests[at + 2]["session_id"], requests[at]["session_id"]);
    ASSERT_EQ(requests[at + 2]["input_length"], 50);
    input += requests[at]["input_length"].get<double>();
    delay += requests[at + 1]["delay"].get<double>();
  }
  EXPECT_EQ(requests[0]["hash_ids"].size(), 1);
  EXPECT_NEAR(input / sessions, 1500, 30);
  EXPECT_NEAR(delay / sessions, 2000, 200);
  EXPECT_NEAR(sessions / requests[requests.size() - 3]["timestamp"].get<double>() * 1000, 10, 1);
}

TEST(Benchmark, KeepsAClosedLoopsClients) {
  const Cluster cluster;
  export_job(cluster, "--engine sglang --workers 2xtp4 --prefix-tokens 32");
  EXPECT_EQ(value_of(planned_call(cluster), "--concurrency"), "4");
  EXPECT_FALSE(planned_requests(cluster).front().contains("timestamp"));
}

TEST(Benchmark, ReplaysAPlannedTrace) {
  const Cluster cluster;
  const std::string trace = cluster.scratch.write(
      "trace.jsonl", R"({"timestamp": 0, "input_length": 1000, "output_length": 10, "hash_ids": [7, 8]}
{"timestamp": 1500, "input_length": 1100, "output_length": 20, "hash_ids": [7, 9, 5]}
)");
  ASSERT_EQ(cluster.export_from("plan qwen3-8b --gpus 4 --trace " + trace).status, 0);
  EXPECT_EQ(value_of(planned_call(cluster), "--isl-block-size"), "512");
  EXPECT_EQ(nlohmann::json(planned_requests(cluster)), nlohmann::json::parse(R"([
      {"timestamp": 0, "input_length": 1000, "output_length": 10, "hash_ids": [0, 1]},
      {"timestamp": 1500, "input_length": 1100, "output_length": 20, "hash_ids": [0, 2, 3]}])"));
}

TEST(Benchmark, APlainRateGoesToOneWorkerAtItsShare) {
  const Cluster cluster;
  ASSERT_EQ(
      cluster.export_from("estimate qwen3-8b --workers 4xtp1 --isl 64 --osl 8 --request-rate 10/s").status,
      0);
  EXPECT_TRUE(contains(cluster.file("benchmark.sh"), "--request-rate \"$load\""));
  EXPECT_TRUE(contains(cluster.file("benchmark.sh"), "measure 1 2.5 "));
}

}  // namespace
}  // namespace racktwin::testing
