#pragma once

#include "racktwin/questions/launch_import.hpp"
#include "racktwin/questions/serving_result.hpp"
#include "racktwin/serving/time_series.hpp"

namespace racktwin {

struct ReplayRequest {
  ServingSetup setup;
  LoadChoice load;           // with a trace
  std::string requests_csv;  // paths to write, if not empty
  std::string timeline;
  LaunchChoice launch;
};
void declare(Schema& schema, ReplayRequest& request);

struct ReplayResult : ServingResult {
  TraceOptions options;
  TraceSummary trace;
  TimeSeries series;
  std::optional<ImportResult> imported;
};

ReplayResult replay(const ReplayRequest& request);

}  // namespace racktwin
