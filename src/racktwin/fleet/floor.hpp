#pragma once

#include <span>
#include <vector>

#include "racktwin/fleet/packing.hpp"

// Which GPUs each service's workers have. GPUs are numbered from 0 across the racks, kind after kind.
namespace racktwin::fleet {

inline constexpr int kNoDomain = -1;

// A worker, or as much of it as one NVLink domain holds. A pool's workers are numbered over all replicas.
struct Run {
  int pool = 0;
  int worker = 0;
  int width = 0;
  WorkerRole role = WorkerRole::aggregated;
  int block = 0;
  int domain = kNoDomain;  // its last, once it has lost its GPUs
  std::vector<int> gpus;
};

// A deployment, cut into the blocks that are packed.
struct Seats {
  Option option;
  std::vector<Run> runs;  // the widest first
  // A block is a whole replica, whose caches were priced as passing over NVLink.
  bool is_bound = false;
  int grain = 1;  // its blocks are multiples of so many GPUs
  int priority = 0;
  // Where power limits a rack's seats: the seats whose power one of its GPUs takes at its hottest. At
  // least 1.
  double draw = 1;

  // Those that have all their GPUs, in each of `pools`.
  std::vector<int> workers(std::size_t pools) const;
  std::vector<int> gpus() const;
};

// A service that uses its trays' CPU memory never shares them.
Seats seats_for(const Service& service, const Deployment& deployment, int kind, const RackKind& racks,
                bool shares_trays);

struct Domain {
  int kind = 0;
  int tray = 0;           // GPUs in one
  std::vector<int> gpus;  // that may be seated, and work
};

struct Floor {
  std::vector<Domain> domains;
  std::vector<Seats> services;

  // Of each domain, with `grain`s counted whole.
  std::vector<int> free_gpus() const;
};

// `packing` is of the services that have runs, in their order. A rack of each kind has `gpus_per_rack`.
Floor seat_services(std::vector<Seats> services, const Packing& packing, std::span<const RackKind> kinds,
                    std::span<const int> gpus_per_rack);

// A worker's run that had to stop, for a failure or to make way.
struct Move {
  int service = 0;
  int pool = 0;
  int worker = 0;
  WorkerRole role = WorkerRole::aggregated;
  bool has_given_way = false;
  std::vector<int> from, to;  // `to` is empty where it found no room
};

// Takes the GPUs out, and seats again by priority: in the same domain, in another, or in place of lower
// priorities.
std::vector<Move> fail_gpus(Floor& floor, std::span<const int> failed);

}  // namespace racktwin::fleet
