#include "racktwin/core/parallel.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>

#include <atomic>
#include <future>
#include <optional>
#include <utility>
#include <vector>

#include "racktwin/core/interrupt.hpp"

namespace racktwin {
namespace {

#ifdef __SANITIZE_THREAD__
// ThreadSanitizer cannot see how an installed oneTBB orders its work, so the same tasks run on plain threads.
void spread(std::size_t count, const std::function<void(std::size_t)>& task) {
  thread_local int depth = 0;
  std::atomic<std::size_t> next = 0;
  const auto work = [&, inner = depth + 1] {
    const int outer = std::exchange(depth, inner);
    for (std::size_t index = 0; (index = next.fetch_add(1, std::memory_order_relaxed)) < count;) task(index);
    depth = outer;
  };
  std::vector<std::future<void>> helpers;
  for (int helper = 0; helper < (depth < 2 ? 2 : 0); ++helper)
    helpers.push_back(std::async(std::launch::async, work));
  if (helpers.empty()) work();
  for (std::future<void>& helper : helpers) helper.get();
}
#else
void spread(std::size_t count, const std::function<void(std::size_t)>& task) {
  tbb::parallel_for(std::size_t{0}, count, task);
}
#endif

}  // namespace

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) {
  if (count == 1) {
    task(0);
    return;
  }
  const StopWanted* const wanted = InterruptScope::current();
  spread(count, [&](std::size_t index) {
    const InterruptScope scope(wanted);
    check_interrupt();
    task(index);
  });
}

void with_threads(std::optional<int> threads, const std::function<void()>& work) {
  std::optional<tbb::global_control> limit;
  if (threads) limit.emplace(tbb::global_control::max_allowed_parallelism, *threads);
  work();
}

}  // namespace racktwin
