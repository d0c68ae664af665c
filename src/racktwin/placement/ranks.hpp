#pragma once

#include <span>
#include <vector>

#include "racktwin/hardware/group.hpp"
#include "racktwin/sharding/layout.hpp"

// How the ranks of one worker, training run or job divide over NVLink domains.
namespace racktwin {

// Ranks fill domains in order, with the same number in each but the last.
class RankPlacement {
 public:
  // Either takes the fewest domains. `even` leaves each about the same room for others.
  enum class Fill { even, full };

  // A domain takes whole `groups` of neighbouring ranks: each that it has room for beside those before it.
  RankPlacement(int ranks, std::span<const int> groups, int gpus_per_domain, Fill fill);

  int ranks_per_domain() const { return ranks_per_domain_; }
  int domain_of(int rank) const { return rank / ranks_per_domain_; }
  // The worst placed of the groups of `members` ranks that lie `stride` apart.
  GroupSpan span(int members, int stride = 1) const;

 private:
  int ranks_;
  int ranks_per_domain_;
};

// A worker that fits a domain lies inside one. A larger one keeps its stages, or else its tensor groups, from
// straddling domains.
class WorkerPlacement : public RankPlacement {
 public:
  WorkerPlacement(const Layout& layout, int gpus_per_domain);

  GroupSpan span(Group group) const;
  // Whether the residual stream leaves its domain on the way to the next stage.
  bool crosses_after(int stage) const;

 private:
  Layout layout_;
};

// The GPUs, domain by domain, of a group that has the cluster to itself.
std::vector<std::vector<int>> place_ranks(GroupSpan group, int gpus_per_domain);

}  // namespace racktwin
