#include "racktwin/core/parallel.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>

#include <optional>

namespace racktwin {

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) {
  if (count == 1) {
    task(0);
  } else {
    tbb::parallel_for(std::size_t{0}, count, task);
  }
}

void limit_threads(int threads) {
  static std::optional<tbb::global_control> limit;
  limit.emplace(tbb::global_control::max_allowed_parallelism, threads);
}

int thread_count() {
  return static_cast<int>(tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
}

}  // namespace racktwin
