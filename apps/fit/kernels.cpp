// Refits data/kernels from measurements, and prints the errors on the rows held out.
#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <vector>

#include "main.hpp"
#include "racktwin/calibration/kernel_fitter.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

constexpr std::string_view kUsage =
    "usage: racktwin-fit-kernels [--score-only] MEASUREMENTS_FOLDER COEFFICIENTS_FOLDER";

void refit(const std::string& measurements, std::vector<MeasuredGpu>& gpus) {
  std::vector<KernelFits> fits(gpus.size());
  for (const std::string& table : kernel_tables()) {
    read_kernel_table(measurements, table, gpus);
    parallel_for(gpus.size(), [&](std::size_t at) { fit_kernels(gpus[at], fits[at]); });
  }
  for (std::size_t at = 0; at < gpus.size(); ++at) {
    const double int8_share = load_kernel_file(load_system(gpus[at].system).gpu.kernels).int8_share;
    write_file(gpus[at].gpu.kernels, to_toml(KernelFile{fits[at], int8_share}));
  }
}

void print_scores(const std::string& measurements, std::vector<MeasuredGpu>& gpus) {
  fmt::print(
      "Median error on the rows held out, in percent: all rows / typical rows (their signed median)\n\n");
  fmt::print("{:21}", "");
  for (const MeasuredGpu& each : gpus) fmt::print("{:>21}", each.system);
  for (const std::string& table : kernel_tables()) {
    read_kernel_table(measurements, table, gpus);
    std::vector<KernelScore> scores(gpus.size());
    parallel_for(gpus.size(), [&](std::size_t at) { scores[at] = score_kernels(gpus[at]); });
    fmt::print("\n{:21}", table);
    for (const KernelScore& score : scores) {
      const std::string cell = fmt::format("{:.1f} / {:4.1f} ({:+.1f})", 100 * score.all.median,
                                           100 * score.typical.median, 100 * score.typical.bias);
      fmt::print("{:>21}", score.all.rows > 0 ? cell : "-");
    }
  }
  fmt::print("\n");
}

int run(std::vector<std::string> arguments) {
  if (std::erase(arguments, "--help") > 0) {
    fmt::print("{}\n", kUsage);
    return 0;
  }
  const bool score_only = std::erase(arguments, "--score-only") > 0;
  if (arguments.size() != 2) throw InputError("{}", kUsage);
  for (const std::string& folder : arguments) {
    if (!is_folder(folder)) throw InputError("{} is not a folder; {}", folder, kUsage);
  }
  std::vector<MeasuredGpu> gpus = measured_gpus();
  for (MeasuredGpu& each : gpus) each.gpu.kernels = fmt::format("{}/{}.toml", arguments[1], each.gpu.kernels);
  // Several systems may share a GPU, and only one of them was measured.
  read_kernel_table(arguments[0], kernel_tables().front(), gpus);
  std::erase_if(gpus, [](const MeasuredGpu& each) { return each.rows.empty(); });
  if (!score_only) refit(arguments[0], gpus);
  print_scores(arguments[0], gpus);
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
