#include "racktwin/core/parallel.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>

#include <optional>

#include "racktwin/core/interrupt.hpp"

namespace racktwin {

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) {
  if (count == 1) {
    task(0);
  } else {
    const StopWanted* const wanted = InterruptScope::current();
    tbb::parallel_for(std::size_t{0}, count, [&](std::size_t index) {
      const InterruptScope scope(wanted);
      check_interrupt();
      task(index);
    });
  }
}

void limit_threads(int threads) {
  static std::optional<tbb::global_control> limit;
  limit.emplace(tbb::global_control::max_allowed_parallelism, threads);
}

void with_threads(std::optional<int> threads, const std::function<void()>& work) {
  std::optional<tbb::global_control> limit;
  if (threads) limit.emplace(tbb::global_control::max_allowed_parallelism, *threads);
  work();
}

int thread_count() {
  return static_cast<int>(tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
}

}  // namespace racktwin
