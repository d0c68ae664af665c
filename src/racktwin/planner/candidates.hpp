#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "racktwin/planner/workers.hpp"

namespace racktwin {

// One way to fill a budget, with what the closed forms expect of it.
struct Candidate {
  std::uint16_t decode = 0;  // indices in WorkerKinds
  std::uint16_t point = 0;
  std::uint16_t prefill = 0;
  std::uint16_t prefill_workers = 0;  // 0: aggregated
  std::uint16_t decode_workers = 1;
  int copies = 0;   // at most: only plan_of seats them
  int clients = 0;  // for each copy
  float requests_per_s = 0;
  float ttft_s = 0;
  float tpot_s = 0;
  // By what factor the simulator may beat that rate, where chance fills the batch less or bunches prompts.
  float optimism = 1;

  // Tells candidates apart, and orders those of equal merit.
  using Key = std::array<std::uint16_t, 5>;
  Key key() const { return {decode, decode_workers, prefill, point, prefill_workers}; }
};

// Scores compare by their first number, then their second. A candidate without one is left out.
using Score = std::array<double, 2>;
using Merit = std::function<std::optional<Score>(const Candidate&)>;

struct Scored {
  Score score;
  Candidate candidate;

  bool is_worse_than(const Scored& other) const {
    return score != other.score ? score < other.score : candidate.key() > other.candidate.key();
  }
};

struct Screening {
  std::vector<Scored> leaders;  // the best of each family
  std::int64_t evaluated = 0;
};

// The deployments that a budget allows. They do not depend on the targets, and a larger budget only adds to
// them, which is why the best plan never gets worse with either.
//
// There are millions, so they are made when asked for and not kept. A family is those that share a decode
// worker and its batch, and so their time for each token.
class CandidateSpace {
 public:
  CandidateSpace(const Service& service, const PlanQuestion& question);

  // Scores every candidate, on all threads.
  Screening screen(const Merit& merit) const;
  std::vector<Candidate> family_of(const Candidate& member) const;
  const Traffic& traffic() const { return kinds_.traffic; }

  // The copies that can be seated, which may be fewer than the candidate's.
  int seated_copies(const Candidate& candidate) const;
  // Not yet simulated.
  Plan plan_of(const Candidate& candidate, int copies) const;

 private:
  void add_family(std::vector<Candidate>& found, Candidate shape) const;
  void add_aggregated(std::vector<Candidate>& found, Candidate shape) const;
  void add_split(std::vector<Candidate>& found, Candidate shape) const;
  Deployment one_copy(const Candidate& candidate) const;

  const PlanQuestion* question_;
  int gpus_per_domain_;
  int budget_;
  WorkerKinds kinds_;
  std::vector<int> most_copies_;  // by the GPUs of one copy
};

}  // namespace racktwin
