// Refits data/fabric, and prints the errors on samples that were left out of the fit.
#include "main.hpp"
#include "racktwin/calibration/collective_fit.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

void print_errors(const std::vector<TransferSample>& samples, const std::vector<Seconds>& left_out) {
  fmt::print("{:<38}{:>6}{:>9}{:>9}{:>9}\n", "Left out of the fit", "rows", "median", "p90", "bias");
  for (const auto& [slice, error] : errors_by_slice(samples, left_out)) {
    fmt::print("{:<38}{:>6}{:>8.1f}%{:>8.1f}%{:>+8.1f}%\n", slice, error.rows, 100 * error.median,
               100 * error.p90, 100 * error.bias);
  }
}

template <typename Files>
void write_files(const Files& files, const std::string& folder) {
  for (const auto& [name, coefficients] : files)
    write_file(fmt::format("{}/{}.toml", folder, name), to_toml(coefficients));
}

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 1, 2, "MEASUREMENTS_FOLDER [OUTPUT_FOLDER]");
  const std::vector<TransferSample> samples = load_transfer_samples(arguments[0]);
  const FabricFit fit = fit_fabric(samples, arguments[0]);
  print_errors(samples, fit.left_out);
  if (arguments.size() == 2) {
    write_files(fit.files.links, arguments[1]);
    write_files(fit.files.networks, arguments[1]);
  }
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
