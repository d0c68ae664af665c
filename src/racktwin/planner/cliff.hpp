#pragma once

#include <vector>

#include "racktwin/planner/question.hpp"

namespace racktwin {

// What one deployment does with more and more sessions, under one choice of tiers.
struct CliffCurve {
  struct Point {
    int sessions = 0;
    Seconds ttft, tpot;  // means
    double hit_ratio = 0;
    bool holds = false;
  };
  CacheTiers tiers;
  std::vector<Point> points;
};

// From HBM alone to every tier that the system has. Each adds to the one before.
std::vector<CacheTiers> tier_ladder(const System& system);

// By short runs, around the plan's own number of sessions. A curve ends once it is over the edge, and the
// curves once more tiers would not help.
std::vector<CliffCurve> cliff_of(const Service& service, const Plan& plan, double sessions,
                                 const Targets& targets);

// Whether so many sessions get their hits back after an outage of ten minutes, in which every cache is lost
// and their turns pile up. They may not: misses slow the turns, so that each history is dropped before its
// session comes back.
bool recovers_from_cold(const Service& service, const Plan& plan, double sessions);

}  // namespace racktwin
