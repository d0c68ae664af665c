// What other programs wrote: nccl-tests, nvidia-smi and benchmark clients.
#include "harness.hpp"
#include "racktwin/calibration/benchmark_result.hpp"
#include "racktwin/diagnostics/nccl_check.hpp"
#include "racktwin/diagnostics/nccl_folder.hpp"

namespace racktwin::fuzz {
namespace {

void nccl(const std::string& text) {
  for (const NcclRun& run : read_nccl_log(file_with(text)).runs) {
    require(infer_ranks(run, infer_operation(run)).value_or(1) > 0, "a run has ranks");
    for (const NcclRow& row : run.rows) require(row.time > Seconds(), "a row takes time");
  }
}

// Slower, as it prices each row.
void nccl_checked(const std::string& text) {
  static const System system = load_system("gb200-nvl72");
  static const CheckOptions options{.system = system, .default_system = system};
  const NcclLog log = read_nccl_log(file_with(text));
  if (!log.gpus.empty()) check_links("links", log.gpus, options);
  check_runs({log}, {}, options);
}

void nccl_folder(const std::string& text) {
  const std::string path = file_with(text, "logs/job.log");
  const GatheredLogs found = gather_logs({path.substr(0, path.rfind('/'))});
  require(found.paths.size() == found.logs.size(), "each log has its path");
}

void benchmark(const std::string& text) {
  const auto results = read_benchmark_results(file_with(text));
  if (!results) return;
  for (const BenchmarkResult& result : *results)
    require(result.load.input.least > 0 && result.load.output.least > 0, "requests have tokens");
}

}  // namespace

Parsers parsers() {
  return {
      {"nccl", nccl}, {"nccl-checked", nccl_checked}, {"nccl-folder", nccl_folder}, {"benchmark", benchmark}};
}

}  // namespace racktwin::fuzz
