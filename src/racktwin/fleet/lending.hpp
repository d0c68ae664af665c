#pragma once

#include "racktwin/fleet/autoscaler.hpp"
#include "racktwin/fleet/floor.hpp"

namespace racktwin::fleet {

// Work that takes idle GPUs, in whole copies, and gives them up at once.
struct FillerShape {
  int kind = 0;
  int gpus = 0;  // of a copy
  int run = 0;   // of those, that must share a domain
  int most_copies = 0;
};

struct Loans {
  std::vector<int> rungs;                // for each service, the highest that it may take
  std::vector<std::vector<int>> filled;  // for each filler and domain, its runs
};

// A service may always take its own seats. What it leaves is lent, by priority, to those that have too few,
// and then to fillers. Room is counted in seats, of which a GPU takes its service's `draw`.
class Lender {
 public:
  // A service without a ladder has null. Both must outlive it.
  Lender(const Floor& floor, std::vector<const Ladder*> ladders, std::vector<FillerShape> fillers);

  Loans lend(std::span<const int> wishes) const;

 private:
  using Home = std::vector<const Run*>;  // of one worker
  bool borrow(std::size_t service, const Rung& rung, std::vector<double>& room) const;

  const Floor& floor_;
  std::vector<const Ladder*> ladders_;
  std::vector<FillerShape> fillers_;
  std::vector<std::vector<std::vector<Home>>>
      homes_;  // by service and pool, in the order in which they start
  std::vector<std::size_t> by_priority_;
};

}  // namespace racktwin::fleet
