#pragma once

#include <array>

#include "racktwin/launch/writer.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin::launch {

inline constexpr int kMostExportedWorkers = 4096;

enum class ExportFormat { slurm, srt_slurm, dynamo };
inline constexpr std::array kExportFormatNames = {"slurm", "srt-slurm", "dynamo"};

// The first of the runs that `calibrate` takes, on one copy of the deployment.
struct BenchmarkLoad {
  BenchmarkOrder order;
  double load = 1;    // clients, or requests a second
  int under_way = 1;  // requests, on average
};

struct ServingOrder {
  const Service& service;  // of an engine that has a writer
  ExportFormat format = ExportFormat::slurm;
  Deployment deployment;
  std::vector<WorkerOrder> pools;
  int gpus_billed = 0;
  std::string checkpoint;
  const Workload& load;
  BenchmarkLoad benchmark;
  // Those of `racktwin calibrate` after its files.
  std::vector<std::string> calibrate_arguments;
};

// Whether requests are all alike, share nothing, and arrive in one way: what any client can send.
bool is_plain_load(const Workload& load);

// What the runs for `calibrate` measure: one replica of split pools; or else one worker, where it has an
// address of its own, or all of them.
Deployment benchmarked_copy(Deployment deployment, ExportFormat format);

// The files that start a deployment, and the benchmark. Throws Infeasible where the format cannot seat it.
Bundle serving_files(const ServingOrder& order);

}  // namespace racktwin::launch
