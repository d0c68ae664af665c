#pragma once

#include <span>
#include <vector>

#include "racktwin/placement/ranks.hpp"

// Which NVLink domains the workers of some pools get.
namespace racktwin {

// A run of one worker's ranks. A pool's workers are numbered over all its copies. `first` counts the domain's
// usable GPUs, from 0.
struct Seat {
  int pool = 0;
  int worker = 0;
  int domain = 0;
  int first = 0;
  int gpus = 0;
};

// `gpus` of each of a pool's workers, in runs of `run` that must each share a domain.
struct WorkerCut {
  int pool = 0;
  int gpus = 0;
  int run = 0;
};

// The domains that are being filled.
class DomainRoom {
 public:
  virtual ~DomainRoom() = default;

  virtual int domains() const = 0;
  // Seats all of `runs` in `domain`, or else none of them.
  virtual bool take(int domain, std::span<const Seat> runs) = 0;
};

// Puts each run, or each whole copy of `pools`, in the first domain that takes it, in the order of `cuts`.
// False if one finds no room.
bool first_fit(std::span<const Pool> pools, int copies, std::span<const WorkerCut> cuts,
               bool keeps_copies_whole, DomainRoom& room);

// Seats the widest workers first. A copy that fits one domain stays inside one. `usable` holds each domain's
// working GPUs. Empty if they do not all fit.
std::vector<Seat> seat_workers(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain,
                               int copies = 1);

// The most copies that seat_workers finds room for.
int copies_that_fit(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain);

// The fewest GPUs, taken domain by domain, that hold `copies` of `pools`, with the gaps that seating leaves.
int gpus_spanned(std::span<const Pool> pools, int copies, int gpus_per_domain);

// The seats of up to `copies` that each have racks of their own, so that a rack's loss takes only one. Fewer
// where the rest find no room.
std::vector<Seat> seat_apart(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain,
                             int gpus_per_rack, int copies);
// How many copies those seats are for.
int copies_seated(std::span<const Pool> pools, std::span<const Seat> seats);

}  // namespace racktwin
