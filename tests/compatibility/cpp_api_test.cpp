// Uses every public C++ name as a user's program does, so that taking one away breaks the build. Only add.
#include <gtest/gtest.h>

#include <array>
#include <racktwin/pooled_memory.hpp>
#include <racktwin/quantize.hpp>
#include <racktwin/racktwin.hpp>

namespace {

using racktwin::Status;

TEST(CppApi, AsksACommand) {
  EXPECT_EQ(racktwin::version(), RACKTWIN_VERSION);
  const racktwin::Answer answer =
      racktwin::ask("system", {racktwin::Option{.name = "name", .value = "hgx-h100"}});
  EXPECT_EQ(answer.status, Status::answered);
  EXPECT_NE(answer.json.find(R"("system": "hgx-h100")"), std::string::npos);
  EXPECT_NE(answer.text.find("H100"), std::string::npos);
  EXPECT_TRUE(answer.warnings.empty() && answer.error.empty());
}

TEST(CppApi, GivesTheExitStatuses) {
  static_assert(static_cast<int>(Status::internal_error) == 1 && static_cast<int>(Status::bad_input) == 2 &&
                static_cast<int>(Status::answer_is_no) == 3);
  EXPECT_EQ(racktwin::ask("plna").status, Status::bad_input);
  EXPECT_NE(racktwin::ask("plna").error.find("plan"), std::string::npos);
  std::vector<racktwin::Option> load = {
      {"model", "deepseek-r1"}, {"isl", "128"}, {"osl", "8"}, {"concurrency", "1"}};
  EXPECT_EQ(racktwin::ask("plan", load, [] { return true; }).status, Status::interrupted);
  load.push_back({"workers", "tp1"});
  EXPECT_EQ(racktwin::ask("estimate", load).status, Status::answer_is_no);
}

TEST(CppApi, Quantizes) {
  // E2M1's codes 7, 9, 2 and 0 are 6, -0.5, 1 and 0. E8M0's 127 is 1.
  std::vector<float> values = {6, -0.5, 1.1F, 0};
  const racktwin::Quantization how{.format = "mxfp4", .activations = false, .tensor_amax = std::nullopt};
  const racktwin::Quantized packed = racktwin::quantize(values, 4, how);
  EXPECT_EQ(packed.elements, (std::vector<std::uint8_t>{0x97, 0x02}));
  EXPECT_EQ(packed.scales, std::vector<std::uint8_t>{127});
  EXPECT_TRUE(packed.rows == 1 && packed.columns == 4 && packed.tensor_scale == 1 &&
              packed.how.format == "mxfp4");
  std::vector<float> widened(4);
  racktwin::dequantize(packed, widened);
  racktwin::round_trip(values, 4, how);
  EXPECT_EQ(values, (std::vector<float>{6, -0.5, 1, 0}));
  EXPECT_EQ(widened, values);
  EXPECT_THROW(racktwin::quantize(values, 3, how), std::invalid_argument);
  EXPECT_THROW(racktwin::quantize(values, 4, {"fp5"}), std::invalid_argument);
}

TEST(CppApi, PoolsMemory) {
  using Pair = std::array<float, 2>;
  racktwin::Allocation outlives_the_pool;
  racktwin::PooledMemory pool("gb200-nvl72", 2);
  const std::array held = {pool.allocate_hbm(0, 2), pool.allocate_near(1, 2), pool.allocate_cpu(0, 2)};
  const std::array<racktwin::Address, 2> buffers = {held[0].address, held[1].address};
  outlives_the_pool.owner = pool.allocate_striped(4).owner;

  Pair found{};
  pool.write(0, buffers[1], Pair{1, 2});
  pool.read(0, held[2].address, found);
  const racktwin::Traffic traffic = pool.traffic();
  EXPECT_TRUE(traffic.nvlink_bytes == 8 && traffic.c2c_bytes == 8);
  EXPECT_TRUE(traffic.local_bytes == 0 && traffic.scale_out_bytes == 0);

  pool.multicast(0, buffers, Pair{1, 2});
  pool.all_reduce(buffers, 2, racktwin::Collective::in_switch);
  const std::array<std::size_t, 2> counts = {1, 1};
  pool.reduce_scatter(buffers, counts, racktwin::Collective::ring);
  pool.all_gather(buffers, counts, racktwin::Collective::direct);
  pool.read_sum(0, buffers, found);
  EXPECT_EQ(found, (Pair{8, 16}));
  EXPECT_EQ(pool.local(1, buffers[1], 2)[1], 8);
  EXPECT_THROW(pool.local(0, buffers[1], 2), std::logic_error);
  EXPECT_THROW(pool.allocate_hbm(2, 1), std::out_of_range);
  EXPECT_THROW(pool.allocate_hbm(0, std::size_t{1} << 40), std::runtime_error);
}

}  // namespace
