#include "racktwin/commands/check.hpp"

#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

class CheckCommand : public ::testing::Test {
 protected:
  static NcclRun rack() {
    // About what a healthy rack of 72 gives, at 880 GB/s and with 500 us more for each message.
    NcclRun run{.program = "all_reduce_perf"};
    for (Bytes size = kGibibyte; size <= 16 * kGibibyte; size *= 2) {
      const Seconds time =
          500 * kMicrosecond + size * bus_factor(Collective::all_reduce, 72) / (880 * kGigabytePerSecond);
      const double algbw = size / time / kGigabytePerSecond;
      run.rows.push_back(
          {.size = size, .reduction = "sum", .time = time, .algbw_gbs = algbw, .busbw_gbs = algbw * 71 / 36});
    }
    return run;
  }

  std::string log_of(const NcclRun& run, double slowing = 1) {
    std::string text = fmt::format("{}\n# Rank 0 Pid 1 on node device 0 [0x1] {}\n", run.program, run.device);
    for (const std::string& host : run.speakers)
      text += fmt::format("{}:1:1 [0] NCCL INFO comm 0x0 nranks {}\n", host, run.stated_ranks);
    for (const NcclRow& row : run.rows) {
      text += fmt::format("{:.0f} 1 float {} -1 {:.2f} {:.2f} {:.2f} {}\n", row.size.value(), row.reduction,
                          row.time * slowing / kMicrosecond, row.algbw_gbs / slowing, row.busbw_gbs / slowing,
                          row.wrong);
    }
    return write(text + "# Out of bounds values : 0 OK\n");
  }

  std::string links(const std::function<std::string(int gpu, int link)>& state) {
    std::string text;
    for (int gpu = 0; gpu < 4; ++gpu) {
      text += fmt::format("GPU {}: NVIDIA GB200 (UUID: GPU-0)\n", gpu);
      for (int link = 0; link < 18; ++link) {
        if (!state(gpu, link).empty()) text += fmt::format("\t Link {}: {}\n", link, state(gpu, link));
      }
    }
    return write(text);
  }

  std::string write(const std::string& text) { return folder_.write(fmt::format("{}.log", ++files_), text); }
  const std::string& folder() const { return folder_.path(); }
  std::string write(const std::string& name, const std::string& text) { return folder_.write(name, text); }
  static Checked check(const CheckRequest& request) { return check_logs(request).logs.at(0); }

 private:
  testing::ScratchFolder folder_;
  int files_ = 0;
};

TEST_F(CheckCommand, RealLogsPassAndFailWithTheirTimesDoubled) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const auto& [name, gpus] :
       {std::pair("gb200_72gpu_all_reduce_nccl2.26", 72), std::pair("gb200_8gpu_all_reduce_no_header", 8),
        std::pair("gb200_8gpu_all_reduce_tests2.17", 8), std::pair("gb300_64gpu_alltoall_nccl2.28", 64)}) {
    const std::string path = testing::shared_path(fmt::format("samples/nccl-tests/{}.log", name));
    const Checked real = check({{path}});
    EXPECT_EQ(real.verdict, Verdict::pass) << name;
    EXPECT_EQ(real.group, (GroupSpan{gpus, gpus})) << name;
    const NcclRun run = read_nccl_log(path).runs[0];
    EXPECT_EQ(check({{log_of(run, 2)}}).verdict, Verdict::fail) << name;
    const Checked slower = check({.logs = {log_of(run, 1.11)}, .baseline = path});
    EXPECT_EQ(slower.verdict, Verdict::fail) << name;
    EXPECT_EQ(slower.suspects.at(0).name, "switch_tray") << name;
  }
}

TEST_F(CheckCommand, GivesEachSharedCaseItsVerdict) {
  SKIP_WITHOUT_SHARED_DATA();
  const auto path = [](const std::string& name) { return testing::shared_path("cases/nccl-tests/" + name); };
  for (const auto& [name, verdict, reason] : std::vector<std::tuple<std::string, Verdict, std::string>>{
           {"per-iteration-columns.log", Verdict::pass, ""},
           {"two-hosts-one-gpu-each.log", Verdict::pass, ""},
           {"json-output.json", Verdict::pass, ""},
           {"tags-inside-rows.log", Verdict::pass, ""},
           {"h100-pcie.log", Verdict::inconclusive, "no built-in system"},
           {"truncated.log", Verdict::inconclusive, "promises 32 GiB, the rows end at 2 GiB"},
           {"died-part-way.log", Verdict::fail, "srun: error: tray02: task 6: Segmentation fault"},
           {"largest-sizes-slow.log", Verdict::fail, "from 16 GiB"},
           {"in-place-slow.log", Verdict::fail, "in-place"}}) {
    const Checked checked = check({{path(name)}});
    EXPECT_EQ(checked.verdict, verdict) << name;
    EXPECT_TRUE(testing::contains(checked.reason, reason));
  }
  const CheckResult racks =
      check_logs({{path("rack-a-72-gpus.log"), path("rack-b-72-gpus.log"), path("rack-c-68-gpus.log")}});
  EXPECT_EQ(racks.count(Verdict::pass), 2);
  EXPECT_TRUE(testing::contains(racks.logs[2].reason, "4 GPUs fewer than the others"));
}

