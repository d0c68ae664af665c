#pragma once

#include "racktwin/api/serving_result.hpp"
#include "racktwin/api/table.hpp"

namespace racktwin {

struct EstimateRequest {
  ServingSetup setup;
  std::string system = kDefaultSystem;
  Deployment deployment;
  LoadChoice load;
  std::string failure_rates;
};

struct EstimateResult : ServingResult {
  Workload load;
};

EstimateResult estimate(const EstimateRequest& request);
std::string to_json(const EstimateResult& result);
ResultJson estimate_json(const EstimateResult& result);

// The system and engine stand in for a column that is absent.
AnsweredTable estimate_table(
    const std::string& path, const std::string& system, const std::string& engine,
    const std::function<void(double)>& progress = [](double) {});

// For commands that estimate as part of their work.
void check_size(const Deployment& deployment);
// The GPUs that faults are numbered over, and spares taken from, where no budget is given.
int default_cluster(const System& system, const Deployment& deployment);
ResolvedSetup resolve_for(const ServingSetup& setup, const std::string& system, const Deployment& deployment);
EstimateResult estimate_result(const ServingSetup& setup, const ResolvedSetup& resolved,
                               const PricedDeployment& priced, const LoadChoice& choice, const Workload& load,
                               Measurement measurement);
// Empty unless an expert-parallel worker is wider than a server's domain and narrower than the system's.
std::optional<DomainWorth> domain_worth(const Service& service, const Deployment& deployment,
                                        const Workload& load);

}  // namespace racktwin
