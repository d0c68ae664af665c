// Refits data/power, and prints the errors on deployments and models that were left out of the fit.
#include <map>

#include "main.hpp"
#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/calibration/power_fit.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

// Of all samples, and of those of each `group`.
void print_errors(const std::vector<EnergySample>& samples, const std::vector<double>& errors,
                  std::string EnergySample::* group, const char* title) {
  std::map<std::string, std::vector<double>> slices = {{"", errors}};
  for (std::size_t at = 0; at < samples.size(); ++at) slices[samples[at].*group].push_back(errors[at]);
  fmt::print("{:<52}{:>6}{:>9}{:>9}{:>9}\n", title, "rows", "median", "p90", "bias");
  for (const auto& [name, slice] : slices) {
    const ErrorSummary error = summarise_errors(slice);
    fmt::print("  {:<50}{:>6}{:>8.1f}%{:>8.1f}%{:>+8.1f}%\n", name.empty() ? "all" : name, error.rows,
               100 * error.median, 100 * error.p90, 100 * error.bias);
  }
}

// Returns the text of its file.
std::string fit_to(const std::vector<EnergySample>& samples) {
  const std::vector<PowerWeights> by_deployment = left_out_weights(samples, &EnergySample::deployment);
  print_errors(samples, energy_errors(samples, by_deployment, Throughput::measured), &EnergySample::system,
               "Watts, deployments left out");
  print_errors(samples,
               energy_errors(samples, left_out_weights(samples, &EnergySample::model), Throughput::measured),
               &EnergySample::model, "Watts, a model left out");
  print_errors(samples, energy_errors(samples, by_deployment, Throughput::simulated), &EnergySample::system,
               "Joules per token, at the simulated throughput");
  return "# Written by racktwin-fit-power. docs/power.md has the formula.\nformat = 1\n" +
         write_coefficients(fit_power_weights(samples), power_coefficients());
}

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 1, 2, "MEASUREMENTS_FOLDER [OUTPUT_FOLDER]");
  std::vector<std::string> skipped;
  std::map<Software, std::vector<EnergySample>> by_software;
  for (const char* table : {"energy", "serving_wide", "serving_mi355x"}) {
    for (EnergySample& sample : load_energy_samples(fmt::format("{}/{}.csv", arguments[0], table), skipped))
      by_software[sample.gpu.software].push_back(std::move(sample));
  }
  for (const std::string& reason : skipped) fmt::print(stderr, "skipped {}\n", reason);
  if (by_software.empty()) throw InputError("{} has no row with energy that can be simulated", arguments[0]);
  for (const auto& [software, samples] : by_software) {
    const std::string text = fit_to(samples);
    if (arguments.size() == 1) {
      fmt::print("\n{}\n", text);
    } else {
      write_file(fmt::format("{}/{}.toml", arguments[1], measured_file("gpu", software)), text);
    }
  }
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
