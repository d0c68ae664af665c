#pragma once

#include "racktwin/options/schema.hpp"
#include "racktwin/serving/analytic/reuse.hpp"
#include "racktwin/workload/fit/profile.hpp"
#include "racktwin/workload/fit/rates.hpp"
#include "racktwin/workload/trace/trace.hpp"

namespace racktwin {

struct WorkloadRequest {
  TraceOptions trace;
  std::string out;  // a path to write, if not empty
};
void declare(Schema& schema, WorkloadRequest& request);

struct WorkloadResult {
  WorkloadRequest request;
  TraceSummary trace;
  std::int64_t sessions = 0;  // but for sub-agents; a request that stands alone is one
  bool are_sessions_inferred = false;
  std::optional<ArrivalRates> rates;
  std::vector<CacheReuse> reuse;
  LoadProfile recorded;
  Workload fitted;
  LoadProfile drawn;
  // With --out: those that plan for the trace's traffic, and for ten times as much. MODEL stands for a model.
  Arguments plan_argv, tenfold_argv;
  std::vector<std::string> misfits;  // the drawn means that are far from the trace's
  std::vector<std::string> losses;
  std::vector<std::string> assumptions;

  Outcome outcome() const;
};

WorkloadResult describe_workload(const WorkloadRequest& request);

}  // namespace racktwin
