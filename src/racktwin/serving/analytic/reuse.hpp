#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "racktwin/workload/fit/observed.hpp"

namespace racktwin {

struct CacheReuse {
  std::int64_t cache_tokens = 0;
  double hit_ratio = 0;  // of prompt tokens
};

// Sets what each request reuses, and returns what one cache that serves them all finds, by doubling size. The
// last holds everything. Empty if nothing is reused.
std::vector<CacheReuse> find_reuse(std::span<ObservedRequest> requests);

}  // namespace racktwin
