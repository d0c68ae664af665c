#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/serving/deployment.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// One run of a benchmark client. Figures are means over the requests that succeeded; zero if not reported.
struct BenchmarkResult {
  std::string origin;  // the file, and the line or the run's number
  std::string model;
  Workload load;
  double ttft_ms = 0;
  double tpot_ms = 0;
  double output_tok_s = 0;  // of the whole server
  double failed = 0;        // requests

  // Only SGLang's client records the server.
  std::string engine;
  std::optional<PoolSettings> workers;
  std::optional<Format> cache_format;
  ServingOptions options;
};

// Reads what vLLM's and SGLang's clients, AIPerf and GuideLLM write. Nothing if the file is a table of
// another kind.
std::optional<std::vector<BenchmarkResult>> read_benchmark_results(const std::string& path);

}  // namespace racktwin
