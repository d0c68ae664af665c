// Refits data/power, and prints the errors on models that were left out of the fit.
#include <set>

#include "main.hpp"
#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/calibration/power_fit.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

void print_errors(const std::vector<EnergySample>& samples, Throughput throughput, const char* title) {
  const std::vector<double> errors = left_out_energy_errors(samples, throughput);
  std::set<std::string> models = {""};
  for (const EnergySample& sample : samples) models.insert(sample.model);
  fmt::print("{:<42}{:>6}{:>9}{:>9}{:>9}\n", title, "rows", "median", "p90", "bias");
  for (const std::string& model : models) {
    std::vector<double> slice;
    for (std::size_t at = 0; at < samples.size(); ++at) {
      if (model.empty() || samples[at].model == model) slice.push_back(errors[at]);
    }
    const ErrorSummary error = summarise_errors(slice);
    fmt::print("  {:<40}{:>6}{:>8.1f}%{:>8.1f}%{:>+8.1f}%\n", model.empty() ? "all" : model, error.rows,
               100 * error.median, 100 * error.p90, 100 * error.bias);
  }
}

// Returns the text of its file.
std::string fit_to(const std::string& table) {
  std::vector<std::string> skipped;
  const std::vector<EnergySample> samples = load_energy_samples(table, skipped);
  for (const std::string& reason : skipped) fmt::print(stderr, "skipped {}\n", reason);
  if (samples.empty()) throw InputError("{} has no row that can be simulated", table);
  print_errors(samples, Throughput::measured, "Left out, at the measured throughput");
  print_errors(samples, Throughput::simulated, "Left out, at the simulated throughput");
  return "# Written by racktwin-fit-power. docs/power.md has the formula.\nformat = 1\n" +
         write_coefficients(fit_power_weights(samples), power_coefficients());
}

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 1, 2, "MEASUREMENTS_FOLDER [OUTPUT_FOLDER]");
  for (const auto& [table, software] :
       {std::pair("energy", Software::cuda), std::pair("serving_mi355x", Software::rocm)}) {
    const std::string text = fit_to(fmt::format("{}/{}.csv", arguments[0], table));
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
