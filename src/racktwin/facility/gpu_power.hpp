#pragma once

#include <functional>
#include <string>

#include "racktwin/cost/step_time.hpp"
#include "racktwin/facility/rack_power.hpp"
#include "racktwin/io/coefficient.hpp"

// A GPU's power from its work:
//   P = idle + (max - idle) * r * [(b * busy + a * arithmetic) * f * V(f)^2 + m * memory + w * wire]
// f is the clock over the uncapped clock. The voltage V falls in proportion to it, as far as caps were
// measured on that GPU. Work that would pass the rating at full clock is scaled to it: the kernels were timed
// under the GPU's own limit. r and the measured caps are in data/power/gpus.toml.
namespace racktwin {

// Shares of a span of time, each from 0 to 1.
struct GpuUse {
  double busy = 0;        // the cores work, and wait on neither a launch, a message nor the host
  double arithmetic = 0;  // of the dense peak at the clock in force
  double memory = 0;      // of the peak HBM bandwidth
  double wire = 0;        // of the links' peak
};

// `work` was done in `gpu_time`: a step's period times the pipeline stages that shared it.
GpuUse gpu_use(const StepTime& work, Seconds gpu_time);
inline GpuUse gpu_use(const StepTime& step) {
  return gpu_use(step, step.total());
}

// b, a, m and w above.
struct PowerWeights {
  double busy = 0;
  double arithmetic = 0;
  double memory = 0;
  double wire = 0;
};

Coefficients<PowerWeights> power_coefficients();
// From data/power.
const PowerWeights& fitted_power_weights(const Gpu& gpu);

inline constexpr double kLowestClock = 0.05;

// `use` is of work priced at that clock.
Watts gpu_power(const Gpu& gpu, const GpuUse& use, double clock, const PowerWeights& weights);
inline Watts gpu_power(const Gpu& gpu, const GpuUse& use, double clock = 1) {
  return gpu_power(gpu, use, clock, fitted_power_weights(gpu));
}

// Work priced at full clock, as it would go at a lower one, with its bounds against the lowered peaks. HBM
// has a clock of its own, and suffers only once the cores are too slow to keep it busy.
StepTime slowed(const StepTime& step, double clock);

// The deepest cap that measurements of whole jobs on such a GPU support, or else its rating. No deeper
// one is recommended.
Watts deepest_measured_cap(const Gpu& gpu);
// For the assumptions of a result whose speed was priced under this cap.
std::string power_cap_assumption(const Gpu& gpu, Watts cap);

Watts least_power_cap(const Gpu& gpu);
// Throws InputError unless the GPU can be set to this cap.
void check_power_cap(const Gpu& gpu, Watts cap);

// The highest clock at which the work draws no more than `cap`. `use_at(clock)` is called about ten times.
double clock_under_cap(const Gpu& gpu, Watts cap, const std::function<GpuUse(double)>& use_at);
// The same through slowed().
double clock_under_cap(const Gpu& gpu, Watts cap, const StepTime& step);

}  // namespace racktwin
