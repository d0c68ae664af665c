#pragma once

#include <string>
#include <vector>

#include "racktwin/facility/serving_power.hpp"

// Fits a GPU's power to measured watts: joules per token times the measured tokens in a second. The simulator
// gives only each token's work, so that the engines' timing hardly bears on the fit.
namespace racktwin {

struct EnergySample {
  std::string model, system;
  std::string deployment;  // the same for all loads
  Gpu gpu;
  std::vector<Duty> duties;  // as simulated
  // Output tokens, for each GPU whose energy was measured.
  PerSecond simulated, measured;
  Joules energy;  // of the GPUs alone, for each output token
};

// A table with a serving run's columns, a throughput and gpu_joules_per_output_token, which is of the GPUs
// that energy_of names: all, or decode. Every `stride`th row is simulated; the reason why one could not be
// goes to `skipped`.
std::vector<EnergySample> load_energy_samples(const std::string& path, std::vector<std::string>& skipped,
                                              int stride = 1);

enum class Throughput { measured, simulated };

// Predicted over measured joules per token, less 1.
double energy_error(const EnergySample& sample, const PowerWeights& weights, Throughput throughput);

PowerWeights fit_power_weights(const std::vector<EnergySample>& samples);

// For each sample, weights that were fitted without any sample of the same `key`.
std::vector<PowerWeights> left_out_weights(const std::vector<EnergySample>& samples,
                                           std::string EnergySample::* key);

// Of each sample under its own weights.
std::vector<double> energy_errors(const std::vector<EnergySample>& samples,
                                  const std::vector<PowerWeights>& weights, Throughput throughput);

}  // namespace racktwin
