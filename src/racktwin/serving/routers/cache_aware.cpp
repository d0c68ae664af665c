#include <algorithm>
#include <limits>

#include "racktwin/core/random.hpp"
#include "racktwin/serving/routers/router.hpp"

namespace racktwin {
namespace {

// A token that is computed again delays those who come later too; waiting delays only this request.
constexpr double kMissWeight = 4;
// A token that is fetched takes a link's time, and room in a second HBM.
constexpr double kFetchWeight = 0.4;
// Of this prompt, for each request already there, so that a popular prefix does not pile up on one lane.
constexpr double kRequestWeight = 0.2;
// The lanes that last got the prompt's blocks are set against the idlest of this many others, taken in turn.
constexpr int kOthersCompared = 32;
constexpr std::size_t kRememberedBlocks = std::size_t{1} << 19;
constexpr std::size_t kRememberedForEachLane = std::size_t{1} << 16;

// In tokens to compute before the request's first one. Between equal lanes, the one with less cached has more
// room.
using Cost = std::pair<double, std::int64_t>;

Cost wait_on(const Lane& lane, const Arrival& arrival) {
  const auto requests = static_cast<double>(lane.running + lane.queue.size());
  return {static_cast<double>(lane.prefill_backlog) + kRequestWeight * arrival.input * requests,
          lane.prefix.idle_bytes() + lane.host.idle_bytes()};
}

struct Choice {
  int lane = kAnywhere;
  Cost cost = {std::numeric_limits<double>::infinity(), 0};
  int cached = 0;
};

Choice with_misses(int index, const Lane& lane, const Arrival& arrival) {
  const int at_hand = lane.prefix.match(arrival).tokens;
  const int cached = std::max({at_hand, (lane.pool != nullptr ? *lane.pool : lane.host).match(arrival).tokens,
                               lane.ssd.match(arrival).tokens});
  Cost cost = wait_on(lane, arrival);
  cost.first += kMissWeight * (arrival.input - cached) + kFetchWeight * (cached - at_hand);
  return {index, cost, cached};
}

class CacheAware : public Router {
 public:
  Destination route(const Request& request, std::span<const Worker> pool) override {
    const Arrival& arrival = request.arrival;
    if (arrival.blocks.empty() || request.arrives_prefilled) return fallback_->route(request, pool);
    const int width = static_cast<int>(pool.front().lanes().size());
    const int lanes = width * static_cast<int>(pool.size());
    make_room_for(lanes);

    Choice idlest;
    for (int seen = 0; seen < std::min(lanes, kOthersCompared); ++seen) {
      next_ = (next_ + 1) % lanes;
      const Worker& worker = pool[next_ / width];
      const Cost cost = wait_on(worker.lanes()[next_ % width], arrival);
      if (cost < idlest.cost && !worker.is_closed()) idlest = {next_, cost};
    }
    Choice best;
    const auto consider = [&](int lane) {
      if (lane == kAnywhere || pool[lane / width].is_closed()) return;
      const Choice choice = with_misses(lane, pool[lane / width].lanes()[lane % width], arrival);
      if (choice.cost < best.cost) best = choice;
    };
    consider(idlest.lane);
    int previous = idlest.lane;
    for (const std::uint64_t key : arrival.blocks) {
      if (const int lane = last_lane(key); lane != previous) consider(previous = lane);
    }
    if (best.lane == kAnywhere) return fallback_->route(request, pool);
    recall(arrival, best.lane, lanes);
    return {best.lane / width, best.lane % width, best.cached};
  }

  int recall(const Arrival& past, int lane, int lanes) override {
    make_room_for(lanes);
    for (const std::uint64_t key : past.blocks) last_lane(key) = lane;
    return lane;
  }

 private:
  void make_room_for(int lanes) {
    last_lane_.resize(std::min(kRememberedBlocks, kRememberedForEachLane * lanes), kAnywhere);
  }

  // Only a hint, so keys may collide: the lane's own cache says what it holds.
  int& last_lane(std::uint64_t key) { return last_lane_[Random::mix(key) % last_lane_.size()]; }

  std::vector<int> last_lane_;
  int next_ = 0;
  std::unique_ptr<Router> fallback_ = make_least_loaded();
};

}  // namespace

std::unique_ptr<Router> make_cache_aware() {
  return std::make_unique<CacheAware>();
}

}  // namespace racktwin
