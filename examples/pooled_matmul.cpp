// A matrix product whose weights are spread over all 72 GPUs of a rack.
//
// y = x W, with W in stripes of rows. Each GPU multiplies its stripe by the matching part of x, which it
// reads from a Grace CPU's memory, and the switch sums the 72 partial results.
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/emulator/matmul.hpp"
#include "racktwin/emulator/pooled_memory.hpp"

int main() {
  using namespace racktwin;
  using namespace racktwin::emulator;
  constexpr int kGpus = 72;
  constexpr std::size_t kStripe = 16;
  constexpr std::size_t kInputs = kGpus * kStripe;
  constexpr std::size_t kOutputs = 256;

  PooledMemory pool(load_system("gb200-nvl72"), kGpus);
  const Allocation weights = pool.allocate_striped(kInputs * kOutputs);
  const Allocation input = pool.allocate(Place::cpu(0), kInputs);

  // GPU 0 fills both, wherever they lie. With x[i] = 1 and W[i][j] = i + j, y[j] = n j + n (n - 1) / 2.
  std::vector<float> values;
  for (std::size_t i = 0; i < kInputs; ++i) {
    for (std::size_t j = 0; j < kOutputs; ++j) values.push_back(static_cast<float>(i + j));
  }
  pool.write(0, weights.address(), values);
  pool.write(0, input.address(), std::vector<float>(kInputs, 1));

  std::vector<Allocation> results;
  std::vector<Address> addresses;
  for (int gpu = 0; gpu < kGpus; ++gpu) {
    std::vector<float> x(kStripe);
    pool.read(gpu, input.address() + gpu * kStripe, x);
    addresses.push_back(results.emplace_back(pool.allocate(Place::hbm(gpu), kOutputs)).address());
    const auto stripe = pool.local(gpu, weights.address() + gpu * kStripe * kOutputs, kStripe * kOutputs);
    const auto y = pool.local(gpu, addresses.back(), kOutputs);
    matmul({x.data(), 1, kStripe}, {stripe.data(), kStripe, kOutputs}, {y.data(), 1, kOutputs});
  }
  all_reduce(pool, addresses, kOutputs, Algorithm::in_switch);

  constexpr std::size_t kFirst = kInputs * (kInputs - 1) / 2;
  std::vector<float> expected(kOutputs);
  for (std::size_t j = 0; j < kOutputs; ++j) expected[j] = static_cast<float>(kFirst + kInputs * j);
  const bool is_right = std::ranges::equal(pool.local(kGpus - 1, addresses.back(), kOutputs), expected);
  const Traffic& traffic = pool.traffic();
  fmt::print("The product is {}. NVLink carried {}, and NVLink-C2C {}.\n", is_right ? "right" : "wrong",
             show(traffic.nvlink), show(traffic.c2c));
  return is_right ? 0 : 1;
}
