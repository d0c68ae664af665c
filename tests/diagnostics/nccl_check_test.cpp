#include "racktwin/diagnostics/nccl_check.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

// An all-reduce from 1 to 32 GiB, as nccl-tests prints it. The rates are about those published.
struct Sweep {
  int gpus = 72;
  int per_host = 4;
  std::string device = "NVIDIA GB200";
  double busbw_gbs = 880;
  int last_gib = 32;
  std::function<double(int gib, bool in_place)> slowing = [](int, bool) { return 1; };

  std::string text() const {
    std::string log = fmt::format(
        "# Collective test starting: all_reduce_perf\n"
        "# nThread 1 nGpus 1 minBytes 1073741824 maxBytes {} step: 2(factor) warmup iters: 1\n",
        std::int64_t{last_gib} << 30);
    for (int rank = 0; rank < gpus; ++rank)
      log += fmt::format("#  Rank {} Group  0 Pid 1 on tray{} device 0 [0x01] {}\n", rank, rank / per_host,
                         device);
    const double factor = 2.0 * (gpus - 1) / gpus;
    for (int gib = 1; gib <= last_gib; gib *= 2) {
      const std::int64_t size = std::int64_t{gib} << 30;
      log += fmt::format("{} {} float sum -1", size, size / 4);
      for (const bool in_place : {false, true}) {
        const double time =
            (500 + static_cast<double>(size) * factor / busbw_gbs / 1e3) * slowing(gib, in_place);
        const double algbw = static_cast<double>(size) / time / 1e3;
        log += fmt::format(" {:.1f} {:.2f} {:.2f} 0", time, algbw, algbw * factor);
      }
      log += "\n";
    }
    return log + "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 800\n";
  }
};

std::vector<Checked> check_texts(const std::vector<std::string>& texts, const std::string& baseline = "",
                                 std::optional<int> gpus = {}) {
  static const System usual = load_system("gb200-nvl72");
  const testing::ScratchFolder folder;
  const auto parsed = [&](const std::string& text) { return read_nccl_log(folder.write("rack.log", text)); };
  std::vector<NcclLog> logs(texts.size());
  std::ranges::transform(texts, logs.begin(), parsed);
  return check_runs(logs, baseline.empty() ? std::vector<NcclRun>() : parsed(baseline).runs,
                    {.default_system = usual, .ranks = gpus});
}

::testing::AssertionResult is(const Checked& checked, Verdict verdict, std::string_view reason = "") {
  if (checked.verdict != verdict)
    return ::testing::AssertionFailure() << "another verdict: " << checked.reason;
  return testing::contains(checked.reason, reason);
}

Checked alone(const std::string& text) {
  return check_texts({text}).at(0);
}

std::string without_line(std::string text, const std::string& opening) {
  const std::size_t first = text.find("\n" + opening);
  return text.erase(first, text.find('\n', first + 1) - first);
}

TEST(NcclCheck, NoLogThatEndsBeforeItsFooterPassesOrFails) {
  const std::string whole = Sweep().text();
  EXPECT_TRUE(is(alone(whole), Verdict::pass));
  for (std::size_t end = 50; end < whole.find("# Out"); end += end < whole.find("\n1073") ? 211 : 5)
    EXPECT_TRUE(is(alone(whole.substr(0, end)), Verdict::inconclusive)) << whole.substr(end, 40);
}

TEST(NcclCheck, EveryLargeSizeThatIsPromisedMustBeThere) {
  const std::string whole = Sweep().text();
  EXPECT_TRUE(is(alone(without_line(whole, "4294967296")), Verdict::inconclusive, "a row of 4 GiB"));
  std::string shorter = without_line(whole, "34359738368");
  EXPECT_TRUE(is(alone(shorter), Verdict::inconclusive, "a row of 32 GiB"));
  shorter.insert(shorter.find("\n1073"), "\n# Reducing maxBytes to 26000000000 due to memory limitation");
  EXPECT_TRUE(is(alone(shorter), Verdict::pass));
  std::string rounded = whole;
  rounded.replace(rounded.find("\n1073741824"), 11, "\n1073741184");
  EXPECT_TRUE(is(alone(rounded), Verdict::pass));
}

