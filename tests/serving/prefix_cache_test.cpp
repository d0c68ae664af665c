#include "racktwin/serving/cache/prefix_cache.hpp"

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

Arrival prompt(std::vector<std::uint64_t> blocks) {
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
  cache.set_host_capacity(10);
  const std::vector<PrefixCache::Key> older = {1, 2, 3};
  const std::vector<PrefixCache::Key> newer = {4};
  for (const auto* keys : {&older, &newer}) {
    for (const auto key : *keys) cache.pin(key, 10);
    cache.unpin(*keys);
  }
  EXPECT_EQ(cache.shrink_idle_to(20), 20);
  EXPECT_EQ(cache.match(older).in_hbm, 1);
  EXPECT_EQ(cache.match(older).anywhere, 2);
  EXPECT_EQ(cache.match(newer).in_hbm, 1);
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
        Case{"mooncake_toolagent_trace_head94", 459, 1779}, Case{"bailian_traceA_sample24", 315, 2211}}) {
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
  testing::shrink_cache(service, aggregated("tp1"), 9000);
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
                      .turns = {5, {400, 400}, kSecond},
                      .concurrency = 16,
                      .requests = 800};
  const auto hit_ratio = [&](const char* router) {
    service.options.router = router;
    const Measurement measured = testing::run(service, aggregated("2xdep4"), load);
    return measured.hit_tokens[0] / measured.input_tokens;
  };
  // Prompts of 4,000 to 6,000 tokens, each of which finds the one before.
  EXPECT_NEAR(hit_ratio("cache-aware"), 19'000.0 / 25'000, 0.05);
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
