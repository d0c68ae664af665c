#include <cmath>
#include <functional>

#include "racktwin/commands/fleet.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/serving.hpp"

namespace racktwin {
namespace {

using fleet::Tally;

double usd_per_hour(DollarsPerSecond cost) {
  return rounded(cost / kDollarPerHour);
}

// Hours are many, so they keep five digits.
Json by_hour(const fleet::Hours& day, auto figure) {
  Json values = Json::array();
  for (const Tally& hour : day.hours)
    values.push_back(parse_number(fmt::format("{:.5g}", std::invoke(figure, hour))));
  return values;
}

double gpu_hours(const Tally& tally) {
  return tally.gpu_time / kHour;
}

Json outcome_json(const Tally& tally) {
  return {{"gpu_hours", rounded(gpu_hours(tally))},
          {"served_share", rounded(tally.served_share())},
          {"attainment", rounded(tally.attainment())}};
}

Json period_json(const fleet::Hours& day) {
  const Tally total = day.total();
  return {{"requests", std::llround(total.offered)},
          {"served_share", rounded(total.served_share())},
          {"attainment", rounded(total.attainment())},
          {"input_tokens", std::llround(total.input)},
          {"output_tokens", std::llround(total.output)},
          {"by_hour",
           {{"requests_per_s", by_hour(day, [](const Tally& hour) { return hour.offered / kHour.value(); })},
            {"served_share", by_hour(day, &Tally::served_share)},
            {"attainment", by_hour(day, &Tally::attainment)}}}};
}

Json bill_json(const FleetBill& bill) {
  return {{"usd_per_hour", usd_per_hour(bill.cost)},
          {"idle_share", rounded(bill.idle_share)},
          {"usd_per_million_output_tokens", in_units(bill.per_million_output, Dollars(1))},
          {"usd_per_million_tokens", in_units(bill.per_million_tokens, Dollars(1))}};
}

Json tenant_json(const FleetTenant& tenant, const fleet::Hours& day) {
  Json json = {{"name", tenant.name},
               {"share", rounded(tenant.demand.share)},
               {"targets", targets_json(tenant.demand.limits)},
               {"bill", bill_json(tenant.bill)},
               {"period", period_json(day)},
               {"burst", nullptr}};
  if (const std::optional<fleet::Burst>& burst = tenant.burst) {
    json["burst"] = {{"times", kBurstTimes},
                     {"served_share", rounded(burst->served_share)},
                     {"others_served_share", rounded(burst->others_served_share)},
                     {"others_attainment_before", rounded(burst->others_attainment_before)},
                     {"others_attainment", rounded(burst->others_attainment)},
                     {"overloads_without_admission", burst->overloads_without_admission}};
  }
  return json;
}

Json workers_json(const fleet::Seats& seats) {
  std::map<std::pair<WorkerRole, int>, std::vector<int>> gpus;
  for (const fleet::Run& run : seats.runs) {
    if (!run.gpus.empty()) std::ranges::copy(run.gpus, std::back_inserter(gpus[{run.role, run.worker}]));
  }
  Json workers = Json::array();
  for (const auto& [worker, own] : gpus)
    workers.push_back({{"role", name_of(worker.first)}, {"worker", worker.second}, {"gpu_ids", own}});
  return workers;
}

Json service_json(const FleetService& service, const fleet::Seats& seats) {
  Json json = {{"name", service.name}, {"model", service.model}, {"deployment", nullptr}, {"gpus", 0},
               {"usd_per_hour", 0},    {"meets_targets", false}, {"argv", nullptr}};
  if (service.report) {
    json.update(serving_json(*service.report));
    json["argv"] = service.report->argv;
  }
  json.update({{"priority", service.priority},
               {"gpu_ids", seats.gpus()},
               {"seats", workers_json(seats)},
               {"best_deployment", or_null(service.best)},
               {"gpus_needed", service.gpus_needed},
               {"refusal", or_null(service.refusal)},
               {"falls_short", service.falls_short()},
               {"peak_requests_per_s", rounded(service.peak_rate.value())},
               {"carried_share", rounded(std::min(1.0, service.capacity))},
               {"bill", bill_json(service.bill)},
               {"period", period_json(service.day)},
               {"tenants", Json::array()}});
  json["period"].update({{"gpu_hours", rounded(gpu_hours(service.day.total()))},
                         {"autoscales", service.scales},
                         {"worker_starts", service.day.starts},
                         {"start_time_s", rounded(service.start_time.value())},
                         {"every_request", service.is_every_request_simulated},
                         {"sized_for_peak", outcome_json(service.unscaled)}});
  json["period"]["by_hour"]["gpus"] = by_hour(service.day, gpu_hours);
  for (std::size_t at = 0; service.has_tenants() && at < service.tenants.size(); ++at)
    json["tenants"].push_back(tenant_json(service.tenants[at], service.day.tenants[at]));
  return json;
}

Json filler_json(const FleetFiller& filler) {
  return {{"name", filler.name},
          {"kind", filler.trains ? "training" : "batch"},
          {"gpus_per_copy", filler.work.shape.gpus},
          {"gpu_hours", rounded(gpu_hours(filler.day.total()))},
          {"tokens", std::llround(filler.day.total().output)},
          {"bill", bill_json(filler.bill)},
          {"by_hour", {{"gpus", by_hour(filler.day, gpu_hours)}}}};
}

Json failure_json(const FleetResult& result, const FleetFailure& failure) {
  Json json = {{"parts", failure.parts},
               {"is_example", failure.is_example},
               {"gpu_ids", failure.gpus},
               {"moves", Json::array()},
               {"losses", Json::array()}};
  for (const fleet::Move& move : failure.moves) {
    json["moves"].push_back({{"service", result.services[move.service].name},
                             {"role", name_of(move.role)},
                             {"worker", move.worker},
                             {"gives_way", move.has_given_way},
                             {"from_gpu_ids", move.from},
                             {"to_gpu_ids", move.to}});
  }
  for (const FleetLoss& loss : failure.losses) {
    json["losses"].push_back({{"service", result.services[loss.service].name},
                              {"carried_share_at_once", rounded(loss.carried_at_once)},
                              {"carried_share", rounded(loss.carried)},
                              {"restart_s", rounded(loss.restart.value())}});
  }
  return json;
}

Json racks_json(const FleetRacks& racks, const RacksAccount& account, int first_gpu) {
  const System& system = racks.system;
  return {{"system", system.name},
          {"racks", racks.count},
          {"first_gpu_id", first_gpu},
          {"gpus", account.gpus},
          {"gpus_per_rack", system.gpus_per_rack()},
          {"seats_per_rack", racks.kind.seats_per_rack},
          {"gpus_per_domain", system.gpus_per_domain()},
          {"gpus_per_tray", system.tray.gpus},
          {"usd_per_gpu_hour", usd_per_hour(system.price.per_gpu)},
          {"used_share", rounded(account.used)},
          {"site", account.hall ? to_json(*account.hall) : Json()},
          {"cost", account.ownership ? to_json(*account.ownership) : Json()},
          {"npv_against_hours_used_usd", in_units(account.npv_against_hours_used, Dollars(1))}};
}

}  // namespace

Json to_json(const FleetResult& result) {
  Json systems = Json::array(), services = Json::array(), fillers = Json::array(), power = Json::array();
  Watts mean_power;
  for (std::size_t kind = 0, first = 0; kind < result.racks.size(); ++kind) {
    const FleetRacks& racks = result.racks[kind];
    if (racks.count > 0) systems.push_back(racks_json(racks, result.accounts[kind], static_cast<int>(first)));
    first += racks.gpus();
    mean_power += result.accounts[kind].mean_power;
  }
  for (std::size_t at = 0; at < result.services.size(); ++at)
    services.push_back(service_json(result.services[at], result.floor.services[at]));
  for (const FleetFiller& filler : result.fillers) fillers.push_back(filler_json(filler));
  for (int hour = 0; hour < result.hours; ++hour) power.push_back(rounded(result.power_in(hour) / kKilowatt));
  const Tally total = result.total();
  Json json = {{"system", systems.size() == 1 ? systems[0]["system"] : Json()},
               {"racks", result.sum(&FleetRacks::count)},
               {"racks_needed", result.sum(&FleetRacks::needed)},
               {"gpus", result.gpus()},
               {"gpus_paid", result.gpus_paid()},
               {"usd_per_hour", usd_per_hour(result.cost)},
               {"idle_usd_per_hour", usd_per_hour(result.idle_cost)},
               {"exhaustive", result.is_exhaustive},
               {"survives", name_of(result.survives)},
               {"shortfalls", result.shortfalls()},
               {"hours", result.hours},
               {"autoscaled", outcome_json(total)},
               {"sized_for_peak", outcome_json(result.total(false))},
               {"most_gpus_at_once", result.most_gpus_at_once},
               {"mean_output_tokens_per_s", rounded(total.output / result.period().value())},
               {"mean_input_tokens_per_s", rounded(total.input / result.period().value())},
               {"mean_power_w", rounded(mean_power.value())},
               {"power_kw_by_hour", power},
               {"hall_ready", result.is_hall_ready()},
               {"growth", nullptr},
               {"failure", result.failure ? failure_json(result, *result.failure) : Json()},
               {"systems", systems},
               {"services", services},
               {"fillers", fillers},
               {"assumptions", result.assumptions}};
  if (const std::optional<FleetGrowth>& growth = result.growth) {
    json["growth"] = {{"yearly", growth->yearly},
                      {"next_rack_years", rounded(growth->next_rack_years)},
                      {"hall_full_years", rounded(growth->hall_full_years)},
                      {"racks_by_year", growth->racks_by_year}};
  }
  add_export(json, result.exported);
  return json;
}

}  // namespace racktwin
