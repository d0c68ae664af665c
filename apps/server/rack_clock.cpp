#include "server/rack_clock.hpp"

#include <algorithm>

namespace racktwin::server {
namespace {

constexpr int kEventsInATurn = 5000;
constexpr Seconds kShortestWallSample{0.01};
constexpr Seconds kTolerableLag{0.1};
// Further behind than this, the rack gives the time up: to race through it later would flatter it.
constexpr Seconds kLongestLag{1};
// Long enough for a scrape to see it.
constexpr Seconds kLagRemembered{15};
constexpr Seconds kBetweenWarnings{60};

}  // namespace

RackClock::RackClock(VirtualRack& rack, double speedup, Warn warn, WallClock::time_point start)
    : rack_(rack), warn_(std::move(warn)), pacing_{.speedup = speedup}, origin_(start), lag_seen_(start) {
  rack.set_sample_period(std::max(kSecond, kShortestWallSample * speedup));
}

WallClock::time_point RackClock::wall_time_of(Instant time) const {
  return origin_ + duration_of((time - Instant()) / pacing_.speedup);
}

WallClock::time_point RackClock::catch_up(WallClock::time_point now) {
  const Seconds late = std::max(Seconds(), seconds_of(now - wall_time_of(rack_.next_event())));
  note_lateness(late, now);
  if (late > kLongestLag) {
    origin_ += duration_of(late - kLongestLag);
    pacing_.slipped += late - kLongestLag;
  }
  rack_.advance(std::max(rack_.now(), Instant() + seconds_of(now - origin_) * pacing_.speedup),
                kEventsInATurn);
  return wall_time_of(rack_.next_event());
}

void RackClock::note_lateness(Seconds late, WallClock::time_point now) {
  if (late >= pacing_.lag || seconds_of(now - lag_seen_) > kLagRemembered) {
    pacing_.lag = late;
    lag_seen_ = now;
  }
  pacing_.is_lagging = pacing_.lag > kTolerableLag;
  if (late <= kTolerableLag || (warned_ && seconds_of(now - *warned_) < kBetweenWarnings)) return;
  warned_ = now;
  warn_(fmt::format(
      "this host cannot keep the pace: tokens leave {} late, so clients measure the host and not the "
      "rack; lower the load or --speedup",
      show(late)));
}

}  // namespace racktwin::server
