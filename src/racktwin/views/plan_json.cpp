#include "racktwin/commands/plan.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/serving.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

Json plan_json(const PlanReport& plan) {
  Json json = serving_json(plan);
  json["concurrency"] = plan.load.concurrency;
  json["argv"] = plan.argv;
  return json;
}

Json choice_json(const CapChoice& choice) {
  return {{"power_cap_w", choice.cap.value()},
          {"racks", choice.racks},
          {"gpus", choice.gpus},
          {"copies", choice.copies},
          {"provisioned_kw", rounded(choice.provisioned / kKilowatt)},
          {"power_kw", rounded(choice.drawn / kKilowatt)},
          {"output_tok_s", rounded(choice.output.value())}};
}

Json loss_json(const AfterLoss& loss) {
  const std::optional<PlanReport>& left = loss.left;
  return {{"part", name_of(loss.part)},
          {"deployment", left ? Json(to_string(left->deployment)) : Json()},
          {"meets_targets", loss.holds},
          {"shortfalls",
           left ? left->shortfalls() : std::vector<std::string>{"nothing serves until workers restart"}},
          {"argv", left ? Json(left->argv) : Json()}};
}

Json cliff_json(const CliffCurve& curve) {
  Json points = Json::array();
  for (const CliffCurve::Point& point : curve.points) {
    points.push_back({{"sessions", point.sessions},
                      {"mean_ttft_ms", rounded(point.ttft / kMillisecond)},
                      {"mean_tpot_ms", rounded(point.tpot / kMillisecond)},
                      {"prefix_hit_ratio", rounded(point.hit_ratio)},
                      {"meets_targets", point.holds}});
  }
  return {{"cache_tiers", to_string(curve.tiers)}, {"points", points}};
}

}  // namespace

Json to_json(const PlanResult& result) {
  Json results = Json::array();
  for (const SystemPlans& plans : result.systems) {
    Json& json = results.emplace_back(
        Json{{"system", plans.context.system},
             {"evaluated", plans.evaluated},
             {"simulated", plans.simulated},
             {"exhaustive", plans.exhaustive},
             {"best", plans.best ? plan_json(*plans.best) : Json()},
             {"nearest", plans.nearest ? plan_json(*plans.nearest) : Json()},
             {"untried", plans.untried ? plan_json(*plans.untried) : Json()},
             {"untried_gain_ratio", plans.untried_gain > 0 ? Json(rounded(plans.untried_gain)) : Json()},
             {"capacity_requests_per_s", in_units(plans.capacity, PerSecond(1))},
             {"spread", plans.spread ? plan_json(*plans.spread) : Json()},
             {"fails_when_spread", plans.fails_when_spread},
             {"after_loss", Json::array()},
             {"gains", Json::array()},
             {"cliff", Json::array()},
             {"recovers_from_cold", plans.recovers_from_cold},
             {"refusal", plans.best ? Json() : Json(plans.refusal())},
             {"frontier", Json::array()},
             {"error", or_null(plans.no_fit)},
             {"losses", plans.losses()},
             {"ties", plans.ties},
             {"hints", plans.hints}});
    for (const PlanReport& each : plans.frontier) json["frontier"].push_back(plan_json(each));
    for (const AfterLoss& each : plans.after_loss) json["after_loss"].push_back(loss_json(each));
    for (const Gain& each : plans.gains)
      json["gains"].push_back(
          {{"option", each.option}, {"value", each.value}, {"gain_ratio", rounded(each.ratio)}});
    for (const CliffCurve& each : plans.cliff) json["cliff"].push_back(cliff_json(each));
    if (!plans.sweep) continue;
    Json& site = json["site"];
    if (!plans.best) continue;
    site = choice_json(plans.sweep->caps[plans.sweep->best]);
    for (const CapChoice& choice : plans.sweep->caps) site["caps"].push_back(choice_json(choice));
  }
  Json json = {{"objective", result.is_for_cheapest() ? "cheapest" : "most_output"},
               {"model", result.systems.front().context.model},
               {"load", result.load.recording ? Json() : load_json(result.load)},
               {"targets", targets_json(result.request.setup.targets)},
               {"headroom_ratio", result.request.headroom},
               {"survives", name_of(result.request.survives)},
               {"results", results},
               {"comparisons", Json::array()}};
  for (const PlanComparison& each : result.comparisons()) {
    json["comparisons"].push_back({{"system", each.system},
                                   {"baseline", each.baseline},
                                   {"tokens_per_gpu_paid_ratio", rounded(each.per_gpu_paid)},
                                   {"tokens_per_joule_ratio", rounded(each.per_joule)},
                                   {"tokens_per_usd_ratio", rounded(each.per_dollar)}});
  }
  if (result.request.site_power) json["site_power_kw"] = in_units(result.request.site_power, kKilowatt);
  add_export(json, result.exported);
  return json;
}

}  // namespace racktwin
