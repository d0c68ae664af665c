#include "racktwin/facility/gpu_power.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

// The clock below which HBM is starved: an H200 needs some 550 W to stream at its full rate (arXiv
// 2604.11391).
constexpr double kMemoryKnee = 0.8;
// The best GEMMs reach 72% of the peak, so that this much work keeps the cores busy all the time.
constexpr double kAttainedPeak = 0.72;
// Assumed: a cap must leave this share of the range above idle.
constexpr double kLeastCapShare = 0.1;

// HBM takes some 3 pJ a bit, which sets its lower bound.
constexpr std::array<Coefficient<PowerWeights>, 4> kCoefficients = {{
    {"busy", &PowerWeights::busy, 0, 1, "share of the range above idle that working cores draw"},
    {"arithmetic", &PowerWeights::arithmetic, 0, 5, "the same, added at the dense peak"},
    {"memory", &PowerWeights::memory, 0.2, 1, "the same, added at peak HBM bandwidth"},
    {"wire", &PowerWeights::wire, 0.02, 0.15, "the same, added at peak link bandwidth"},
}};

struct GpuFacts {
  double range_share = 1;
  double deepest_cap_share = 1;
  Watts least_cap;
};

const GpuFacts& facts_of(const Gpu& gpu) {
  static const std::map<std::string, GpuFacts> kFacts = [] {
    std::map<std::string, GpuFacts> all;
    const Settings gpus = open_settings("power", "power model", "gpus").table("gpu");
    for (const std::string& name : gpus.keys()) {
      const Settings table = gpus.table(name);
      all[name] = {table.has("range_share") ? table.number("range_share", 0.1, 1) : 1,
                   table.number("deepest_cap_share", 0.1, 1),
                   table.has("least_cap") ? table.positive<Watts>("least_cap") : Watts()};
    }
    return all;
  }();
  static const GpuFacts kUnmeasured;
  const auto found = kFacts.find(gpu.kernels);
  return found == kFacts.end() ? kUnmeasured : found->second;
}

// The voltage stops falling where dense work meets the deepest measured cap, at which its share of the range
// is f * V^2 = V^3. Beyond that a lower clock saves no energy.
double voltage_at(const Gpu& gpu, const GpuFacts& facts, double clock) {
  if (clock >= 1 || gpu.max_power <= gpu.idle_power) return 1;
  const double share =
      (gpu.max_power * facts.deepest_cap_share - gpu.idle_power) / (gpu.max_power - gpu.idle_power);
  return std::max(clock, std::cbrt(share));
}

double bandwidth_share(double clock) {
  return std::min(1.0, clock / kMemoryKnee);
}

}  // namespace

GpuUse gpu_use(const StepTime& work, Seconds gpu_time) {
  if (gpu_time <= Seconds()) return {};
  // The two overlap: small messages are nearly all floor.
  const Seconds waiting = std::max(work.fixed, work[Work::communication]);
  const auto share = [&](Seconds part) { return std::clamp(part / gpu_time, 0.0, 1.0); };
  return {share(work.total() - work.host - waiting), share(work.arithmetic_bound), share(work.memory_bound),
          share(work.wire_bound)};
}

Coefficients<PowerWeights> power_coefficients() {
  return kCoefficients;
}

const PowerWeights& fitted_power_weights(const Gpu& gpu) {
  const auto read = [](Software software) {
    return read_coefficients<PowerWeights>(
        open_settings("power", "power model", measured_file("gpu", software)), kCoefficients);
  };
  static const std::array kWeights = {read(Software::cuda), read(Software::rocm)};
  return kWeights[static_cast<std::size_t>(gpu.software)];
}

Watts gpu_power(const Gpu& gpu, const GpuUse& use, double clock, const PowerWeights& weights) {
  const double cores = weights.busy * use.busy + weights.arithmetic * use.arithmetic;
  const double memory = weights.memory * use.memory;
  const double wire = weights.wire * use.wire;
  const GpuFacts& facts = facts_of(gpu);
  const double voltage = voltage_at(gpu, facts, clock);
  const double activity = cores * clock * voltage * voltage + memory * bandwidth_share(clock) + wire;
  return gpu.idle_power + (gpu.max_power - gpu.idle_power) *
                              (activity / std::max(1 / facts.range_share, cores + memory + wire));
}

