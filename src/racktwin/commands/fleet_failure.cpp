#include "racktwin/commands/fleet_failure.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "racktwin/core/parallel.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/reliability/start_time.hpp"

namespace racktwin {
namespace {

// Parts are numbered from 0 across one system's racks: the first that has any, unless one is named.
std::vector<int> gpus_of_part(const std::string& text, std::span<const FleetRacks> all) {
  const std::size_t start = text.rfind('=') + 1;
  const std::string part = text.substr(start);
  std::vector<std::string> names;
  std::vector<std::pair<const FleetRacks*, int>> kinds;  // and their first GPUs
  for (int first = 0; const FleetRacks& each : all) {
    if (each.count == 0) continue;
    names.push_back(each.system.name);
    kinds.emplace_back(&each, first);
    first += each.gpus();
  }
  if (kinds.empty()) return {};
  const auto [racks, first] = kinds[start == 0 ? 0 : find_name("system", text.substr(0, start - 1), names)];
  const System& system = racks->system;
  int size = system.gpus_per_rack(), index = 0;
  if (const std::vector<std::string_view> sides = split(part, ':');
      sides.size() == 2 && same_name(sides[0], "rack") && part.find('@') == std::string::npos) {
    index = static_cast<int>(parse_count(sides[1], 0, kMostGpus));
    if (index >= racks->count)
      throw InputError("there is no {}; racks count from 0, and the last is rack:{}", quote(part),
                       racks->count - 1);
  } else {
    if (part.find('@') != std::string::npos)
      throw InputError("{} has a time, and a fleet's faults last its whole period; remove it, or use replay",
                       quote(text));
    const Fault fault = parse_fault(part, system, racks->gpus());
    if (fault.kind > FaultKind::leak)
      throw InputError(
          "{} slows workers without moving them; add it to a service's own command, or give a gpu, tray, "
          "leak or rack",
          quote(text));
    size = fault.kind == FaultKind::gpu ? 1 : system.tray.gpus;
    index = fault.index;
  }
  std::vector<int> gpus(size);
  std::iota(gpus.begin(), gpus.end(), first + index * size);
  return gpus;
}

// The part under the widest worker of the highest priority.
std::optional<std::string> example_part(const fleet::Floor& floor, const FleetResult& result) {
  const auto top = std::ranges::max_element(floor.services, {}, [](const fleet::Seats& each) {
    return std::pair(!each.runs.empty(), each.priority);
  });
  if (result.survives == Part::none || top->runs.empty()) return std::nullopt;
  const int kind = top->option.kind;
  int gpu = top->runs.front().gpus.front();
  for (const FleetRacks& each : std::span(result.racks).first(kind)) gpu -= each.gpus();
  const System& system = result.racks[kind].system;
  return fmt::format("{}{}:{}", result.racks.size() > 1 ? system.name + "=" : "", name_of(result.survives),
                     gpu / (result.survives == Part::tray ? system.tray.gpus : system.gpus_per_rack()));
}

FleetLoss loss_of(int index, const SeatedService& service, const fleet::Seats& seats,
                  std::span<const fleet::Move> moves) {
  const fleet::Sized sized = sized_as(*service.plan);
  const std::vector<int> whole = fleet::workers_of(sized.deployment);
  const auto carried_by = [&](const std::vector<int>& workers) {
    if (workers == whole && !service.is_cut) return 1.0;
    const std::optional<Deployment> left = fleet::with_workers(sized.deployment, workers);
    return left ? std::min(1.0, fleet::highest_level(sized, *left, 1)) : 0;
  };
  std::set<std::pair<int, int>> stopped;
  for (const fleet::Move& move : moves) {
    if (move.service == index) stopped.emplace(move.pool, move.worker);
  }
  const ServingRecovery recovery = load_failure_rates().serving;
  const std::vector<Seconds> starts =
      start_times(recovery, PricedDeployment(*sized.service, sized.deployment, typical_lengths(sized.load)));
  FleetLoss loss{.service = index, .carried = carried_by(seats.workers(whole.size()))};
  std::vector<int> untouched = whole;
  for (const auto& [pool, worker] : stopped) {
    --untouched[pool];
    loss.restart = std::max(loss.restart, recovery.detection + starts[pool]);
  }
  loss.carried_at_once = carried_by(untouched);
  return loss;
}

}  // namespace

void fail_fleet(const FleetFile& file, FleetSeating& seating, FleetResult& result) {
  FleetFailure failure{.parts = file.choice.faults, .is_example = file.choice.faults.empty()};
  if (failure.is_example) {
    const std::optional<std::string> part = example_part(seating.floor, result);
    if (!part) return;
    failure.parts = {*part};
  }
  std::set<int> gpus;
  for (const std::string& part : failure.parts) {
    for (const int gpu : with_origin("--fail", [&] { return gpus_of_part(part, seating.racks); }))
      gpus.insert(gpu);
  }
  failure.gpus.assign(gpus.begin(), gpus.end());
  fleet::Floor floor = seating.floor;
  failure.moves = fleet::fail_gpus(floor, failure.gpus);
  for (const fleet::Move& move : failure.moves) {
    if (failure.losses.empty() || failure.losses.back().service != move.service)
      failure.losses.push_back({move.service});
  }
  parallel_for(failure.losses.size(), [&](std::size_t at) {
    const int service = failure.losses[at].service;
    failure.losses[at] = loss_of(service, seating.services[service], floor.services[service], failure.moves);
  });
  if (!failure.is_example) seating.floor = std::move(floor);
  result.failure = std::move(failure);
}

}  // namespace racktwin
