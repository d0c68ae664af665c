#include "racktwin/calibration/kernel_fitter.hpp"

#include <algorithm>

#include "racktwin/calibration/kernel_routing.hpp"
#include "racktwin/core/random.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

std::vector<MeasuredGpu> only_gb200() {
  return {{"gb200-nvl72", load_system("gb200-nvl72").gpu, {}}};
}

void expect_held_out_error_below(const std::string& table, double ceiling) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "the tables take too long to read under the sanitizers";
  std::vector<MeasuredGpu> gpus = only_gb200();
  read_kernel_table(testing::shared_path("measurements/kernels"), table, gpus);
  const KernelScore score = score_kernels(gpus.front());
  EXPECT_GT(score.all.rows, gpus.front().rows.size() / 6);
  EXPECT_LE(score.all.median, ceiling);
  EXPECT_NEAR(score.typical.bias, 0, 0.03);
}

TEST(KernelAccuracy, Gemm) {
  expect_held_out_error_below("gemm", 0.08);
}

TEST(KernelAccuracy, DecodeAttention) {
  expect_held_out_error_below("attention_decode", 0.10);
}

TEST(KernelAccuracy, LatentDecode) {
  expect_held_out_error_below("latent_decode", 0.10);
}

TEST(KernelAccuracy, Experts) {
  expect_held_out_error_below("experts", 0.15);
}

TEST(KernelAccuracy, BlockSparseAttention) {
  expect_held_out_error_below("block_sparse_decode", 0.15);
  expect_held_out_error_below("block_sparse_prefill", 0.15);
}

TEST(KernelAccuracy, KimiDelta) {
  expect_held_out_error_below("kimi_delta", 0.15);
}

TEST(KernelAccuracy, HyperConnections) {
  expect_held_out_error_below("streams", 0.15);
}

TEST(KernelAccuracy, EncoderAttention) {
  expect_held_out_error_below("encoder_attention", 0.15);
}

TEST(KernelFitter, RecoversCoefficientsAndIgnoresRowsHeldOutOrNotServed) {
  MeasuredGpu measured = only_gb200().front();
  GemmFit truth;
  truth.floor_us = 9;
  truth.peak_share = 0.45;
  const KernelKey key{"vllm", "gemm", "fp8"};
  Random random(1, "shapes");
  const auto size = [&] { return 1 << random.between(0, 15); };
  for (int row = 0; row < 400; ++row) {
    const GemmShape shape{1.0 * size(), size(), size(), {Format::fp8}};
    const double spoilt = row % 4 == 0 ? 1 : 3;
    measured.rows.push_back({key, Phase::decode, shape, spoilt * gemm_cost(measured.gpu, truth, shape).time,
                             row % 4 != 1, row % 4 > 1});
  }
  KernelFits fits;
  fit_kernels(measured, fits);
  EXPECT_NEAR(std::get<GemmFit>(fits.at(key)).floor_us, 9, 0.05);
  EXPECT_NEAR(std::get<GemmFit>(fits.at(key)).peak_share, 0.45, 0.01);
}

TEST(KernelRows, ABadCellIsRefusedByLine) {
  const testing::ScratchFolder folder;
  std::vector<MeasuredGpu> gpus = only_gb200();
  const auto read = [&](const std::string& row) {
    folder.write("gemm.csv.gz", "system,engine,gemm_dtype,m,n,k,time_us\ngb200-nvl72,vllm," + row);
    read_kernel_table(folder.path(), "gemm", gpus);
  };
  EXPECT_TRUE(testing::refuses([&] { read("fp8,1,64,64,0\n"); }, "gemm.csv.gz:2"));
  EXPECT_TRUE(testing::refuses([&] { read("fp8,-1,64,64,3\n"); }, "gemm.csv.gz:2"));
  EXPECT_TRUE(testing::refuses([&] { read("fp7,1,64,64,3\n"); }, "gemm.csv.gz:2"));
}

TEST(BenchmarkRouting, DealsOutEveryChoice) {
  BenchmarkRouting routing;
  for (const int tokens : {1, 3, 48, 4096}) {
    EXPECT_DOUBLE_EQ(routing.power_law({256, 8, 1}, tokens, 1.2).assignments, 8 * tokens);
    EXPECT_GT(routing.power_law({256, 8, 8}, tokens, 1.2).assignments, tokens);
    EXPECT_EQ(BenchmarkRouting::balanced({256, 8, 8}, tokens).active, std::min(tokens, 32));
  }
}

}  // namespace
}  // namespace racktwin
