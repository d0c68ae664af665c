// A matrix product whose weights are spread over all 72 GPUs of a rack.
//
// y = x W, with W in stripes of rows. Each GPU multiplies its stripe by the matching part of x, which it
// reads from a Grace CPU's memory, and the switch sums the 72 partial results.
#include <algorithm>
#include <cstdio>
#include <racktwin/pooled_memory.hpp>
#include <vector>

int main() {
  using namespace racktwin;
  constexpr int kGpus = 72;
  constexpr std::size_t kStripe = 16;
  constexpr std::size_t kInputs = kGpus * kStripe;
  constexpr std::size_t kOutputs = 256;

  PooledMemory pool("gb200-nvl72", kGpus);
  const Allocation weights = pool.allocate_striped(kInputs * kOutputs);
  const Allocation input = pool.allocate_cpu(0, kInputs);

  // GPU 0 fills both, wherever they lie. With x[i] = 1 and W[i][j] = i + j, y[j] = n j + n (n - 1) / 2.
  std::vector<float> values;
  for (std::size_t i = 0; i < kInputs; ++i) {
    for (std::size_t j = 0; j < kOutputs; ++j) values.push_back(static_cast<float>(i + j));
  }
  pool.write(0, weights.address, values);
  pool.write(0, input.address, std::vector<float>(kInputs, 1));

  std::vector<Allocation> results;
  std::vector<Address> addresses;
  for (int gpu = 0; gpu < kGpus; ++gpu) {
    std::vector<float> x(kStripe);
    pool.read(gpu, input.address + gpu * kStripe, x);
    addresses.push_back(results.emplace_back(pool.allocate_hbm(gpu, kOutputs)).address);
    const auto stripe = pool.local(gpu, weights.address + gpu * kStripe * kOutputs, kStripe * kOutputs);
    const auto y = pool.local(gpu, addresses.back(), kOutputs);
    for (std::size_t i = 0; i < kStripe; ++i) {
      for (std::size_t j = 0; j < kOutputs; ++j) y[j] += x[i] * stripe[i * kOutputs + j];
    }
  }
  pool.all_reduce(addresses, kOutputs, Collective::in_switch);

  constexpr std::size_t kFirst = kInputs * (kInputs - 1) / 2;
  std::vector<float> expected(kOutputs);
  for (std::size_t j = 0; j < kOutputs; ++j) expected[j] = static_cast<float>(kFirst + kInputs * j);
  const bool is_right = std::ranges::equal(pool.local(kGpus - 1, addresses.back(), kOutputs), expected);
  const Traffic traffic = pool.traffic();
  std::printf("The product is %s. NVLink carried %.0f bytes, and NVLink-C2C %.0f.\n",
              is_right ? "right" : "wrong", traffic.nvlink_bytes, traffic.c2c_bytes);
  return is_right ? 0 : 1;
}