TEST(NcclCheck, QuotesWhateverSaysThatTheRunDied) {
  const std::string whole = Sweep().text();
  for (const std::string line :
       {"srun: error: tray3: tasks 12-15: Exited with exit code 3", "srun: error: Node failure on tray3",
        "slurmstepd: error: *** STEP 7.0 ON tray0 CANCELLED AT 2026-01-05T10:11:12 DUE TO TIME LIMIT ***",
        "mpirun noticed that process rank 3 with PID 0 on node tray0 exited on signal 9 (Killed).",
        "prterun detected that one or more processes exited with non-zero status,",
        "ORTE has lost communication with a remote daemon.",
        "= BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES", "tray3: rank 12 died from signal 6",
        "tray3: Test CUDA failure common.cu:102 'uncorrectable NVLink error'", "Killed",
        "command terminated with exit code 137"}) {
    // Before any row, in the middle of one, and after the footer.
    for (const std::size_t end : {whole.find("\n1073") + 1, whole.rfind("sum -1") + 6, whole.size()}) {
      const std::string gap = line == "Killed" ? "\n" : "";
      EXPECT_TRUE(
          is(alone(fmt::format("{}{}{}\nsrun: Terminating StepId=7.0\n", whole.substr(0, end), gap, line)),
             Verdict::fail, line));
    }
  }
  EXPECT_TRUE(is(alone("Primary job  terminated normally, but 1 process returned\nBus error\n"),
                 Verdict::fail, "Bus error"));
}

TEST(NcclCheck, HarmlessComplaintsLeaveAPass) {
  for (const std::string line :
       {"slurmstepd: error: couldn't chdir to `/home/a': going to /tmp instead\n",
        "srun: job 7 queued and waiting for resources\n",
        "tray0:1:2 [0] misc/ibvwrap.cc:113 NCCL WARN Call to ibv_open_device failed\n",
        "Warning: Permanently added 'tray1' (ED25519) to the list of known hosts.\n",
        "launcher exited with code 0\n"})
    EXPECT_TRUE(is(alone(fmt::format("{0}{1}{0}", line, Sweep().text())), Verdict::pass)) << line;
}

TEST(NcclCheck, ARunThatDiedLeavesTheNextAlone) {
  const std::string whole = Sweep().text();
  const auto runs = check_texts({whole.substr(0, whole.find("\n8589")) + "\nBus error\n" + whole});
  EXPECT_TRUE(is(runs.at(0), Verdict::fail));
  EXPECT_TRUE(is(runs.at(1), Verdict::pass));
}

TEST(NcclCheck, AnySlowPartFailsAgainstAnyStandard) {
  using Slowing = decltype(Sweep::slowing);
  for (const auto& [slowing, reason] : std::vector<std::pair<Slowing, std::string>>{
           {[](int gib, bool) { return gib >= 16 ? 3 : 1; }, "from 16 GiB"},
           {[](int gib, bool) { return gib == 32 ? 2 : 1; }, "from 32 GiB"},
           {[](int gib, bool in_place) { return gib == 4 && in_place ? 3 : 1; }, "row of 4 GiB"},
           {[](int, bool in_place) { return in_place ? 2 : 1; }, "in-place column"},
           {[](int, bool in_place) { return in_place ? 1 : 2; }, "out-of-place column"}}) {
    const std::string slow = Sweep{.slowing = slowing}.text();
    EXPECT_TRUE(is(alone(slow), Verdict::fail, reason));
    EXPECT_TRUE(alone(slow).suspects.empty()) << "no lost link slows only a part";
    EXPECT_TRUE(is(check_texts({slow, slow})[0], Verdict::fail, reason));
    EXPECT_TRUE(is(check_texts({slow}, Sweep().text())[0], Verdict::fail, reason));
    EXPECT_TRUE(is(check_texts({slow}, Sweep{.last_gib = 2}.text())[0], Verdict::fail, reason));
    EXPECT_TRUE(is(alone(Sweep{.device = "NVIDIA A100", .slowing = slowing}.text()), Verdict::fail, reason));
  }
}

TEST(NcclCheck, OneTimingMayStrayAsInPublishedLogs) {
  const Sweep blip{.slowing = [](int gib, bool in_place) { return gib == 32 && in_place ? 1.11 : 1; }};
  EXPECT_TRUE(is(check_texts({blip.text(), Sweep().text()})[0], Verdict::pass));
}

TEST(NcclCheck, PeersFindSlowRacksEvenWhereMostAreSlow) {
  std::vector<std::string> logs(6, Sweep{.slowing = [](int, bool) { return 1.07; }}.text());
  logs.insert(logs.end(), 3, Sweep().text());
  const auto verdicts = check_texts(logs);
  EXPECT_TRUE(is(verdicts.front(), Verdict::fail, "93.5% of the speed of its peers"));
  EXPECT_TRUE(is(verdicts.back(), Verdict::pass));
}

TEST(NcclCheck, LogsThatOnlyAgreeDoNotPass) {
  const std::string unknown = Sweep{.device = "NVIDIA A100"}.text();
  EXPECT_TRUE(is(check_texts({unknown, unknown})[0], Verdict::inconclusive));
  EXPECT_TRUE(is(check_texts({unknown}, unknown)[0], Verdict::pass));
}

