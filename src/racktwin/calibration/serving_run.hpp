#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "racktwin/io/table_reader.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {

// A row of a serving table: a benchmark run, described but not yet predicted.
struct ServingRun {
  std::shared_ptr<const Service> service;  // with default options
  ServingOptions options;
  Deployment deployment;
  Workload load;
  std::optional<double> percentile;  // of the reported latencies; empty for the mean
};

struct ServingFigures {
  Seconds ttft;
  std::optional<Seconds> tpot;
  PerSecond output_per_gpu;
};

// Reads only the columns that describe a run, and loads each system, model and engine once.
class ServingRunReader {
 public:
  static std::vector<std::string> columns();

  // The names stand in for a column that is absent or a cell that is empty.
  // An engine's file also stands in for the built-in engine whose kernels it runs.
  ServingRunReader(std::string system, std::string engine);

  ServingRun read(const TableReader& row);

 private:
  std::string engine_of(const TableReader& row) const;
  std::shared_ptr<const Service> service_of(const TableReader& row);

  std::string system_;
  std::string engine_;
  std::string replaced_engine_;
  // A name that fails is not tried again: the try may be a download.
  std::map<std::string, std::variant<Model, std::string>> models_;
  std::map<std::vector<std::string>, std::shared_ptr<const Service>> services_;
};

// Throws Infeasible if the run was overloaded.
ServingFigures figures_of(const ServingRun& run, const Measurement& measured);

// `timing` replaces the engine's own.
Service service_for(const ServingRun& run, const std::optional<EngineTiming>& timing);
ServingFigures predict(const ServingRun& run, const std::optional<EngineTiming>& timing = std::nullopt);

}  // namespace racktwin
