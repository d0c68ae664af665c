#include "racktwin/serving/cache/prefix_cache.hpp"

#include "racktwin/workload/history.hpp"
#include "racktwin/workload/trace/trace.hpp"
#include "support/service.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::aggregated;
using testing::service_of;

// Gives each request long enough to finish before the next.
class OneAtATime : public ArrivalStream {
 public:
  explicit OneAtATime(std::vector<Arrival> arrivals) : arrivals_(std::move(arrivals)) {}
  std::optional<Arrival> next() override {
    if (given_ == arrivals_.size()) return std::nullopt;
    arrivals_[given_].time = Seconds(1000.0 * static_cast<double>(given_));
    return arrivals_[given_++];
  }

 private:
  std::vector<Arrival> arrivals_;
  std::size_t given_ = 0;
};

Arrival prompt(BlockKeys blocks) {
  return {.input = 4096 * static_cast<int>(blocks.size()),
          .output = 2,
          .blocks = std::move(blocks),
          .block_tokens = 4096};
}

Measurement replay(const Service& service, const char* pool, std::vector<Arrival> arrivals) {
  OneAtATime stream(std::move(arrivals));
  return serve(PricedDeployment(service, aggregated(pool), {1000, 1000}), stream);
}

TEST(PrefixCache, EvictsTheLeastRecentlyUsedTailFirst) {
  PrefixCache cache;
  cache.set_sizes({.token = 1}, std::int64_t{2} * 4096);
  cache.keep(prompt({1, 2, 3}), 0);
  cache.keep(prompt({4}), 0);
  EXPECT_EQ(cache.match(prompt({1, 2, 3})).tokens, 4096);
  EXPECT_EQ(cache.match(prompt({4})).tokens, 4096);
}

Arrival turn(History& history, int input, int output, int reused) {
  Arrival arrival{.input = input, .output = output, .session = 0};
  history.describe(arrival, reused);
  return arrival;
}

double hits_in(const Measurement& measured, Tier tier) {
  return measured.hit_tokens[static_cast<std::size_t>(tier)];
}

TEST(PrefixCache, ATurnFindsItsHistoryWithTheAnswerUpToAnEdit) {
  History history(1);
  const std::vector turns = {turn(history, 1000, 100, 0), turn(history, 1300, 50, 1100),
                             turn(history, 900, 10, 600), turn(history, 2000, 10, 910)};
  const Service service = service_of("llama-3.1-8b");
  // An answer's last token is never fed back, and a prefill worker sees none of it.
  EXPECT_EQ(hits_in(replay(service, "tp1", turns), Tier::local), 1099 + 600 + 909);
  OneAtATime stream(turns);
  EXPECT_EQ(hits_in(serve(PricedDeployment(service, testing::split("tp1", "tp1"), {1000, 100}), stream),
                    Tier::local),
            1000 + 600 + 900);
}

TEST(PrefixCache, WhatAnEditCutOffTakesNoRoom) {
  History history(1);
  PrefixCache cache;
  cache.set_sizes({.token = 1}, 1'000'000);
  cache.keep(turn(history, 9000, 1, 0), 0);
  cache.keep(turn(history, 3000, 1, 1000), 0);
  EXPECT_EQ(cache.idle_bytes(), 3000);
}

TEST(PrefixCache, APoolLosesWhatAStoppedWorkerHeld) {
  PrefixCache pool;
  pool.set_sizes({.token = 1}, 1'000'000);
  pool.keep(prompt({1, 2}), 0, 3);
  pool.keep(prompt({5}), 0, 4);
  pool.forget(0, 4);
  EXPECT_EQ(pool.match(prompt({1, 2})).tokens, 0);
  EXPECT_EQ(pool.match(prompt({5})).tokens, 4096);
}

TEST(PrefixCache, AnAnswerIsFoundBesideBlockIdsAndIsNotCountedAmongThem) {
  const Arrival first{.input = 330, .output = 40, .blocks = {1, 2, 3, 4, 5}, .block_tokens = 64, .reused = 0};
  const Arrival second{
      .input = 530, .output = 9, .blocks = {1, 2, 3, 4, 5, 6, 7, 8}, .block_tokens = 64, .reused = 370};
  Arrival stranger = second;
  stranger.reused.reset();
  const Service service = service_of("llama-3.1-8b");
  const Measurement measured = replay(service, "tp1", {first, second});
  EXPECT_EQ(measured.hit_blocks, 5);
  EXPECT_EQ(hits_in(measured, Tier::local), 369);
  EXPECT_EQ(hits_in(replay(service, "tp1", {first, stranger}), Tier::local), 320);
}

