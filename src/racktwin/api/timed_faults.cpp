#include "racktwin/api/timed_faults.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/api/estimate.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/reliability/rack_plant.hpp"

namespace racktwin {
namespace {

bool needs_a_clock(const std::string& fault) {
  const std::string_view part = std::string_view(fault).substr(0, fault.find(':'));
  const auto is_named = [&](FaultKind kind) { return same_name(part, name_of(kind)); };
  return fault.find('@') != std::string::npos ||
         std::ranges::any_of(std::array{FaultKind::pump, FaultKind::cdu, FaultKind::shelf}, is_named);
}

std::vector<std::string> figures_behind(const std::vector<Fault>& faults) {
  std::vector<std::string> keys = {"serving."};
  for (const Fault& fault : faults) {
    if (fault.at && !fault.repair) keys.push_back(fmt::format("{}.repair", repair_table(fault.kind)));
  }
  return keys;
}

}  // namespace

FailureRates resolve_failure_rates(const std::string& path) {
  return with_origin("--failure-rates",
                     [&] { return load_failure_rates(path.empty() ? kDefaultFailureRates : path); });
}

ServingSetup steady_part(ServingSetup setup) {
  std::erase_if(setup.faults, needs_a_clock);
  return setup;
}

TimedFaults::TimedFaults(const ServingSetup& setup, const std::string& system,
                         const std::string& failure_rates, const PricedDeployment& priced, Lengths typical) {
  if (std::ranges::none_of(setup.faults, needs_a_clock)) {
    if (!failure_rates.empty())
      throw InputError(
          "--failure-rates bears only on faults at a set time; add one, as in --fail tray:3@120s");
    return;
  }
  const System& machine = priced.service().platform.system;
  FaultScenario scenario{
      .gpus = setup.budget.on(machine).value_or(default_cluster(load_system(system), priced.deployment())),
      .link_failure = setup.link_failure,
      .rates = resolve_failure_rates(failure_rates)};
  with_origin("--fail", [&] {
    for (const std::string& fault : setup.faults)
      scenario.faults.push_back(parse_fault(fault, machine, scenario.gpus));
    assumptions_ = assumed_figures(scenario.rates, figures_behind(scenario.faults));
    plant_ = make_rack_plant(machine, scenario, assumptions_);
    controller_ = std::make_unique<FaultController>(priced, typical, scenario, plant_.get());
  });
  assumptions_.push_back(
      fmt::format("the cluster has {} GPUs, and those that no worker uses are spares; --gpus sets it",
                  show_count(scenario.gpus)));
  assumptions_.emplace_back(
      "an interrupted request starts again from its prompt; latencies leave out lost requests");
  assumptions_.emplace_back(
      "the power figure counts stopped workers as idle, and throttled ones at full clock");
}

std::vector<Observer*> TimedFaults::added_to(std::vector<Observer*> observers) const {
  if (controller_) observers.push_back(controller_.get());
  return observers;
}

void TimedFaults::report_in(ServingResult& result) {
  if (!controller_) return;
  result.faults = controller_->finish();
  // The queue behind an outage says nothing of the load.
  if (result.measurement.lost() > 0) result.measurement.overloaded = false;
  result.assumptions.insert(result.assumptions.end(), assumptions_.begin(), assumptions_.end());
}

ResultJson faults_json(const FaultReport& report) {
  ResultJson events = ResultJson::array();
  for (const FaultEvent& event : report.events) {
    events.push_back(
        {{"time_s", rounded(event.time.value())},
         {"kind", event.kind},
         {"text", event.text},
         {"workers", event.workers},
         {"recovery_s", event.recovery ? ResultJson(rounded(event.recovery->value())) : ResultJson()},
         {"after_run", event.is_after_run}});
  }
  ResultJson heat = ResultJson::array();
  for (const HeatSample& sample : report.heat) {
    heat.push_back({{"time_s", rounded(sample.time.value())},
                    {"rack", sample.rack},
                    {"gpu_c", rounded(sample.gpu_celsius)},
                    {"clock_ratio", rounded(sample.clock)}});
  }
  return {{"cluster_gpus", report.cluster_gpus},
          {"interrupted", report.interrupted},
          {"completed_on_retry", report.completed_on_retry},
          {"worker_downtime_s", rounded(report.worker_downtime.value())},
          {"workers_stopped_at_end", report.stopped_at_end},
          {"events", events},
          {"heat", heat}};
}

}  // namespace racktwin
