#pragma once

#include <functional>

#include "racktwin/api/serving_result.hpp"
#include "racktwin/serving/time_series.hpp"
#include "racktwin/workload/trace/trace.hpp"

namespace racktwin {

struct ReplayRequest {
  ServingSetup setup;
  std::string system = kDefaultSystem;
  Deployment deployment;
  TraceOptions trace;
  std::string failure_rates;
  std::string requests_csv;  // paths to write, if not empty
  std::string timeline;
  std::function<void(double)> progress = [](double) {};
};

// A line for each reason that rows were skipped or requests rejected or lost.
std::vector<std::string> trace_losses(const TraceSummary& trace, const Measurement& measurement,
                                      int max_context);

struct ReplayResult : ServingResult {
  TraceSummary trace;
  TimeSeries series;
  int max_context = 0;

  std::vector<std::string> losses() const { return trace_losses(trace, measurement, max_context); }
};

ReplayResult replay(const ReplayRequest& request);
std::string to_json(const ReplayResult& result);

// For commands that replay as part of their work.
ServingResult trace_result(const ServingSetup& setup, const ResolvedSetup& resolved,
                           const PricedDeployment& priced, Measurement measurement,
                           const TraceSummary& trace);

}  // namespace racktwin
