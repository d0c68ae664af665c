#pragma once

#include <string>

#include "cli/command.hpp"
#include "racktwin/api/serving_result.hpp"

// The parts of a serving report that estimate, replay and plan share.
namespace racktwin::cli {

std::string describe(const ServingContext& context);
std::string describe(const Workload& load);
std::string describe(const Targets& targets);
// Such as "prefill 10xdep4 + decode dep32".
std::string describe(const Deployment& deployment);
std::string show_dollars(double dollars);
// A mean, or "-" where there are no samples.
std::string show_mean(const Histogram& times);

void print_latencies(const ServingResult& result);
void print_totals(const ServingResult& result);
// Where each pool's step time and memory go.
void print_pools(const ServingResult& result);

// Names any shortfall on standard error. An overload or a missed target is an answer of no.
Exit verdict(const ServingResult& result);

}  // namespace racktwin::cli
