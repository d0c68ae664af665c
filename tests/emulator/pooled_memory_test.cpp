#include "racktwin/emulator/pooled_memory.hpp"

#include <numeric>

#include "racktwin/core/error.hpp"
#include "racktwin/core/random.hpp"
#include "support/support.hpp"

namespace racktwin::emulator {
namespace {

// 1,000 floats fill a GPU, and 2,000 a CPU.
System small_rack() {
  System system = load_system("gb200-nvl72");
  system.gpu.hbm = Bytes(4000);
  system.cpu.memory = Bytes(8000);
  return system;
}

TEST(PooledMemory, EnforcesCapacityAndNamesTheShortfall) {
  PooledMemory pool(small_rack(), 72);
  EXPECT_EQ(pool.cpus(), 36);
  {
    const Allocation held = pool.allocate(Place::hbm(5), 1500, Format::bf16);
    try {
      pool.allocate(Place::hbm(5), 300);
      ADD_FAILURE() << "it fitted";
    } catch (const Infeasible& error) {
      EXPECT_TRUE(testing::contains(error.what(), "GPU 5"));
      EXPECT_TRUE(testing::contains(error.what(), "200 B short"));
    }
  }
  EXPECT_EQ(pool.allocate(Place::hbm(5), 1000).size(), 1000);
  EXPECT_EQ(pool.allocate_striped(72'000).size(), 72'000);
  EXPECT_THROW(pool.allocate_striped(72'001), Infeasible);
  EXPECT_EQ(pool.allocate_near(0, 144'000).size(), 144'000);
  EXPECT_THROW(pool.allocate_near(0, 144'001), Infeasible);
  EXPECT_EQ(pool.used(Place::hbm(5)), Bytes());
  EXPECT_THROW(pool.allocate(Place::cpu(36), 1), std::out_of_range);
}

TEST(PooledMemory, OneRangeSpillsToPeersAndThenToCpus) {
  PooledMemory pool(small_rack(), 4);
  const Allocation range = pool.allocate_near(2, 6500);
  const auto place_at = [&](int offset) { return pool.place_of(range.address() + offset); };
  EXPECT_EQ(place_at(999), Place::hbm(2));
  EXPECT_EQ(place_at(1000), Place::hbm(0));
  EXPECT_EQ(place_at(4000), Place::cpu(1));
  EXPECT_EQ(place_at(6499), Place::cpu(0));

  std::vector<float> written(6500);
  std::iota(written.begin(), written.end(), 0.0F);
  pool.write(2, range.address(), written);
  EXPECT_EQ(pool.traffic().local.value(), 4 * 1000);
  EXPECT_EQ(pool.traffic().nvlink.value(), 4 * (3000 + 500));
  EXPECT_EQ(pool.traffic().c2c.value(), 4 * 2500);
  std::vector<float> read(6500);
  pool.read(1, range.address(), read);
  EXPECT_EQ(read, written);
}

TEST(PooledMemory, CountsOtherDomainsAsScaleOutAndAtTheFormatsSize) {
  PooledMemory pool(small_rack(), 144);
  const Allocation far = pool.allocate(Place::hbm(72), 32, Format::nvfp4);
  pool.write(71, far.address(), std::vector<float>(32));
  EXPECT_EQ(pool.traffic().scale_out.value(), 18);
  EXPECT_EQ(pool.traffic().nvlink.value(), 0);
}

TEST(PooledMemory, KeepsAGpuToItsOwnMemoryAndCatchesBadAddresses) {
  PooledMemory pool(small_rack(), 2);
  Allocation first = pool.allocate(Place::hbm(0), 8);
  const Allocation second = pool.allocate(Place::hbm(0), 8);
  const Address address = first.address();
  EXPECT_EQ(pool.local(0, address, 8).size(), 8);
  EXPECT_THROW(pool.local(1, address, 8), std::logic_error);
  std::vector<float> values(9);
  EXPECT_THROW(pool.read(0, address, values), std::out_of_range);
  first = {};
  EXPECT_THROW(pool.place_of(address), std::out_of_range);
  EXPECT_EQ(pool.used(Place::hbm(0)).value(), 32);
}

TEST(PooledMemory, ATerabyteTakesHostMemoryOnlyWhereItIsTouched) {
  PooledMemory pool(load_system("gb200-nvl72"), 72);
  constexpr std::size_t kCount = std::size_t{1} << 38;
  const Allocation all = pool.allocate_striped(kCount);
  const std::vector<float> written = {1, 2};
  pool.write(0, all.address() + kCount - 2, written);
  EXPECT_TRUE(std::ranges::equal(pool.local(71, all.address() + kCount - 2, 2), written));
}

// Whole numbers, so that any order of summing gives the same.
struct Members {
  PooledMemory pool;
  std::vector<Allocation> held;
  std::vector<Address> buffers;
  std::vector<std::size_t> counts;
  std::vector<float> sums;
  std::vector<float> parts;

  Members(const System& system, int gpus, Random& random) : pool(system, gpus) {
    for (int gpu = 0; gpu < gpus; ++gpu) counts.push_back(random.between(gpu == 0 ? 1 : 0, 5));
    sums.resize(std::reduce(counts.begin(), counts.end()));
    for (int gpu = 0; gpu < gpus; ++gpu) {
      buffers.push_back(held.emplace_back(pool.allocate(Place::hbm(gpu), sums.size())).address());
      for (std::size_t at = 0; at < sums.size(); ++at)
        sums[at] += of(gpu)[at] = static_cast<float>(random.between(0, 99));
      const auto own = of(gpu).subspan(parts.size(), counts[gpu]);
      parts.insert(parts.end(), own.begin(), own.end());
    }
  }
  std::span<float> of(int gpu) const { return pool.local(gpu, buffers[gpu], sums.size()); }
};

TEST(Collectives, GiveTheRightValuesWithTheBytesOfTheClosedForms) {
  const System system = small_rack();
  Random random(0, "collectives");
  for (const Algorithm algorithm : {Algorithm::direct, Algorithm::ring, Algorithm::in_switch}) {
    for (const Collective op : {Collective::all_reduce, Collective::all_gather, Collective::reduce_scatter}) {
      for (const int gpus : {1, 2, 7, testing::kSanitized ? 9 : 72}) {
        Members group(system, gpus, random);
        if (op == Collective::all_reduce) all_reduce(group.pool, group.buffers, group.sums.size(), algorithm);
        if (op == Collective::all_gather) all_gather(group.pool, group.buffers, group.counts, algorithm);
        if (op == Collective::reduce_scatter)
          reduce_scatter(group.pool, group.buffers, group.counts, algorithm);
        const std::span<const float> expected = op == Collective::all_gather ? group.parts : group.sums;
        std::size_t offset = 0;
        for (int gpu = 0; gpu < gpus; ++gpu) {
          const std::size_t count = op == Collective::reduce_scatter ? group.counts[gpu] : expected.size();
          EXPECT_TRUE(
              std::ranges::equal(group.of(gpu).subspan(offset, count), expected.subspan(offset, count)));
          if (op == Collective::reduce_scatter) offset += count;
        }
        const Bytes size(4.0 * static_cast<double>(expected.size()));
        EXPECT_EQ(group.pool.traffic().nvlink, bytes_sent(op, algorithm, size, gpus));
      }
    }
  }
}

TEST(Collectives, AGroupWiderThanADomainTakesTheRing) {
  Random random(0, "collectives");
  Members group(load_system("hgx-h100"), 16, random);
  all_reduce(group.pool, group.buffers, group.sums.size(), Algorithm::in_switch);
  EXPECT_TRUE(std::ranges::equal(group.of(15), group.sums));
  EXPECT_EQ(group.pool.traffic().fabric().value(), 2 * 15 * 4 * group.sums.size());
  EXPECT_GT(group.pool.traffic().scale_out, Bytes());
}

}  // namespace
}  // namespace racktwin::emulator
