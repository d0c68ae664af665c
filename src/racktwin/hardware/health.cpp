#include "racktwin/hardware/health.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

enum class Part { gpu, tray, leak, switch_tray, link };

Part parse_part(std::string_view name) {
  for (const char* unmodelled : {"pump", "cdu", "shelf"}) {
    if (same_name(name, unmodelled))
      throw InputError("the loss of a {} is not modelled; fail a gpu, tray, leak, switch-tray or link",
                       unmodelled);
  }
  const std::array<std::string, 5> names{"gpu", "tray", "leak", "switch-tray", "link"};
  return static_cast<Part>(find_name("part", name, names));
}

int parse_index(std::string_view text, int count, std::string_view parts) {
  const auto index = parse_count(text, 0, kMostGpus);
  if (index >= count) throw InputError("there are {} {}; give 0 to {}", count, parts, count - 1);
  return static_cast<int>(index);
}

LinkId parse_link(std::string_view text, const System& system, int gpus) {
  const auto halves = split(text, '.');
  if (halves.size() != 2) throw InputError("a link is GPU.LINK; write it like link:17.4");
  return {.gpu = parse_index(halves[0], gpus, "GPUs"),
          .link = parse_index(halves[1], system.nvlink.links_per_gpu, "links on a GPU")};
}

void add_fault(Health& health, std::string_view fault, const System& system, int gpus) {
  if (fault.find('@') != std::string_view::npos)
    throw InputError("a fault at a set time is not modelled; leave out the @ and the time");
  const auto halves = split(fault, ':');
  if (halves.size() != 2) throw InputError("a fault is PART:NUMBER; write it like tray:3 or link:17.4");
  const std::string_view number = trim(halves[1]);
  switch (parse_part(trim(halves[0]))) {
    case Part::gpu:
      health.gpus.push_back(parse_index(number, gpus, "GPUs"));
      break;
    case Part::tray:
    case Part::leak:
      health.trays.push_back(parse_index(number, divide_up(gpus, system.tray.gpus), "compute trays"));
      break;
    case Part::switch_tray:
      if (system.nvlink.switch_trays == 0)
        throw InputError("{} has no switch trays; fail a link, a gpu or a tray", system.name);
      health.switch_trays.push_back(parse_index(
          number, divide_up(gpus, system.gpus_per_domain()) * system.nvlink.switch_trays, "switch trays"));
      break;
    case Part::link:
      health.links.push_back(parse_link(number, system, gpus));
      break;
  }
}

template <typename Id>
void sort_without_repeats(std::vector<Id>& ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

bool holds(const std::vector<int>& ids, int id) {
  return std::ranges::find(ids, id) != ids.end();
}

// The domain's switch trays from `first` on that have failed.
int lost_switch_trays(const System& system, const Health& health, int domain, int first) {
  const int trays = system.nvlink.switch_trays;
  return static_cast<int>(std::ranges::count_if(health.switch_trays, [&](int tray) {
    return tray >= domain * trays + first && tray < (domain + 1) * trays;
  }));
}

}  // namespace

LinkFailure parse_link_failure(std::string_view text) {
  const std::array<std::string, 2> names{"degrade", "stop"};
  return static_cast<LinkFailure>(find_name("policy", text, names));
}

Health parse_faults(const std::vector<std::string>& faults, const System& system, int gpus,
                    LinkFailure link_failure) {
  Health health;
  health.link_failure = link_failure;
  for (const std::string& fault : faults)
    blaming(quote(fault), [&] { add_fault(health, fault, system, gpus); });
  sort_without_repeats(health.gpus);
  sort_without_repeats(health.trays);
  sort_without_repeats(health.switch_trays);
  sort_without_repeats(health.links);
  return health;
}

std::uint64_t live_links(const System& system, const Health& health, int gpu) {
  const Nvlink& nvlink = system.nvlink;
  std::uint64_t live = ~std::uint64_t{0} >> (kMostLinksPerGpu - nvlink.links_per_gpu);
  for (const LinkId lost : health.links) {
    if (lost.gpu == gpu) live &= ~(std::uint64_t{1} << lost.link);
  }
  if (health.switch_trays.empty()) return live;
  const int island = gpu % system.gpus_per_domain() / system.gpus_per_island();
  const int trays = nvlink.switch_trays_per_island();
  const int first_tray = gpu / system.gpus_per_domain() * nvlink.switch_trays + island * trays;
  for (int link = 0; link < nvlink.links_per_gpu; ++link) {
    if (holds(health.switch_trays, first_tray + link * trays / nvlink.links_per_gpu))
      live &= ~(std::uint64_t{1} << link);
  }
  return live;
}

double live_trunk_share(const System& system, const Health& health, int domain) {
  const int spines = system.nvlink.spine_trays;
  if (spines == 0) return 1;
  return 1 - 1.0 * lost_switch_trays(system, health, domain, system.nvlink.switch_trays - spines) / spines;
}

bool is_usable(const System& system, const Health& health, int gpu) {
  if (holds(health.gpus, gpu) || holds(health.trays, gpu / system.tray.gpus)) return false;
  const int domain = gpu / system.gpus_per_domain();
  const std::uint64_t live = live_links(system, health, gpu);
  if (health.link_failure == LinkFailure::degrade)
    return live != 0 && live_trunk_share(system, health, domain) > 0;
  return live == live_links(system, {}, gpu) && lost_switch_trays(system, health, domain, 0) == 0;
}

std::vector<int> usable_gpus_per_domain(const System& system, const Health& health, int gpus) {
  const int size = system.gpus_per_domain();
  std::vector<int> usable(divide_up(gpus, size));
  for (int gpu = 0; gpu < gpus; ++gpu) usable[gpu / size] += is_usable(system, health, gpu) ? 1 : 0;
  return usable;
}

}  // namespace racktwin
