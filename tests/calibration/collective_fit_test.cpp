#include "racktwin/calibration/collective_fit.hpp"

#include <map>

#include "racktwin/diagnostics/nccl_check.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

const std::vector<TransferSample>& samples() {
  static const auto loaded = load_transfer_samples(testing::shared_path("measurements"));
  return loaded;
}

const Fabric& stored_fabric(const TransferSample& sample) {
  static std::map<std::pair<std::string, NetworkChoice>, Fabric> fabrics;
  const std::pair key(sample.system, sample.network);
  if (!fabrics.contains(key)) fabrics.emplace(key, Fabric(system_of(sample)));
  return fabrics.at(key);
}

TEST(FabricCoefficients, MatchTheMeasurements) {
  SKIP_WITHOUT_SHARED_DATA();
  std::vector<TransferCost> predicted;
  for (const TransferSample& sample : samples()) predicted.push_back(predict(stored_fabric(sample), sample));
  const auto errors = errors_by_slice(samples(), predicted);
  EXPECT_EQ(errors.at(kPlainInside).rows + errors.at(kPlainAcross).rows, 401);
  EXPECT_LT(errors.at(kPlainInside).median, 0.06);
  EXPECT_LT(errors.at(kPlainAcross).median, 0.08);
  EXPECT_LT(errors.at(kFusedAllReduce).median, 0.10);
  EXPECT_LT(errors.at(kOneSidedExchange).median, 0.06);
  EXPECT_LT(errors.at(kTwoSidedExchange).median, 0.06);
  for (const auto& [slice, error] : errors) EXPECT_LT(error.median, 0.30) << slice;
}

TEST(FabricCoefficients, NoMeasurementBeatsItsWireBound) {
  SKIP_WITHOUT_SHARED_DATA();
  for (const TransferSample& sample : samples()) {
    if (const auto* question = std::get_if<CollectiveQuestion>(&sample.question)) {
      ASSERT_GE(sample.measured, answer(stored_fabric(sample), *question).wire_bound) << sample.fold;
    }
  }
}

// Samples made by the model itself, of which one fold is twice as slow.
TEST(FabricFit, RecoversKnownCoefficientsAndLeavesEachFoldOut) {
  const System system = load_system("gb200-nvl72");
  FabricCoefficients known = load_fabric_coefficients(system);
  known.link.fused = {
      .one_shot_us = 3, .one_shot_share = 0.8, .two_shot_us = 6, .two_shot_share = 0.9, .doubling_us = 0.5};
  const Fabric fabric(system, {}, known);
  std::vector<TransferSample> made;
  for (const int ranks : {2, 4, 8, 16}) {
    for (Bytes size = kKibibyte; size < 8 * kMebibyte; size *= 2) {
      const CollectiveQuestion question{.size = size, .group = {ranks, ranks}, .caller = Caller::engine};
      made.push_back({system.name, question, answer(fabric, question).time, "made", std::to_string(ranks)});
    }
  }
  const testing::ScratchFolder folder;
  folder.write("bandwidth.csv",
               "system,path,gbs,latency_ns\ngb200-nvl72,nvlink/device_to_device_memcpy_read_ce,450,2000\n");
  const FabricFit fit = fit_fabric(made, folder.path());
  EXPECT_NEAR(fit.files.links.at("nvlink5").fused.two_shot_share, 0.9, 0.02);
  EXPECT_NEAR(fit.files.links.at("nvlink5").copy.share, 0.5, 1e-9);

  for (TransferSample& sample : made) sample.measured *= sample.fold == "4" ? 2 : 1;
  const FabricFit misled = fit_fabric(made, folder.path());
  for (std::size_t row = 0; row < made.size(); ++row) {
    if (made[row].fold == "4") {
      EXPECT_EQ(misled.left_out[row].time, fit.left_out[row].time);
    }
  }
}

TEST(FabricFit, PredictsASiteThatItNeverSawAndHoldsItInItsIntervals) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "it fits some fifty times";
  std::vector<TransferSample> plain = samples();
  std::erase_if(plain, [](const TransferSample& sample) {
    const auto* question = std::get_if<CollectiveQuestion>(&sample.question);
    return question == nullptr || question->caller != Caller::nccl;
  });
  const FabricFit fit = fit_fabric(plain, testing::shared_path("measurements"));
  EXPECT_LT(errors_by_slice(plain, fit.left_out).at(kPlainAcross).median, 0.30);
  ASSERT_EQ(fit.held_by_site.size(), 5U);
  double held = 0;
  for (const auto& [site, share_and_rows] : fit.held_by_site)
    held += share_and_rows.first * share_and_rows.second;
  EXPECT_NEAR(held / 196, 0.8, 0.05);
  EXPECT_NEAR(load_collective_spreads().across / fit.files.spreads.across, 1, 0.1)
      << "refit data/collectives";

  // Nothing of a site, inside a domain or across, reaches the fit that predicts it.
  for (TransferSample& sample : plain) sample.measured *= sample.site == "oci" ? 2 : 1;
  const FabricFit misled = fit_fabric(plain, testing::shared_path("measurements"));
  for (std::size_t row = 0; row < plain.size(); ++row) {
    if (plain[row].site == "oci" && plain[row].slice == kPlainAcross) {
      EXPECT_EQ(misled.left_out[row].time, fit.left_out[row].time);
    }
  }
}

TEST(Check, PassesEveryPublishedSweepInsideADomainAndFailsItDoubled) {
  SKIP_WITHOUT_SHARED_DATA();
  std::map<std::string, std::pair<CheckOptions, NcclRun>> sweeps;
  for (const TransferSample& sample : samples()) {
    if (sample.slice != kPlainInside) continue;
    const auto& question = std::get<CollectiveQuestion>(sample.question);
    auto& [options, run] = sweeps[sample.fold];
    if (!options.system)
      options = {.system = load_system(sample.system), .op = question.op, .ranks = question.group.ranks};
    run.rows.push_back({.size = question.size, .time = sample.measured});
  }
  ASSERT_GT(sweeps.size(), 30U);
  for (auto& [name, sweep] : sweeps) {
    auto& [options, run] = sweep;
    EXPECT_EQ(check_runs({{{run}}}, {}, options)[0].verdict, Verdict::pass) << name;
    for (NcclRow& row : run.rows) row.time *= 2;
    EXPECT_EQ(check_runs({{{run}}}, {}, options)[0].verdict, Verdict::fail) << name;
  }
}

}  // namespace
}  // namespace racktwin