StepTime slowed(const StepTime& step, double clock) {
  const Seconds kernels = step.total() - step.host - step[Work::communication];
  if (clock >= 1 || kernels <= Seconds()) return step;
  // Floors and latencies are counts of cycles too. Only the time that bytes take at HBM's peak is not.
  const Seconds computing = std::min(kernels, step.arithmetic_bound / kAttainedPeak + step.fixed);
  const Seconds streaming = std::min(kernels - computing, step.memory_bound);
  const Seconds added =
      (kernels - streaming) * (1 / clock - 1) + streaming * (1 / bandwidth_share(clock) - 1);
  StepTime slow = step;
  for (Seconds& part : slow.by_work) part *= 1 + added / kernels;
  slow[Work::communication] = step[Work::communication];
  slow.slowest_stage *= 1 + added / step.total();
  slow.fixed *= 1 / clock;
  slow.arithmetic_bound *= 1 / clock;
  slow.memory_bound *= 1 / bandwidth_share(clock);
  return slow;
}

Watts deepest_measured_cap(const Gpu& gpu) {
  const double share = facts_of(gpu).deepest_cap_share;
  if (share >= 1) return gpu.max_power;
  return std::min(gpu.max_power,
                  std::max(least_power_cap(gpu), Watts(std::round(gpu.max_power.value() * share))));
}

std::string power_cap_assumption(const Gpu& gpu, Watts cap) {
  const Watts deepest = deepest_measured_cap(gpu);
  if (cap >= deepest) {
    return fmt::format(
        "each step's clock falls until it draws {:.0f} W, along a curve that a few published jobs on H100 "
        "and "
        "GB200 check",
        cap.value());
  }
  return fmt::format(
      "a cap of {:.0f} W is beyond the evidence, {}: the voltage is taken to fall no further, so speed "
      "falls with the power above idle; measure before relying on it",
      cap.value(),
      deepest < gpu.max_power ? fmt::format("which ends at {:.0f} W", deepest.value())
                              : "as none was measured on this GPU");
}

Watts least_power_cap(const Gpu& gpu) {
  const Watts workable(
      std::ceil((gpu.idle_power + (gpu.max_power - gpu.idle_power) * kLeastCapShare).value()));
  return std::min(gpu.max_power, std::max(workable, facts_of(gpu).least_cap));
}

void check_power_cap(const Gpu& gpu, Watts cap) {
  const Watts least = least_power_cap(gpu);
  if (cap >= least && cap <= gpu.max_power) return;
  throw InputError("{} is out of range for one {} GPU; give {:.0f}W to {:.0f}W", show(cap), gpu.name,
                   least.value(), gpu.max_power.value());
}

// False position with the Illinois rule. The low end always keeps within the cap.
double clock_under_cap(const Gpu& gpu, Watts cap, const std::function<GpuUse(double)>& use_at) {
  constexpr int kMostSteps = 40;
  constexpr double kCloseEnough = 1e-4;
  const auto excess = [&](double clock) { return gpu_power(gpu, use_at(clock), clock) / cap - 1; };
  double high = 1;
  double over = cap < gpu.max_power ? excess(high) : 0;
  if (over <= 0) return high;
  double low = kLowestClock;
  double under = excess(low);
  bool moved_low = false;
  for (int step = 0; step < kMostSteps && under < 0; ++step) {
    const double clock = (low * over - high * under) / (over - under);
    const double found = excess(clock);
    if (found <= 0 && found > -kCloseEnough) return clock;
    const bool moves_low = found <= 0;
    (moves_low ? low : high) = clock;
    (moves_low ? under : over) = found;
    if (step > 0 && moves_low == moved_low) (moves_low ? over : under) /= 2;
    moved_low = moves_low;
  }
  return low;
}

double clock_under_cap(const Gpu& gpu, Watts cap, const StepTime& step) {
  return clock_under_cap(gpu, cap, [&](double clock) { return gpu_use(slowed(step, clock)); });
}

}  // namespace racktwin
