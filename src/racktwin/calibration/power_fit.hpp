#pragma once

#include <string>
#include <vector>

#include "racktwin/facility/serving_power.hpp"

// Fits a GPU's power to measured joules per token. The simulator gives each token's work and the table gives
// the tokens in a second, so that the engines' timing hardly bears on the fit.
namespace racktwin {

struct EnergySample {
  std::string model;
  Gpu gpu;
  std::vector<Duty> duties;  // as simulated
  // Output tokens, for each GPU.
  PerSecond simulated, measured;
  Joules energy;  // of the GPUs alone, for each output token
};

// A table with a serving run's columns, total_tok_s_per_gpu and gpu_joules_per_output_token. Every `stride`th
// row is simulated; the reason why one could not be goes to `skipped`.
std::vector<EnergySample> load_energy_samples(const std::string& path, std::vector<std::string>& skipped,
                                              int stride = 1);

enum class Throughput { measured, simulated };

// Predicted over measured joules per token, less 1.
double energy_error(const EnergySample& sample, const PowerWeights& weights, Throughput throughput);

PowerWeights fit_power_weights(const std::vector<EnergySample>& samples);

// Each sample's error under weights that were fitted to the other models.
std::vector<double> left_out_energy_errors(const std::vector<EnergySample>& samples, Throughput throughput);

}  // namespace racktwin
