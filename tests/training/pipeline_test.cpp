#include "racktwin/training/pipeline.hpp"

#include "support/support.hpp"

namespace racktwin::training {
namespace {

Seconds end_of(const std::vector<ScheduledPass>& passes) {
  return std::ranges::max(passes, {}, &ScheduledPass::end).end;
}

// Narayanan et al., 2021: the bubble is (pp - 1) / (vp m) of the ideal time.
TEST(Pipeline, PlayedSchedulesMatchTheClosedForms) {
  for (const int pp : {1, 2, 4, 7}) {
    for (const int vp : {1, 2, 5}) {
      for (const int micro_batches : {pp, 3 * pp}) {
        if (pp == 1 && vp > 1) continue;
        const std::vector<ChunkTime> chunks(static_cast<std::size_t>(pp) * vp,
                                            {kSecond / vp, 2 * kSecond / vp});
        const double ideal = 3.0 * micro_batches;
        const double idle = ideal * (pp - 1) / (vp * micro_batches);
        EXPECT_NEAR(end_of(play_schedule(chunks, pp, micro_batches)).value(), ideal + idle, 1e-9);
        EXPECT_NEAR(bubble(3 * kSecond, 3 * pp * kSecond, vp).value(), idle, 1e-9);
      }
    }
  }
}

TEST(Pipeline, AHeavyLastStageSetsThePace) {
  std::vector<ChunkTime> chunks(4, {kSecond, 2 * kSecond});
  chunks.back() = {2 * kSecond, 4 * kSecond};
  EXPECT_NEAR(end_of(play_schedule(chunks, 4, 10)).value(),
              10 * 6 + bubble(6 * kSecond, 15 * kSecond, 1).value(), 1e-9);
}

TEST(Pipeline, TheFirstStageHoldsWhatItsWarmUpSays) {
  for (const int vp : {1, 3}) {
    const std::vector<ChunkTime> chunks(std::size_t{4} * vp, {kSecond, 2 * kSecond});
    int held = 0;
    int most = 0;
    for (const ScheduledPass& pass : play_schedule(chunks, 4, 12)) {
      if (pass.chunk % 4 == 0) held += pass.is_backward ? -1 : 1;
      most = std::max(most, held);
    }
    // Korthikanti et al., 2022: pp micro-batches, times 1 + (pp - 1) / (pp vp) when interleaved.
    EXPECT_EQ(most, vp == 1 ? 4 : 4 * vp + 3);
  }
}

TEST(Pipeline, ChunksCoverEveryUnitOnce) {
  for (int chunks = 1; chunks <= 63; ++chunks) {
    int next = 0;
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const Range units = chunk_units(63, chunks, chunk);
      EXPECT_EQ(units.begin, next);
      EXPECT_GT(units.size(), 0);
      next = units.end;
    }
    EXPECT_EQ(next, 63);
  }
  // 126 layers in 128 chunks: the embedding and the head each fill one.
  EXPECT_EQ(chunk_units(128, 128, 0), (Range{0, 1}));
}

}  // namespace
}  // namespace racktwin::training
