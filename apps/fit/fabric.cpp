// Refits data/fabric, data/networks and data/collectives, and prints the errors on samples that were left out
// of the fit.
#include "main.hpp"
#include "racktwin/calibration/collective_fit.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

void print_errors(const std::vector<TransferSample>& samples, const std::vector<TransferCost>& left_out) {
  fmt::print("{:<38}{:>6}{:>9}{:>9}{:>9}\n", "Left out of the fit", "rows", "median", "p90", "bias");
  for (const auto& [slice, error] : errors_by_slice(samples, left_out)) {
    fmt::print("{:<38}{:>6}{:>8.1f}%{:>8.1f}%{:>+8.1f}%\n", slice, error.rows, 100 * error.median,
               100 * error.p90, 100 * error.bias);
  }
}

void print_sites(const std::vector<TransferSample>& samples, const FabricFit& fit) {
  std::map<std::string, std::vector<double>> errors;
  for (std::size_t row = 0; row < samples.size(); ++row) {
    if (samples[row].slice == kPlainAcross)
      errors[samples[row].site].push_back(fit.left_out[row].time / samples[row].measured - 1);
  }
  fmt::print("\n{:<38}{:>6}{:>9}{:>9}{:>9}{:>17}\n", "Across domains, the site left out", "rows", "median",
             "p90", "bias", "in 80% interval");
  double held = 0;
  int all = 0;
  for (const auto& [site, share_and_rows] : fit.held_by_site) {
    const auto [share, rows] = share_and_rows;
    const ErrorSummary error = summarise_errors(errors.at(site));
    fmt::print("{:<38}{:>6}{:>8.1f}%{:>8.1f}%{:>+8.1f}%{:>16.1f}%\n", site, rows, 100 * error.median,
               100 * error.p90, 100 * error.bias, 100 * share);
    held += share * rows;
    all += rows;
  }
  if (all > 0) fmt::print("{:<38}{:>6}{:>43.1f}%\n", "all", all, 100 * held / all);
}

template <typename Files>
void write_files(const Files& files, const std::string& folder) {
  for (const auto& [name, coefficients] : files)
    write_file(fmt::format("{}/{}.toml", folder, name), to_toml(coefficients));
}

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 1, 2, "MEASUREMENTS_FOLDER [DATA_FOLDER]");
  const std::vector<TransferSample> samples = load_transfer_samples(arguments[0]);
  const FabricFit fit = fit_fabric(samples, arguments[0]);
  print_errors(samples, fit.left_out);
  print_sites(samples, fit);
  if (arguments.size() == 2) {
    write_files(fit.files.links, arguments[1] + "/fabric");
    write_files(fit.files.networks, arguments[1] + "/fabric");
    write_files(fit.files.kinds, arguments[1] + "/networks");
    write_file(arguments[1] + "/collectives/intervals.toml", to_toml(fit.files.spreads));
  }
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
