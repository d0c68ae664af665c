#include "racktwin/hardware/health.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

// In the order of FaultKind.
constexpr std::array kKindNames{"gpu", "tray", "leak", "switch-tray", "link", "pump", "cdu", "shelf"};

FaultKind parse_kind(std::string_view name) {
  return static_cast<FaultKind>(
      find_name("part", name, std::vector<std::string>(kKindNames.begin(), kKindNames.end())));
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

Fault parse_part(std::string_view text, const System& system, int gpus) {
  const auto halves = split(text, ':');
  if (halves.size() != 2) throw InputError("a fault is PART:NUMBER; write it like tray:3 or link:17.4");
  const std::string_view number = trim(halves[1]);
  const FaultKind kind = parse_kind(trim(halves[0]));
  switch (kind) {
    case FaultKind::gpu:
      return {kind, parse_index(number, gpus, "GPUs")};
    case FaultKind::tray:
    case FaultKind::leak:
      return {kind, parse_index(number, divide_up(gpus, system.tray.gpus), "compute trays")};
    case FaultKind::switch_tray:
      if (system.nvlink.switch_trays == 0)
        throw InputError("{} has no switch trays; fail a link, a gpu or a tray", system.name);
      return {kind,
              parse_index(number, divide_up(gpus, system.gpus_per_domain()) * system.nvlink.switch_trays,
                          "switch trays")};
    case FaultKind::link: {
      if (system.nvlink.is_mesh())
        throw InputError("{} has no switch to route around a lost link; fail a gpu or a tray", system.name);
      const LinkId id = parse_link(number, system, gpus);
      return {kind, id.gpu, id.link};
    }
    default:
      return {kind, static_cast<int>(parse_count(number, 0, kMostGpus))};
  }
}

// 120s, or 120s+10min. A plus sign after an "e" belongs to an exponent.
void parse_times(std::string_view text, Fault& fault) {
  std::size_t plus = text.find('+', 1);
  while (plus != std::string_view::npos && (text[plus - 1] == 'e' || text[plus - 1] == 'E'))
    plus = text.find('+', plus + 1);
  fault.at = parse_quantity<Seconds>(trim(text.substr(0, plus)));
  if (plus != std::string_view::npos) fault.repair = parse_positive<Seconds>(trim(text.substr(plus + 1)));
}

void require_steady(const Fault& fault) {
  if (fault.at) throw InputError("a fault at a set time needs a clock; leave out the @, or use `replay`");
  if (fault.is_in_facility()) {
    throw InputError(
        "what a lost {} does depends on the facility and on time; ask `site` for the steady state, or "
        "`replay` "
        "for what serving feels",
        name_of(fault.kind));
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

const char* name_of(FaultKind kind) {
  return kKindNames[static_cast<std::size_t>(kind)];
}

std::string to_string(const Fault& fault) {
  if (fault.kind == FaultKind::link) return fmt::format("link:{}.{}", fault.index, fault.link);
  return fmt::format("{}:{}", name_of(fault.kind), fault.index);
}

Fault parse_fault(std::string_view text, const System& system, int gpus) {
  return with_origin(quote(text), [&] {
    const std::size_t at = text.find('@');
    Fault fault = parse_part(text.substr(0, at), system, gpus);
    if (at != std::string_view::npos) parse_times(text.substr(at + 1), fault);
    return fault;
  });
}

Health health_after(const std::vector<Fault>& faults, LinkFailure link_failure) {
  Health health{.link_failure = link_failure};
  // In the order of FaultKind.
  const std::array<std::vector<int>*, kKindNames.size()> lists{
      &health.gpus, &health.trays, &health.leaks, &health.switch_trays,
      nullptr,      &health.pumps, &health.cdus,  &health.shelves};
  for (const Fault& fault : faults) {
    if (fault.kind == FaultKind::link) {
      health.links.push_back({fault.index, fault.link});
    } else {
      lists[static_cast<std::size_t>(fault.kind)]->push_back(fault.index);
    }
    if (fault.kind == FaultKind::leak) health.trays.push_back(fault.index);
  }
  for (std::vector<int>* list : lists) {
    if (list != nullptr) sort_without_repeats(*list);
  }
  sort_without_repeats(health.links);
  return health;
}

Health parse_faults(const std::vector<std::string>& faults, const System& system, int gpus,
                    LinkFailure link_failure) {
  std::vector<Fault> parsed;
  for (const std::string& text : faults) {
    parsed.push_back(parse_fault(text, system, gpus));
    with_origin(quote(text), [&] { require_steady(parsed.back()); });
  }
  return health_after(parsed, link_failure);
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