TEST_F(CheckCommand, AFolderGivesATallyAndRanksItsOutliers) {
  for (int at = 0; at < 96; ++at) log_of(rack(), 0.98 + 0.04 * at / 95);
  const std::string lost_link = log_of(rack(), 18.0 / 17);
  const std::string halved = log_of(rack(), 2);
  const std::string lost_tray = log_of(rack(), 9.0 / 8);
  const std::string never_ran = write("row-2/rack-9.log", "");
  const std::string notes = write("README.md", "The racks of hall 2.\n");
  write("old-report.html", "Segmentation fault\n");
  write(".hidden/core.log", "Segmentation fault\n");
  const CheckResult result = check_logs({{folder()}});
  const auto json = to_json(result);
  EXPECT_EQ(json["tally"], (Json{{"pass", 96}, {"fail", 3}, {"inconclusive", 1}}));
  ASSERT_EQ(json["outliers"].size(), 3U);
  EXPECT_EQ(json["outliers"][0]["name"], halved);
  EXPECT_EQ(json["outliers"][0]["rank"], 99);
  EXPECT_NEAR(json["outliers"][0]["speed_ratio"], 0.5, 0.002);
  EXPECT_EQ(json["outliers"][1]["name"], lost_tray);
  EXPECT_EQ(json["outliers"][2]["name"], lost_link);
  EXPECT_EQ(json["logs"][99]["name"], never_ran);
  EXPECT_EQ(json["skipped"].size(), 2U);
  Report report;
  print_report(report, result);
  EXPECT_TRUE(testing::contains(report.text(), "96 pass, 3 fail, 1 inconclusive"));
  EXPECT_TRUE(testing::contains(report.text(), notes));
}

TEST_F(CheckCommand, RefusesAFolderWithoutLogsAndAPathToNothing) {
  write("README.md", "Nothing yet.\n");
  EXPECT_TRUE(testing::refuses([&] { check({{folder()}}); }, "has no log"));
  EXPECT_TRUE(testing::refuses([&] { check({{log_of(rack()), folder() + "/absent.log"}}); }, "absent.log"));
}

TEST_F(CheckCommand, StrictTakesNoDoubtForAnAnswer) {
  const std::vector logs = {log_of(rack()), write("")};
  EXPECT_FALSE(check_logs({logs}).outcome().is_no);
  EXPECT_TRUE(check_logs({.logs = logs, .strict = true}).outcome().is_no);
  EXPECT_FALSE(check_logs({.logs = {logs[0]}, .strict = true}).outcome().is_no);
}

TEST_F(CheckCommand, OlderMachinesLogsAreRead) {
  SKIP_WITHOUT_SHARED_DATA();
  const Checked a100 = check({{testing::shared_path("samples/nccl-tests/a100_all_reduce_old_columns.log")}});
  EXPECT_EQ(a100.verdict, Verdict::inconclusive);
  EXPECT_EQ(a100.group, (GroupSpan{32, 32}));
  const Checked h100 =
      check({.logs = {testing::shared_path("samples/nccl-tests/h100_16gpu_all_reduce_mpi_prefix.log")},
             .system = "hgx-h100"});
  EXPECT_EQ(h100.verdict, Verdict::pass);
  EXPECT_EQ(h100.group, (GroupSpan{16, 8}));
  EXPECT_EQ(check({{h100.name}}).verdict, Verdict::inconclusive);
}

TEST_F(CheckCommand, TheModelCannotRuleOutWhatABaselineFinds) {
  const std::string slow = log_of(rack(), 1.11);
  const Checked alone = check({{slow}});
  EXPECT_EQ(alone.verdict, Verdict::pass);
  EXPECT_EQ(alone.not_ruled_out.at(0).name, "switch_tray");
  const Checked compared = check({.logs = {slow}, .baseline = log_of(rack())});
  EXPECT_EQ(compared.verdict, Verdict::fail);
  EXPECT_TRUE(compared.suspects.at(0).name == "switch_tray" && compared.suspects[0].fits);
  EXPECT_EQ(check({.logs = {slow}, .baseline = log_of(rack()), .tolerance = 0.12}).verdict, Verdict::pass);
}