TEST(PrefixCache, RecurrentStateResumesOnlyWhereItWasSaved) {
  // The second prompt parts from the first after one block, and saves the state there for the third.
  const std::vector arrivals = {prompt({1, 2}), prompt({1, 3}), prompt({1, 4}), prompt({1, 2, 5})};
  EXPECT_EQ(replay(service_of("qwen3.5-35b-a3b"), "tp1", arrivals).hit_blocks, 0 + 1 + 2);
  EXPECT_EQ(replay(service_of("qwen3-30b-a3b"), "tp1", arrivals).hit_blocks, 1 + 1 + 2);
}

TEST(PrefixCache, AnEditedTurnResumesFromTheStateOfAnEarlierOne) {
  History history(1);
  const std::vector turns = {turn(history, 5000, 1, 0), turn(history, 6000, 1, 5001),
                             turn(history, 6100, 1, 5900)};
  EXPECT_EQ(hits_in(replay(service_of("qwen3.5-35b-a3b"), "tp1", turns), Tier::local), 5000 + 5000);
}

TEST(PrefixCache, HitsCountUnderTheTierThatServedThem) {
  // Each worker's HBM holds one prompt. The fourth request finds the first's in the other worker's CPU
  // memory.
  const std::vector arrivals = {prompt({1, 2}), prompt({3, 4}), prompt({5, 6}),
                                prompt({1, 2}), prompt({7, 8}), prompt({3, 4})};
  const auto hits = [&](const char* system, const char* tiers) {
    Service service = service_of("llama-3.1-70b", "trtllm", system);
    testing::shrink_cache(service, aggregated("tp8"), 8300);
    service.options.router = "round-robin";
    service.options.tiers = parse_cache_tiers(tiers);
    return replay(service, "2xtp8", arrivals).hit_tokens;
  };
  using Hits = std::array<double, kTiers>;
  EXPECT_EQ(hits("gb200-nvl72", "hbm,cpu"), (Hits{0, 0, 8192, 0, 0}));
  EXPECT_EQ(hits("gb200-nvl72", "hbm,cpu,peer"), (Hits{0, 8192, 8192, 0, 0}));
  EXPECT_EQ(hits("hgx-h100", "hbm,cpu,peer"), (Hits{0, 0, 8192, 0, 0}));
  EXPECT_EQ(hits("hgx-h100", "hbm,cpu,cluster"), (Hits{0, 0, 8192, 8192, 0}));
  EXPECT_EQ(hits("hgx-h100", "hbm,ssd"), (Hits{0, 0, 0, 0, 8192}));
  // Beside one prompt of 1.34 GB, 2.1 GB holds only the head of an older one.
  EXPECT_NEAR(hits("hgx-h100", "hbm,cpu:2.1GB")[2], 2.1e9 / 163'840 - 8192, 1);
}

TEST(PrefixCache, TransfersShareTheirLink) {
  Service service = service_of("llama-3.1-70b");
  testing::shrink_cache(service, aggregated("tp1"), 17'000);
  service.options.tiers.host = true;
  service.platform.system.cpu.single_gpu_bandwidth = 10 * kGigabytePerSecond;
  struct Together : OneAtATime {
    using OneAtATime::OneAtATime;
    std::optional<Arrival> next() override {
      std::optional<Arrival> arrival = OneAtATime::next();
      if (arrival) arrival->time = std::min(arrival->time, Seconds(4000));
      return arrival;
    }
  } stream({prompt({1, 2}), prompt({3, 4}), prompt({5, 6}), prompt({7, 8}), prompt({1, 2}), prompt({3, 4})});
  struct : Observer {
    void completed(const Request& request, Instant /*now*/) override {
      last = request.first_token - request.sent;
    }
    Seconds last;
  } watch;
  serve(PricedDeployment(service, aggregated("tp1"), {1000, 1000}), stream, {}, {&watch});
  EXPECT_GT(watch.last.value(), 2 * 8192 * 163'840.0 / 10e9);
}

TEST(PrefixCache, UnboundedHitsEqualThePublishedCounts) {
  SKIP_WITHOUT_SHARED_DATA();
  struct Case {
    const char* file;
    double hits;
    double blocks;
  };
  Service service = service_of("llama-3.1-8b");
  service.model.max_context = 1'000'000;
  service.platform.system.gpu.hbm = Bytes(1e15);
  for (const Case& each :
       {Case{"mooncake_conversation_trace", 105'710, 288'500},
        Case{"mooncake_synthetic_trace", 77'953, 121'877},
        Case{"mooncake_arxiv_trace_head1000", 7479, 19'686},
        Case{"mooncake_toolagent_trace_head94", 459, 1779}, Case{"bailian_traceA_sample24", 315, 2211},
        // Counted with a trie of each session's ids.
        Case{"coding_agent_sessions", 390'213, 435'982}}) {
    if (testing::kSanitized && each.blocks > 20'000) continue;
    TraceReader reader({.path = testing::shared_path(fmt::format("traces/{}.jsonl", each.file))});
    std::vector<Arrival> arrivals;
    while (auto arrival = reader.next()) arrivals.push_back(*arrival);
    const Measurement measured = replay(service, "tp1", arrivals);
    EXPECT_EQ(measured.hit_blocks, each.hits) << each.file;
    EXPECT_EQ(measured.blocks, each.blocks) << each.file;
  }
}

TEST(PrefixCache, CpuMemoryTakesWhatHbmEvictsAndChargesForTheWayBack) {
  Service service = service_of("llama-3.1-70b");
  testing::shrink_cache(service, aggregated("tp1"), 8400);
  const std::vector arrivals = {prompt({1, 2}), prompt({3, 4}), prompt({1, 2})};
  const Measurement lost = replay(service, "tp1", arrivals);
  EXPECT_EQ(lost.hit_blocks, 0);

  service.options.tiers.host = true;
  const Measurement kept = replay(service, "tp1", arrivals);
  EXPECT_EQ(kept.hit_tokens[static_cast<std::size_t>(Tier::host)], 8192);
  EXPECT_LT(kept.ttft.mean(), lost.ttft.mean());

  // 1.34 GB at 10 GB/s is still quicker than computing it; at 1 GB/s it is not.
  service.platform.system.cpu.single_gpu_bandwidth = 10 * kGigabytePerSecond;
  const Seconds added = 3 * (replay(service, "tp1", arrivals).ttft.mean() - kept.ttft.mean());
  EXPECT_NEAR(added.value(), 8192 * 163'840.0 * (1 / 10e9 - 1 / 225e9), 0.002);
  service.platform.system.cpu.single_gpu_bandwidth = kGigabytePerSecond;
  EXPECT_EQ(replay(service, "tp1", arrivals).hit_blocks, 0);
}

TEST(PrefixCache, PeersLendOnlyInsideTheirDomain) {
  Service service = service_of("llama-3.1-70b");
  service.options.router = "round-robin";
  const std::vector arrivals = {prompt({1, 2}), prompt({1, 3})};
  EXPECT_EQ(replay(service, "2xtp8", arrivals).hit_blocks, 0);
  service.options.tiers.peer = true;
  EXPECT_EQ(replay(service, "2xtp8", arrivals).hit_tokens[static_cast<std::size_t>(Tier::peer)], 4096);
  service.platform = Platform(with_domain(service.platform.system, 8), service.platform.engine);
  EXPECT_EQ(replay(service, "2xtp8", arrivals).hit_blocks, 0);
}

TEST(PrefixCache, ACacheAwareRouterKeepsASessionOnItsLane) {
  Service service = service_of("qwen3-30b-a3b");
  const Workload load{.input = {4000, 4000},
                      .output = {100, 100},
                      .turns = {{5, 5}, {400, 400}, {kSecond}},
                      .concurrency = 16,
                      .requests = 800};
  const auto hit_ratio = [&](const char* router) {
    service.options.router = router;
    const Measurement measured = testing::run(service, aggregated("2xdep4"), load);
    return measured.hit_tokens[0] / measured.input_tokens;
  };
  // Prompts of 4,000 to 6,000 tokens, each of which finds the one before and its answer.
  for (const char* router : {"cache-aware", "session"})
    EXPECT_NEAR(hit_ratio(router), 19'400.0 / 25'000, 0.05) << router;
  EXPECT_LT(hit_ratio("round-robin"), 0.5);
}

TEST(PrefixCache, ASharedPrefixIsHeldOnce) {
  Service service = service_of("llama-3.1-70b");
  testing::shrink_cache(service, aggregated("tp2"), 8192 + 20.5 * 1024);
  Workload load = testing::fixed_load(8192 + 512, 512, 100);
  load.prefix_tokens = 8192;
  const Measurement measured = testing::run(service, aggregated("tp2"), load);
  EXPECT_NEAR(measured.running_time / measured.duration, 20, 0.2);
}

}  // namespace
}  // namespace racktwin
