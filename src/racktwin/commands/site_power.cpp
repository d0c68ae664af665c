#include "racktwin/commands/site_power.hpp"

#include <cmath>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/facility/gpu_power.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

// Caps fall in twelfths of the rating.
constexpr int kCapSteps = 12;
constexpr int kMostCopies = 1 << 30;

// From the rating down to the deepest cap that was measured.
std::vector<Watts> caps_to_try(const Gpu& gpu) {
  const Watts deepest = deepest_measured_cap(gpu);
  std::vector<Watts> caps = {gpu.max_power};
  for (int step = 1; caps.back() > deepest; ++step) {
    const Watts cap(10 * std::floor(gpu.max_power.value() * (kCapSteps - step) / kCapSteps / 10));
    if (cap < caps.back()) caps.push_back(std::max(deepest, cap));
  }
  return caps;
}

// For each NIC, a fat tree has a leaf's port, and a port at both ends of each link to a higher tier.
Watts network_power(const System& system, std::int64_t gpus) {
  static const Settings kSwitches = open_settings("power", "power model", "network");
  if (gpus <= system.gpus_per_domain()) return {};
  const int upper_tiers = gpus > kSwitches.count("two_tier_gpus", 1, kMostGpus) ? 2 : 1;
  const double ports = 1 + 2 * upper_tiers / system.scale_out.oversubscription;
  const double speed =
      system.scale_out.gpu_bandwidth() / kSwitches.positive<BytesPerSecond>("port_bandwidth");
  return kSwitches.positive<Watts>("port_power") * (ports * speed * static_cast<double>(gpus));
}

CapChoice fill_site(const System& system, int budget, Watts cap, Watts site_power) {
  const Watts each = wall_power_per_gpu(system, rack_design(system), cap) * budget;
  const auto needed = [&](int copies) {
    return each * copies + network_power(system, std::int64_t{copies} * budget);
  };
  CapChoice choice{.cap = cap};
  for (int step = kMostCopies / 2; step > 0; step /= 2) {
    if (needed(choice.copies + step) <= site_power) choice.copies += step;
  }
  choice.gpus = std::int64_t{choice.copies} * budget;
  choice.racks = divide_up<std::int64_t>(choice.gpus, system.gpus_per_rack());
  choice.provisioned = needed(choice.copies);
  return choice;
}

}  // namespace

// Stops once two caps in a row have done worse than the best.
CapSweep sweep_caps(const System& system, int budget, Watts site_power, const PlanUnderCap& plan_under) {
  CapSweep sweep;
  const std::vector<Watts> caps = caps_to_try(system.gpu);
  const auto count = static_cast<int>(caps.size());
  for (int step = 0; step < count && (sweep.caps.empty() || sweep.caps.size() < sweep.best + 3); ++step) {
    const Watts cap = caps[step];
    CapChoice choice = fill_site(system, budget, cap, site_power);
    if (choice.copies == 0) continue;
    const SystemPlans found =
        plan_under(step > 0 ? std::optional(cap) : std::nullopt, 1.0 * step / count, (step + 1.0) / count);
    if (const auto& chosen = found.best) {
      choice.output = chosen->output() * choice.copies;
      choice.drawn = chosen->power * choice.copies + network_power(system, choice.gpus);
    }
    if (sweep.caps.empty() || choice.output > sweep.caps[sweep.best].output) sweep.best = sweep.caps.size();
    sweep.caps.push_back(choice);
  }
  if (sweep.caps.empty()) {
    throw Infeasible(
        "{} cannot feed {} GPUs of {} at {:.0f} W each, and no deeper cap was measured; raise --site-power, "
        "or lower --gpus",
        show(site_power), budget, system.name, caps.back().value());
  }
  return sweep;
}

}  // namespace racktwin
