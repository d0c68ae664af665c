#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/serving/measurement.hpp"
#include "racktwin/serving/priced_deployment.hpp"

namespace racktwin {

struct Refusal {
  std::string pool, rule, mend;

  friend bool operator==(const Refusal&, const Refusal&) = default;
};

// Whether the engine starts some pools, by the rules in its file.
struct Start {
  std::vector<Refusal> refusals;
  std::vector<std::string> doubts;

  // Empty where it is not known.
  std::optional<bool> starts() const {
    return refusals.empty() && !doubts.empty() ? std::nullopt : std::optional(refusals.empty());
  }
};

// Of one pool, whose ranks each decode up to `decoding` requests at once, behind workers of `prefill_stages`.
Start check_start(const WorkerModel& worker, double decoding, int prefill_stages);
// An engine's limits may lie far above what a load asks of it, so batches are taken from the measurement.
Start check_start(const PricedDeployment& priced, const Measurement& measurement);

// Whether the engine, to start such a pool, gathers every token on every rank in place of an exchange.
bool gathers_tokens(const Service& service, WorkerRole role, const Layout& layout);

// Whether a rank's cache holds one request as long as the model's context.
bool holds_whole_context(const WorkerModel& worker);

}  // namespace racktwin
