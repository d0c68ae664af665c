#include <algorithm>
#include <tuple>

#include "racktwin/serving/router.hpp"

namespace racktwin {
namespace {

// A prefill worker's load is its prompt tokens; any other's is its requests.
class LeastLoaded : public Router {
 public:
  Destination route(const Request& /*request*/, std::span<const Worker> pool) override {
    const bool by_tokens = pool.front().model().role() == WorkerRole::prefill;
    const auto least = std::ranges::min_element(pool, {}, [&](const Worker& worker) {
      return std::tuple(worker.is_stopped(), by_tokens ? 0 : worker.load(), worker.prefill_backlog());
    });
    return {static_cast<int>(least - pool.begin())};
  }
};

}  // namespace

std::unique_ptr<Router> make_least_loaded() {
  return std::make_unique<LeastLoaded>();
}

}  // namespace racktwin
