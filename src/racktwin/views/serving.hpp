#pragma once

#include "racktwin/questions/launch_export.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {

// The parts of a serving report that estimate, replay and plan share.
std::string describe(const ServingContext& context);
std::string describe(const Workload& load);
std::string describe(const Targets& targets);
// Such as "prefill 10xdep4 + decode dep32".
std::string describe(const Deployment& deployment);
std::string describe_evidence(const ServingResult& result);
// Such as "10 prefill workers of 4 GPUs (dep4), 1 decode worker of 32 GPUs (dep32)".
std::string in_words(const Deployment& deployment);
// With its intervals.
std::string describe_latency(const ServingResult& result);
std::string show_dollars(double dollars);
// A mean, or "-" where there are no samples.
std::string show_mean(const Histogram& times);

// Nothing, unless the answer is no.
void print_objections(Report& out, const ServingResult& result);
void print_latencies(Report& out, const ServingResult& result);
void print_totals(Report& out, const ServingResult& result);
// Where each pool's step time and memory go.
void print_pools(Report& out, const ServingResult& result);
// What happened when. Nothing for a run without timed faults.
void print_faults(Report& out, const ServingResult& result);
void print_export(Report& out, const std::optional<ExportResult>& exported);

Json serving_json(const ServingResult& result);
Json load_json(const Workload& load);
Json targets_json(const Targets& targets);
Json faults_json(const FaultReport& report);
void add_export(Json& json, const std::optional<ExportResult>& exported);

}  // namespace racktwin
