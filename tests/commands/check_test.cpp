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
      run.rows.push_back(
          {.size = size, .reduction = "sum", .time = time, .algbw_gbs = 400, .busbw_gbs = 788.89});
    }
    return run;
  }

  std::string log_of(const NcclRun& run, double slowing = 1) {
    std::string text = fmt::format("{}\n# Rank 0 Pid 1 on node device 0 [0x1] {}\n", run.program, run.device);
    for (const NcclRow& row : run.rows) {
      text += fmt::format("{:.0f} 1 float {} -1 {:.2f} {:.2f} {:.2f} {}\n", row.size.value(), row.reduction,
                          row.time * slowing / kMicrosecond, row.algbw_gbs / slowing, row.busbw_gbs / slowing,
                          row.wrong);
    }
    return write(text);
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
        std::pair("NVIDIA H100 80GB HBM3", "hgx-h100"), std::pair("NVIDIA GH200 480GB", "")}) {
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
}

}  // namespace
}  // namespace racktwin
