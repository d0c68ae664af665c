#include "racktwin/calibration/calibrate.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

void print_errors(Report& out, const Calibration& calibration) {
  TextTable table("lrrr");
  table.header({"Median error", "runs", "before", calibration.timing ? "after" : ""});
  for (const Metric metric : kMetrics) {
    const ErrorSummary before = calibration.before.summary(metric);
    if (before.rows == 0) continue;
    table.row({kMetricNames[metric], show_count(before.rows), show_percent(before.median),
               calibration.timing ? show_percent(calibration.left_out.summary(metric).median) : ""});
  }
  out.add(table);
  if (!calibration.timing) return;
  out.format("\n  After is each run's error under a fit that left out its {}.\n",
             calibration.leaves_out_deployments ? "whole deployment" : "load");
}

}  // namespace

Json to_json(const CalibrateResult& result) {
  const Calibration& calibration = result.calibration;

  Json json = {{"engine", result.engine},
               {"profile", or_null(result.profile)},
               {"refusal", or_null(result.refusal)},
               {"runs", Json::array()},
               {"changes", Json::object()},
               {"warnings", result.warnings},
               {"assumptions", result.assumptions}};
  for (const Metric metric : kMetrics) {
    json["before"][kMetricColumns[metric]] = error_json(calibration.before.summary(metric));
    json["after_left_out"][kMetricColumns[metric]] = error_json(calibration.left_out.summary(metric));
  }
  for (const MeasuredRun& each : calibration.before.runs) {
    Json& run = json["runs"].emplace_back(Json{
        {"origin", each.origin}, {"model", each.model()}, {"deployment", to_string(each.run.deployment)}});
    for (const Metric metric : kMetrics)
      run[kMetricColumns[metric]] = each.measured[metric] > 0 ? Json(rounded(each.measured[metric])) : Json();
  }
  for (const auto& change : result.changes)
    json["changes"][change.key] = {{"before", rounded(change.before)}, {"after", rounded(change.after)}};
  return json;
}

void print_report(Report& out, const CalibrateResult& result) {
  out.add(bold(fmt::format("{} against your runs", result.engine)) + "\n\n");
  print_errors(out, result.calibration);
  if (!result.changes.empty()) {
    TextTable table("lrr");
    table.header({"", "before", "after"});
    for (const auto& change : result.changes)
      table.row({change.key, show(change.before), show(change.after)});
    out.heading("What moved");
    out.add(table);
  }
  out.list("Assumptions", result.assumptions);
  if (!result.profile.empty()) out.format("\nWrote the profile; use it with --engine {}\n", result.profile);
}

}  // namespace racktwin
