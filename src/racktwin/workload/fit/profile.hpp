#pragma once

#include <array>
#include <span>
#include <vector>

#include "racktwin/workload/sessions.hpp"

namespace racktwin {

// What a deployment's size turns on: means for each request.
struct RequestMeans {
  double input = 0;
  double fresh = 0;  // tokens that an endless cache lacks
  double pairs = 0;  // of a fresh token and a key that it sees
  double output = 0;

  double reuse() const { return 1 - fresh / input; }
};
RequestMeans request_means(std::span<const Turn> turns);

// What a later turn does to the history that it follows.
bool compacts(const Turn& last, const Turn& next);
bool edits(const Turn& last, const Turn& next);

struct Percentiles {
  static constexpr std::array kRanks = {1, 5, 10, 25, 50, 75, 90, 95, 99, 100};
  double mean = 0;
  std::vector<double> values;  // at each rank; empty if there were none

  double at(int rank) const;
};

// Sessions, recorded or drawn, in figures.
struct LoadProfile {
  RequestMeans means;
  Percentiles input, fresh, output;
  Percentiles turns, first_input;  // of sessions but for sub-agents
  Percentiles growth, pause;       // of later turns, in tokens and in seconds; no compaction counts as growth
  double compactions = 0;          // shares of later turns
  double edits = 0;
  double subagent_requests = 0;  // a share of all
};
LoadProfile profile_of(std::span<const Turn> turns);

}  // namespace racktwin
