#include "racktwin/commands/fleet_result.hpp"

#include <algorithm>
#include <numeric>

#include "racktwin/core/text.hpp"

namespace racktwin {

int FleetResult::sum(int FleetRacks::* count) const {
  return std::transform_reduce(racks.begin(), racks.end(), 0, std::plus(), std::mem_fn(count));
}

int FleetResult::gpus() const {
  return std::transform_reduce(
      services.begin(), services.end(), 0, std::plus(),
      [](const FleetService& each) { return each.report ? each.report->gpus() : 0; });
}

int FleetResult::gpus_paid() const {
  return std::transform_reduce(racks.begin(), racks.end(), 0, std::plus(), std::mem_fn(&FleetRacks::gpus));
}

fleet::Tally FleetResult::total(bool is_scaled) const {
  fleet::Tally sum;
  for (const FleetService& each : services) sum += is_scaled ? each.day.total() : each.unscaled;
  return sum;
}

Watts FleetResult::power_in(int hour) const {
  Watts power;
  for (const RacksAccount& each : accounts) power += each.power[hour];
  return power;
}

std::optional<bool> FleetResult::is_hall_ready() const {
  bool is_known = false;
  for (const RacksAccount& each : accounts) {
    if (each.hall && (each.hall->sheet.is_ready() == false || hall_share > 1 + 1e-9)) return false;
    is_known = is_known || each.hall;
  }
  const auto is_unknown = [](const RacksAccount& each) { return each.hall && !each.hall->sheet.is_ready(); };
  return is_known && std::ranges::none_of(accounts, is_unknown) ? std::optional(true) : std::nullopt;
}

FleetResult::Place FleetResult::place_of(int gpu) const {
  int before = 0;
  std::size_t kind = 0;
  for (; gpu >= racks[kind].gpus(); ++kind) {
    gpu -= racks[kind].gpus();
    before += racks[kind].count;
  }
  const System& system = racks[kind].system;
  return {kind, before + gpu / system.gpus_per_rack(), gpu % system.gpus_per_rack() / system.tray.gpus};
}

std::vector<std::string> FleetResult::shortfalls() const {
  constexpr double kFewTurnedAway = 0.999;
  std::vector<std::string> lines;
  for (const FleetService& each : services) {
    const std::string name = quote(each.name);
    if (!each.refusal.empty()) {
      lines.push_back(fmt::format("{}: {}", name, each.refusal));
    } else if (each.falls_short()) {
      const double served = each.day.total().served_share();
      const std::string has =
          each.report ? fmt::format("has {} of the {} GPUs that it needs, which carry {} of its peak",
                                    each.report->gpus(), each.gpus_needed, show_percent(each.capacity))
                      : fmt::format("has none of the {} GPUs that it needs", each.gpus_needed);
      lines.push_back(fmt::format(
          "{} {}{}", name, has,
          hours == 0 ? ""
                     : fmt::format("; with what others leave idle, {} of its requests are served",
                                   served < kFewTurnedAway ? show_percent(served) : "over 99.9%")));
    } else if (each.lost.any()) {
      lines.push_back(
          fmt::format("{} has {} of the {} GPUs that it needs, which carry its peak without its {}", name,
                      each.report->gpus(), each.gpus_needed,
                      each.lost.spares ? (each.lost.headroom ? "full headroom and its spares" : "spares")
                                       : "full headroom"));
    }
  }
  return lines;
}

std::vector<std::string> FleetResult::excesses() const {
  std::vector<std::string> lines;
  for (const FleetService& each : services) {
    if (each.falls_short() || each.asked <= each.capacity * kLuckyRate) continue;
    lines.push_back(
        fmt::format("the tenants of {} ask for up to {} requests a second, and those over their shares are "
                    "turned away beyond {}; without its request_rate, it is sized for them all",
                    quote(each.name), show(each.asked * each.peak_rate.value()),
                    show(each.capacity * each.peak_rate.value())));
  }
  return lines;
}

Outcome FleetResult::outcome() const {
  std::vector<std::string> lines = shortfalls();
  if (sum(&FleetRacks::needed) > sum(&FleetRacks::count))
    lines.push_back(fmt::format("the services need {} racks, and have {}", sum(&FleetRacks::needed),
                                sum(&FleetRacks::count)));
  if (is_hall_ready() == false) {
    const std::size_t before = lines.size();
    for (const RacksAccount& each : accounts) {
      if (each.hall && each.hall->outcome().is_no) add_once(lines, each.hall->outcome().warnings.back());
    }
    if (lines.size() == before)
      lines.push_back(
          fmt::format("the racks together need {} of what the hall takes", show_percent(*hall_share)));
  }
  Outcome outcome{.is_no = !lines.empty()};
  for (const FleetService& each : services) {
    for (const std::string& loss : each.report ? each.report->losses : std::vector<std::string>())
      outcome.losses.push_back(each.name + ": " + loss);
  }
  outcome.warnings = excesses();
  if (outcome.is_no) outcome.warnings.push_back(join(lines, "; "));
  return outcome;
}

}  // namespace racktwin
