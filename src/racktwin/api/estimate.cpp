#include "racktwin/api/estimate.hpp"

#include <algorithm>
#include <atomic>
#include <nlohmann/json.hpp>

#include "racktwin/api/priced_systems.hpp"
#include "racktwin/api/serving_notes.hpp"
#include "racktwin/api/timed_faults.hpp"
#include "racktwin/calibration/serving_run.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

constexpr int kServerDomain = 8;

std::string cell(double number) {
  return fmt::format("{:.6g}", number);
}

}  // namespace

void check_size(const Deployment& deployment) {
  if (1.0 * deployment.replicas * deployment.gpus_per_replica() > kMostGpus) {
    throw InputError("{} has over {} GPUs; use fewer workers or --replicas", to_string(deployment),
                     show_count(kMostGpus));
  }
}

int default_cluster(const System& system, const Deployment& deployment) {
  const int domain = system.gpus_per_domain();
  return std::max(kDefaultBudget,
                  round_up(gpus_spanned(deployment.shapes(), deployment.replicas, domain), domain));
}

ResolvedSetup resolve_for(const ServingSetup& setup, const std::string& system,
                          const Deployment& deployment) {
  const System machine = priced_systems({system}, setup.prices).front();
  check_size(deployment);
  ResolvedSetup resolved =
      resolve_setup(setup, load_model(setup.model.model), machine, default_cluster(machine, deployment));
  const auto check_layout = [&](const char* flag, const PoolSettings& settings) {
    const std::string obstacle = layout_obstacle(resolved.service.model, settings.pool.layout);
    if (!obstacle.empty()) throw InputError("{}: {}", flag, obstacle);
  };
  if (deployment.is_split()) check_layout("--prefill", deployment.entry());
  check_layout(deployment.is_split() ? "--decode" : "--workers", deployment.decoding());
  require_seats(resolved, deployment);
  return resolved;
}

EstimateResult estimate_result(const ServingSetup& setup, const ResolvedSetup& resolved,
                               const PricedDeployment& priced, const LoadChoice& choice, const Workload& load,
                               Measurement measurement) {
  EstimateResult result{
      serving_result(setup, resolved, priced, std::move(measurement), longest_lengths(load)), load};
  result.is_closed_loop = load.concurrency && !load.rate && load.turns.count == 1;
  std::ranges::move(assumptions_of(choice, load), std::back_inserter(result.assumptions));
  const PerSecond sessions = result.measurement.per_second(result.measurement.completed) / load.turns.count;
  if (load.rate && load.concurrency && sessions < 0.9 * *load.rate) {
    result.assumptions.push_back(
        fmt::format("--concurrency holds arrivals to {} of the {} a second asked for", show(sessions.value()),
                    show(load.rate->value())));
  }
  return result;
}

std::optional<DomainWorth> domain_worth(const Service& service, const Deployment& deployment,
                                        const Workload& load) {
  const System& system = service.platform.system;
  const bool spreads_experts = std::ranges::any_of(deployment.shapes(), [&](const Pool& pool) {
    return pool.layout.ep > 1 && pool.layout.stage_ranks() > kServerDomain;
  });
  if (!spreads_experts || system.gpus_per_island() <= kServerDomain || kServerDomain % system.tray.gpus != 0)
    return std::nullopt;
  Service rewired = service;
  rewired.platform.system = with_domain(system, kServerDomain);
  rewired.platform.fabric = Fabric(rewired.platform.system);
  const Measurement measured = serve(PricedDeployment(rewired, deployment, typical_lengths(load)), load);
  return DomainWorth{kServerDomain, measured.per_second(measured.output_tokens),
                     statistic(measured.ttft, std::nullopt), statistic(measured.tpot, std::nullopt)};
}

EstimateResult estimate(const EstimateRequest& request) {
  const Workload load = resolve_load(request.load);
  // A steady state has no clock, so there resolve_for refuses the faults that need one.
  const ResolvedSetup resolved = resolve_for(load.requests ? steady_part(request.setup) : request.setup,
                                             request.system, request.deployment);
  check_lengths(load, resolved.service.model);
  const PricedDeployment priced(resolved.service, request.deployment, typical_lengths(load));
  TimedFaults faults(request.setup, request.system, request.failure_rates, priced, typical_lengths(load));
  EstimateResult result = estimate_result(request.setup, resolved, priced, request.load, load,
                                          serve(priced, load, request.setup.targets, faults.added_to({})));
  faults.report_in(result);
  if (faults.is_empty()) result.domain_worth = domain_worth(resolved.service, request.deployment, load);
  return result;
}

ResultJson estimate_json(const EstimateResult& result) {
  ResultJson json = serving_json(result);
  json["load"] = load_json(result.load);
  return json;
}

std::string to_json(const EstimateResult& result) {
  return json_document(estimate_json(result));
}

AnsweredTable estimate_table(const std::string& path, const std::string& system, const std::string& engine,
                             const std::function<void(double)>& progress) {
  TableReader reader(path, ServingRunReader::columns());
  for (const char* required : {"model", "isl", "osl"}) reader.column(required);
  ServingRunReader runs(system, engine);
  double rows = 0;
  std::atomic<int> answered = 0;
  const auto read_row = [&](const TableReader& row) -> RowAnswer {
    ++rows;
    return [&, run = runs.read(row)]() -> std::vector<std::string> {
      progress(answered++ / rows);
      const ServingFigures figures = predict(run);
      return {cell(figures.ttft / kMillisecond), figures.tpot ? cell(*figures.tpot / kMillisecond) : "",
              cell(figures.output_per_gpu.value())};
    };
  };
  AnsweredTable table = answer_table(
      reader, {"predicted_ttft_ms", "predicted_tpot_ms", "predicted_output_tok_s_per_gpu"}, read_row);
  progress(1);
  return table;
}

}  // namespace racktwin
