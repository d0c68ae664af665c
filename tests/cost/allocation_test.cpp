#include <cstdlib>
#include <new>

#include "racktwin/cost/step_cost.hpp"
#include "racktwin/model/load.hpp"
#include "support/random_layout.hpp"
#include "support/support.hpp"

namespace {
thread_local int allocations = 0;
}  // namespace

// The sanitizers need their own allocator to see every block.
#ifndef RACKTWIN_SANITIZED
void* operator new(std::size_t size) {
  ++allocations;
  if (void* block = std::malloc(size)) return block;
  throw std::bad_alloc();
}

void operator delete(void* block) noexcept {
  std::free(block);
}

void operator delete(void* block, std::size_t) noexcept {
  std::free(block);
}
#endif

namespace racktwin {
namespace {

TEST(StepCost, PricesAStepWithoutAllocating) {
  if (testing::kSanitized) GTEST_SKIP() << "allocations are not counted under the sanitizers";
  Random random(7, "allocations");
  const Batch decode{.decode_sequences = 64, .decode_context = 64 * 8192, .decode_queries = 4};
  Batch mixed = decode;
  mixed.add_prefill(2000, 500, true);
  for (const char* system : {"gb200-nvl72", "hgx-h100"}) {
    const Platform platform(load_system(system), load_engine("trtllm"));
    for (const char* name : testing::kVariedModels) {
      const Model model = load_model(name);
      for (int trial = 0; trial < 10; ++trial) {
        const Layout layout = testing::random_layout(random, model, 144);
        const int at_first = allocations;
        const StepCost cost(platform, lower_stages(model, layout, {.with_draft = trial % 2 == 1}));
        const int when_built = allocations;
        const Seconds time = cost.price(decode).total() + cost.price(mixed).total();
        ASSERT_EQ(allocations, when_built) << name << " as " << to_string(layout) << " on " << system;
        ASSERT_GT(when_built, at_first) << "the counter counts nothing";
        ASSERT_GT(time, Seconds());
      }
    }
  }
}

}  // namespace
}  // namespace racktwin