// 480 GB/s is what eight H100s publish, and a little over half of what eight GB200s do.
TEST(NcclCheck, ALogThatNamesNoGpuDoesNotFailWhereAnotherSystemExplainsIt) {
  const auto unnamed = [](int gpus, double busbw_gbs, int per_host = 0) {
    std::string log;
    for (int rank = 0; rank < gpus && per_host > 0; ++rank)
      log += fmt::format("node{}:60:109 [0] NCCL INFO comm 0x0 rank {} nranks {} cudaDev 0 - Init COMPLETE\n",
                         rank / per_host, rank, gpus);
    const std::string whole = Sweep{.gpus = gpus, .busbw_gbs = busbw_gbs}.text();
    return log + whole.substr(whole.find("\n1073"));
  };
  EXPECT_TRUE(is(alone(unnamed(8, 900)), Verdict::pass));
  EXPECT_TRUE(
      is(alone(unnamed(8, 490)), Verdict::inconclusive, "healthy for hgx-h100 or hgx-h200; give --system"));
  EXPECT_TRUE(is(alone(unnamed(8, 490, 8)), Verdict::inconclusive, "give --system"));
  EXPECT_TRUE(is(alone(unnamed(2, 48, 1)), Verdict::inconclusive, "give --system"));
  EXPECT_TRUE(is(alone(unnamed(8, 490, 4)), Verdict::fail)) << "two trays";
  EXPECT_TRUE(is(alone(unnamed(72, 400)), Verdict::fail)) << "a rack";
  EXPECT_TRUE(is(alone(unnamed(8, 100)), Verdict::fail)) << "slow for any";
  EXPECT_TRUE(is(check_texts({unnamed(8, 490), unnamed(8, 900)})[0], Verdict::fail, "its peers"));
  const Checked again = check_texts({unnamed(8, 490)}, unnamed(8, 490))[0];
  EXPECT_TRUE(is(again, Verdict::pass));
  for (const std::string& note : again.notes) EXPECT_FALSE(testing::contains(note, "itself slow"));
}

TEST(NcclCheck, MissingGpusAreFoundByWhateverSaysHowManyThereShouldBe) {
  const auto on = [](int gpus) { return Sweep{.gpus = gpus, .busbw_gbs = gpus > 16 ? 880.0 : 920.0}.text(); };
  for (const int gpus : {71, 68, 64, 40}) {
    const std::string counts = fmt::format("{} against 72", gpus);
    EXPECT_TRUE(is(check_texts({on(gpus), on(72), on(72)})[0], Verdict::fail, counts));
    EXPECT_TRUE(is(check_texts({on(gpus), on(gpus), on(72), on(72)})[0], Verdict::inconclusive, counts));
    EXPECT_TRUE(is(check_texts({on(gpus)}, on(72))[0], Verdict::fail, counts));
    EXPECT_TRUE(is(check_texts({on(gpus)}, "", 72)[0], Verdict::fail, counts));
    EXPECT_TRUE(is(check_texts({on(gpus)}, "", gpus)[0], Verdict::pass));
  }
  EXPECT_TRUE(is(check_texts({on(32), on(72), on(72), on(72)})[0], Verdict::inconclusive, "32 against 72"));
  EXPECT_TRUE(is(alone(on(68)), Verdict::inconclusive, "68 against 72"));
  EXPECT_TRUE(is(alone(on(31)), Verdict::inconclusive, "'tray7' has 3"));
  for (const Checked& step : check_texts({on(16), on(32), on(64)})) EXPECT_TRUE(is(step, Verdict::pass));
  for (const Checked& step : check_texts({on(64) + on(72)})) EXPECT_TRUE(is(step, Verdict::pass));
}

TEST(NcclCheck, TheHostsTellHowManyDomainsThereAre) {
  const auto span = [](int gpus, int per_host, const std::string& device) {
    return alone(Sweep{.gpus = gpus, .per_host = per_host, .device = device}.text()).group;
  };
  EXPECT_EQ(span(2, 1, "NVIDIA H200"), (GroupSpan{2, 1}));
  EXPECT_EQ(span(16, 4, "NVIDIA B200"), (GroupSpan{16, 4}));
  EXPECT_EQ(span(8, 8, "NVIDIA B200"), (GroupSpan{8, 8}));
  EXPECT_EQ(span(18, 1, "NVIDIA GB200"), (GroupSpan{18, 18}));
  EXPECT_EQ(span(36, 1, "NVIDIA GB200"), (GroupSpan{36, 18}));
}

TEST(NcclCheck, AListingOfLinksThatLacksGpusDoesNotPass) {
  const CheckOptions options{.default_system = load_system("gb200-nvl72")};
  const GpuLinks sound{"GPU 0", "NVIDIA GB200", std::vector<std::optional<double>>(18, 53.125)};
  for (const auto& [gpus, verdict] :
       {std::pair(72, Verdict::pass), std::pair(4, Verdict::pass), std::pair(68, Verdict::inconclusive),
        std::pair(3, Verdict::inconclusive)})
    EXPECT_TRUE(is(check_links("links", std::vector(gpus, sound), options), verdict)) << gpus;
}

}  // namespace
}  // namespace racktwin
