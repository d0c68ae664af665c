#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/hardware/system.hpp"

namespace racktwin {

struct LinkId {
  int gpu = 0;
  int link = 0;

  friend auto operator<=>(LinkId, LinkId) = default;
};

// What the loss of a link or a switch tray does. Recent drivers can run on at less bandwidth; NVIDIA's
// health check allows no inactive link.
enum class LinkFailure { degrade, stop };

// The parts that have failed, numbered from 0 across the cluster. In each domain the islands' switch trays
// come first, then the spines'.
struct Health {
  std::vector<int> gpus;
  std::vector<int> trays;
  std::vector<int> switch_trays;
  std::vector<LinkId> links;
  LinkFailure link_failure = LinkFailure::degrade;
  std::vector<int> leaks;  // these trays are in `trays` too
  // How many of these there are is the facility's to know, and to check.
  std::vector<int> pumps;
  std::vector<int> cdus;
  std::vector<int> shelves;
};

enum class FaultKind { gpu, tray, leak, switch_tray, link, pump, cdu, shelf };

// One failed part: tray:3, or where there is a clock tray:3@120s, or with its repair time tray:3@120s+10min.
struct Fault {
  FaultKind kind = FaultKind::gpu;
  int index = 0;  // for a link, its GPU
  int link = 0;
  std::optional<Seconds> at;
  std::optional<Seconds> repair;

  // A pump, a CDU or a power shelf.
  bool is_in_facility() const { return kind >= FaultKind::pump; }
};

// As --fail writes them: "switch-tray", and "link:17.4" without its times.
const char* name_of(FaultKind kind);
std::string to_string(const Fault& fault);

// Any fault, in a cluster of `gpus`.
Fault parse_fault(std::string_view text, const System& system, int gpus);

// With all these parts out at once, whatever their times. The lists are sorted, without repeats.
Health health_after(const std::vector<Fault>& faults, LinkFailure link_failure = LinkFailure::degrade);

// "degrade" or "stop".
LinkFailure parse_link_failure(std::string_view text);

// gpu:17, tray:3, leak:3 (the loss of that tray), switch-tray:2 or link:17.4, in a cluster of `gpus`.
// For commands with no clock and no facility: refuses times, pumps, CDUs and shelves.
Health parse_faults(const std::vector<std::string>& faults, const System& system, int gpus,
                    LinkFailure link_failure = LinkFailure::degrade);

// Bit l is set if the GPU's link l and the switch at its far end both work.
std::uint64_t live_links(const System& system, const Health& health, int gpu);

// The share of a domain's trunks that its spine trays still serve.
double live_trunk_share(const System& system, const Health& health, int domain);

// False for a GPU that has failed or has no link left, and under LinkFailure::stop for one that has lost a
// link or whose domain has lost a switch tray.
bool is_usable(const System& system, const Health& health, int gpu);

// The usable GPUs of each domain, when a budget of `gpus` fills the domains in order.
std::vector<int> usable_gpus_per_domain(const System& system, const Health& health, int gpus);

}  // namespace racktwin
