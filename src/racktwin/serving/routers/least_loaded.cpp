#include <algorithm>
#include <tuple>

#include "racktwin/serving/router.hpp"

namespace racktwin {
namespace {

// A prefill worker's load is its prompt tokens; any other's is its requests. In a very large pool each
// request looks at only some of the workers, in turn, which balances as well and keeps routing quick.
class LeastLoaded : public Router {
 public:
  Destination route(const Request& /*request*/, std::span<const Worker> pool) override {
    constexpr std::size_t kMostCompared = 128;
    const std::size_t compared = std::min(pool.size(), kMostCompared);
    const std::size_t first = next_;
    next_ = (next_ + compared) % pool.size();
    const bool by_tokens = pool.front().model().role() == WorkerRole::prefill;
    const auto load = [&](std::size_t at) {
      return std::tuple(pool[at].is_stopped(), by_tokens ? 0 : pool[at].load(), pool[at].prefill_backlog());
    };
    std::size_t least = first;
    for (std::size_t at = first, seen = 1;
         seen < compared || (seen < pool.size() && pool[least].is_stopped()); ++seen) {
      if (++at == pool.size()) at = 0;
      if (load(at) < load(least)) least = at;
    }
    return {static_cast<int>(least)};
  }

 private:
  std::size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Router> make_least_loaded() {
  return std::make_unique<LeastLoaded>();
}

}  // namespace racktwin
