#pragma once

#include <cstdint>
#include <vector>

#include "racktwin/planner/curves.hpp"

namespace racktwin {

// One way to fill a budget, with what the closed forms expect of it. Small, because there are millions.
struct Candidate {
  std::uint16_t decode = 0;  // indices in Curves
  std::uint16_t point = 0;
  std::uint16_t prefill = 0;
  std::uint16_t prefill_workers = 0;  // 0: aggregated
  std::uint16_t decode_workers = 1;
  int copies = 0;   // at most: only plan_of seats them
  int clients = 0;  // for each copy
  float requests_per_s = 0;
  float ttft_s = 0;
  float tpot_s = 0;
  // By what factor the simulator may beat those figures, where chance fills the batch less or bunches
  // prompts.
  float latitude = 1;
};

// The deployments that a budget allows. They do not depend on the targets, and a larger budget only adds to
// them, which is why the best plan never gets worse with either.
class CandidateSpace {
 public:
  CandidateSpace(const Service& service, const PlanQuestion& question);

  const std::vector<Candidate>& all() const { return candidates_; }
  const Traffic& traffic() const { return traffic_; }

  // The copies that can be seated, which may be fewer than the candidate's.
  int seated_copies(const Candidate& candidate) const;
  // Not yet simulated.
  Plan plan_of(const Candidate& candidate, int copies) const;

 private:
  std::vector<Candidate> split_candidates(std::uint16_t decode) const;
  void add_split(std::vector<Candidate>& found, Candidate shape) const;
  Deployment one_copy(const Candidate& candidate) const;

  const PlanQuestion* question_;
  int gpus_per_domain_;
  Traffic traffic_;
  Curves curves_;
  std::vector<int> most_copies_;  // by the GPUs of one copy
  std::vector<Candidate> candidates_;
};

}  // namespace racktwin
