#pragma once

#include <functional>
#include <string_view>

// Include this before Highway. It leaves AVX-512, AVX2, NEON and plain C++, whose vectors all have a
// size known at compile time. Grace's SVE2 is no wider than its NEON.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

namespace racktwin {

// Runs `action` under each instruction set that this CPU has, for tests. No other thread may compute
// meanwhile.
void for_each_vector_target(const std::function<void(std::string_view name)>& action);

}  // namespace racktwin
