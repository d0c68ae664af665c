#include "racktwin/commands/estimate.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/launch.hpp"
#include "racktwin/views/serving.hpp"

namespace racktwin {

Json to_json(const EstimateResult& result) {
  Json json = serving_json(result);
  json["load"] = load_json(result.load);
  add_launch(json, result.imported);
  add_export(json, result.exported);
  return json;
}

void print_report(Report& out, const EstimateResult& result) {
  out.format("{}\n{}; {}\n\n", bold(describe(result.context)), describe(result.deployment),
             describe(result.load));
  print_objections(out, result);
  print_latencies(out, result);
  out.add("\n");
  print_totals(out, result);
  print_faults(out, result);
  print_pools(out, result);
  out.list("Assumptions", result.assumptions);
  print_launch(out, result.imported);
  print_export(out, result.exported);
}

}  // namespace racktwin
