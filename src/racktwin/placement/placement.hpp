#pragma once

#include <span>
#include <vector>

#include "racktwin/hardware/group.hpp"
#include "racktwin/sharding/layout.hpp"

// Which GPUs a worker gets. One that fits an NVLink domain lies inside one. A larger one takes whole domains,
// and keeps its stages, or else its tensor groups, from straddling them.
namespace racktwin {

class WorkerPlacement {
 public:
  WorkerPlacement(const Layout& layout, int gpus_per_domain);

  int ranks_per_domain() const { return ranks_per_domain_; }
  GroupSpan span(Group group) const;
  // Whether the residual stream leaves its domain on the way to the next stage.
  bool crosses_after(int stage) const;

 private:
  Layout layout_;
  int ranks_per_domain_;
};

// A run of one worker's ranks. `first` counts the domain's usable GPUs, from 0.
struct Seat {
  int pool = 0;
  int worker = 0;
  int domain = 0;
  int first = 0;
  int gpus = 0;
};

// Seats the widest workers first, each in the first domain with room. `usable` holds each domain's working
// GPUs. Empty if they do not all fit.
std::vector<Seat> seat_workers(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain);

// How many copies of `pools` the domains hold. A copy that fits one domain stays inside one.
int copies_that_fit(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain);

// The fewest GPUs, taken domain by domain, that hold `copies` of `pools`, with the gaps that seating leaves.
int gpus_spanned(std::span<const Pool> pools, int copies, int gpus_per_domain);

}  // namespace racktwin
