#pragma once

#include "racktwin/launch/writer.hpp"

namespace racktwin::launch {

inline constexpr int kMostExportedWorkers = 4096;

// The load of the first run that confirms a prediction, on one copy of the deployment.
struct BenchmarkLoad {
  BenchmarkOrder order;
  double load = 1;  // clients, or requests a second
};

struct ServingOrder {
  const Service& service;
  Deployment deployment;  // with every limit set
  std::string checkpoint;
  std::optional<int> max_context;
  BenchmarkLoad benchmark;
  // Those of `racktwin calibrate` after its files.
  std::vector<std::string> calibrate_arguments;
};

// The workers' scripts and settings, the Slurm job, and the benchmark. Throws Infeasible for a layout that
// the engine cannot run.
Bundle serving_files(const ServingOrder& order);

}  // namespace racktwin::launch
