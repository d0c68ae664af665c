#pragma once

#include <optional>
#include <span>
#include <vector>

#include "racktwin/planner/spares.hpp"

// Bin packing with choices: blocks of GPUs that must each share an NVLink domain, in the cheapest racks.
namespace racktwin::fleet {

// One kind of rack. A domain may be a part of a rack, or span several.
struct RackKind {
  int seats_per_domain = 0;  // its GPUs, but for those that the rack cannot feed
  int seats_per_rack = 0;
  int gpus_per_tray = 0;
  DollarsPerSecond price;  // of a rack
  std::optional<int> most_racks;
  Part survives = Part::none;  // room is left to seat again all that any one such part holds
};

// One way to keep the room that `survives` asks for.
struct Spares {
  int in_each_domain = 0;  // GPUs
  int together = 0;        // GPUs in one domain
  int racks = 0;
};
// Those that protect `blocks`; the first protects any. Of equals, the earlier is taken.
std::vector<Spares> ways_to_spare(const RackKind& kind, std::span<const int> blocks);

// One way to serve a service.
struct Option {
  int kind = 0;
  std::vector<int> blocks;
  bool is_apart = false;  // its blocks are whole domains, which must start at a rack's edge
};

struct Packing {
  std::vector<int> choices;               // for each service, its option
  std::vector<std::vector<int>> domains;  // for each service and block, among those of its kind
  std::vector<int> racks;                 // for each kind
  bool fits = false;                      // within each kind's most_racks
  // False where the search was cut short, and fewer racks may do.
  bool is_exhaustive = true;
};

// Each service has at least one option, and ties go to the earlier ones. Empty if every option of some
// service has a block that no domain holds.
std::optional<Packing> pack(std::span<const RackKind> kinds, std::span<const std::vector<Option>> services);

}  // namespace racktwin::fleet
