#include <algorithm>
#include <limits>

#include "racktwin/serving/router.hpp"

namespace racktwin {
namespace {

// The lane with the fewest tokens to compute before the request's first one: its backlog, and the part of the
// prompt that it lacks. A lane's running requests count too, so that a popular prefix does not pile up on it.
class CacheAware : public Router {
 public:
  Destination route(const Request& request, std::span<const Worker> pool) override {
    if (request.arrival.blocks.empty() || request.arrives_prefilled) return fallback_->route(request, pool);
    // A token that is computed again delays those who come later too; waiting delays only this request.
constexpr double kMissWeight = 4;
constexpr double kRequestWeight = 0.2;  // of this prompt, for each request already there
    Destination best;
    double least = std::numeric_limits<double>::infinity();
    for (const Worker& worker : pool) {
      if (worker.is_stopped()) continue;
      for (const Lane& lane : worker.lanes()) {
        const double cached = request.arrival.tokens_in(lane.prefix.match(request.arrival.blocks).anywhere);
        const double cost =
            static_cast<double>(lane.prefill_backlog) + kMissWeight * (request.arrival.input - cached) +
            kRequestWeight * request.arrival.input * static_cast<double>(lane.running + lane.queue.size());
        // Between equal lanes, the one with less cached has more room.
        const double tie_break =
            static_cast<double>(lane.prefix.idle_bytes() + lane.prefix.host_bytes()) * 1e-15;
        if (cost + tie_break >= least) continue;
        least = cost + tie_break;
        best = {static_cast<int>(&worker - pool.data()), static_cast<int>(&lane - worker.lanes().data())};
      }
    }
    return best;
  }

 private:
  std::unique_ptr<Router> fallback_ = make_least_loaded();
};

}  // namespace

std::unique_ptr<Router> make_cache_aware() {
  return std::make_unique<CacheAware>();
}

}  // namespace racktwin
