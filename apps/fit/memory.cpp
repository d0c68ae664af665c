// Refits data/memory/fitted.toml, and prints the errors on models that were left out of the fit.
#include <algorithm>
#include <cmath>

#include "main.hpp"
#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/calibration/memory_fit.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

void print_errors(const std::vector<CacheReport>& reports) {
  const std::vector<double> errors = left_out_cache_errors(reports);
  fmt::print("{:<60}{:<10}{:<6}{:<11}{:>10}{:>10}\n", "checkpoint", "weights", "cache", "worker", "tokens",
             "left out");
  double worst = 0;
  for (std::size_t at = 0; at < reports.size(); ++at) {
    const ServingQuestion& question = reports[at].question;
    fmt::print("{:<60}{:<10}{:<6}{:<11}{:>10}{:>+9.1f}%\n", reports[at].checkpoint,
               name_of(main_format(question.service->model)), name_of(question.service->cache_format),
               to_string(question.deployment), reports[at].tokens, 100 * errors[at]);
    worst = std::max(worst, std::abs(errors[at]));
  }
  const ErrorSummary error = summarise_errors(errors);
  fmt::print("{} deployments: median {:.1f}%, p90 {:.1f}%, worst {:.1f}%\n", error.rows, 100 * error.median,
             100 * error.p90, 100 * worst);
}

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 2, 3, "MEASUREMENTS_FOLDER MODELS_FOLDER [OUTPUT_FOLDER]");
  const std::vector<CacheReport> reports = load_cache_reports(arguments[0], arguments[1]);
  print_errors(reports);
  const std::string text =
      "# Written by racktwin-fit-memory. docs/memory.md has the formulas.\nformat = 1\n" +
      write_coefficients(fit_working_memory(reports), working_memory_coefficients());
  if (arguments.size() == 2) {
    fmt::print("\n{}", text);
  } else {
    write_file(arguments[2] + "/fitted.toml", text);
  }
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
