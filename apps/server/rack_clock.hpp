#pragma once

#include "racktwin/views/live_json.hpp"
#include "server/http.hpp"

namespace racktwin::server {

using Warn = std::function<void(std::string_view line)>;

// Keeps a rack's clock at a multiple of the wall's, and says when the host cannot.
class RackClock {
 public:
  RackClock(VirtualRack& rack, double speedup, Warn warn, WallClock::time_point start);

  // Advances the rack to `now`, or as far as a few milliseconds allow. Returns when it is next due.
  WallClock::time_point catch_up(WallClock::time_point now);
  const Pacing& pacing() const { return pacing_; }

 private:
  WallClock::time_point wall_time_of(Instant time) const;
  void note_lateness(Seconds late, WallClock::time_point now);

  VirtualRack& rack_;
  Warn warn_;
  Pacing pacing_;
  WallClock::time_point origin_;
  WallClock::time_point lag_seen_;
  std::optional<WallClock::time_point> warned_;
};

}  // namespace racktwin::server
