#pragma once

#include <optional>
#include <queue>
#include <utility>

#include "racktwin/planner/candidates.hpp"

namespace racktwin {

// Hands out candidates, best first. It holds only the leader of each family until that is taken.
class Ranking {
 public:
  Ranking(const CandidateSpace& space, Merit merit) : space_(&space), merit_(std::move(merit)) {}

  // `leader` comes from a screening by the same merit.
  void add_family(const Scored& leader) { entries_.push({leader, true}); }
  std::optional<Candidate> next();

 private:
  struct Entry {
    Scored scored;
    bool leads_family;

    bool operator<(const Entry& other) const { return scored.is_worse_than(other.scored); }
  };

  const CandidateSpace* space_;
  Merit merit_;
  std::priority_queue<Entry> entries_;
};

}  // namespace racktwin