TEST_F(CheckCommand, RanksEachCauseFirstAtItsOwnSpeed) {
  const std::string baseline = log_of(rack());
  EXPECT_EQ(check({.logs = {log_of(rack(), 18.0 / 17)}, .baseline = baseline}).suspects.at(0).name, "link");
  // Four NICs of 50 GB/s in each tray.
  EXPECT_EQ(check({{log_of(rack(), 880.0 / 200)}}).suspects.at(0).name, "no_multi_node_nvlink");
  const Checked unclear = check({{log_of(rack(), 1.3)}});
  EXPECT_TRUE(testing::contains(unclear.notes.back(), "cannot tell these apart"));
  EXPECT_TRUE(testing::contains(unclear.notes.back(), "in-switch reduction is off"));
}

TEST_F(CheckCommand, OneSlowRackStandsOutAmongSeveral) {
  const CheckResult result = check_logs({{log_of(rack(), 1.01), log_of(rack(), 1.11), log_of(rack())}});
  EXPECT_EQ(result.logs[0].verdict, Verdict::pass);
  EXPECT_EQ(result.logs[1].verdict, Verdict::fail);
  EXPECT_EQ(result.logs[2].verdict, Verdict::pass);
  const auto json = to_json(result);
  EXPECT_EQ(json["logs"][1]["verdict"], "fail");
  EXPECT_EQ(json["logs"][1]["suspects"][0]["name"], "switch_tray");
  EXPECT_EQ(json["logs"][1]["rows"].size(), 5U);
}

TEST_F(CheckCommand, RacksThatAreAllSlowStillFail) {
  EXPECT_EQ(check({{log_of(rack(), 2), log_of(rack(), 2)}}).verdict, Verdict::fail);
}

TEST_F(CheckCommand, SmallMessagesOrImpossibleSpeedsAreInconclusive) {
  NcclRun small = rack();
  for (NcclRow& row : small.rows) row.size *= 1.0 / 1024;
  EXPECT_EQ(check({{log_of(small)}}).verdict, Verdict::inconclusive);
  EXPECT_EQ(check({{log_of(rack(), 0.3)}}).verdict, Verdict::inconclusive);
}

TEST_F(CheckCommand, WrongResultsFailAtAnySpeed) {
  NcclRun run = rack();
  run.rows[1].wrong = 12;
  const Checked checked = check({{log_of(run)}});
  EXPECT_EQ(checked.verdict, Verdict::fail);
  EXPECT_TRUE(testing::contains(checked.reason, "#wrong is 12"));
}

TEST_F(CheckCommand, MatchesTheGpusWholeName) {
  NcclRun run = rack();
  for (const auto& [device, system] :
       {std::pair("NVIDIA GB200", "gb200-nvl72"), std::pair("NVIDIA B200", "hgx-b200"),
        std::pair("NVIDIA H100 80GB HBM3", "hgx-h100"), std::pair("NVIDIA GH200 480GB", ""),
        std::pair("NVIDIA H200 NVL", ""), std::pair("NVIDIA H100-PCIE-80GB", "")}) {
    run.device = device;
    EXPECT_EQ(check({{log_of(run)}}).system, system);
  }
}

TEST_F(CheckCommand, RefusesABaselineOfAnotherTest) {
  NcclRun other = rack();
  other.program = "alltoall_perf";
  EXPECT_TRUE(
      testing::refuses([&] { check({.logs = {log_of(rack())}, .baseline = log_of(other)}); }, "--baseline"));
}

TEST_F(CheckCommand, FindsLinksThatAreDownMissingOrSlow) {
  EXPECT_EQ(check({{links([](int, int) { return "53.125 GB/s"; })}}).verdict, Verdict::pass);
  for (const char* state : {"<inactive>", "", "26.562 GB/s"}) {
    const Checked checked =
        check({{links([&](int gpu, int link) { return gpu == 2 && link == 17 ? state : "53.125 GB/s"; })}});
    EXPECT_EQ(checked.verdict, Verdict::fail);
    ASSERT_EQ(checked.dead_links.size(), 1U);
    EXPECT_TRUE(testing::contains(checked.dead_links[0], "GPU 2: link 17"));
    EXPECT_EQ(checked.suspects.at(0).name, "link");
  }
  const Checked tray =
      check({{links([](int, int link) { return link / 2 == 3 ? "<inactive>" : "53.125 GB/s"; })}});
  EXPECT_EQ(tray.suspects.at(0).name, "switch_tray");
  EXPECT_EQ(check({{links([](int gpu, int) { return gpu == 3 ? "" : "53.125 GB/s"; })}}).verdict,
            Verdict::fail);
}

}  // namespace
}  // namespace racktwin
