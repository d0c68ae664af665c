#include <algorithm>

#include "cli/commands.hpp"
#include "cli/serving_flags.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/calibrate.hpp"

namespace racktwin::cli {
namespace {

void print_errors(const Calibration& calibration) {
  TextTable table("lrrr");
  table.header({"Median error", "runs", "before", calibration.timing ? "after" : ""});
  for (const Metric metric : kMetrics) {
    const ErrorSummary before = calibration.before.summary(metric);
    if (before.rows == 0) continue;
    table.row({kMetricNames[metric], show_count(before.rows), show_percent(before.median),
               calibration.timing ? show_percent(calibration.left_out.summary(metric).median) : ""});
  }
  print(table.text());
  if (!calibration.timing) return;
  print(fmt::format("\n  After is each run's error under a fit that left out its {}.\n",
                    calibration.leaves_out_deployments ? "whole deployment" : "load"));
}

void print_report(const CalibrateResult& result) {
  print(bold(fmt::format("{} against your runs", result.engine)) + "\n\n");
  print_errors(result.calibration);
  if (!result.changes.empty()) {
    TextTable table("lrr");
    table.header({"", "before", "after"});
    for (const auto& change : result.changes)
      table.row({change.key, show(change.before), show(change.after)});
    print_heading("What moved");
    print(table.text());
  }
  print_list("Assumptions", result.assumptions);
  if (!result.profile.empty())
    print(fmt::format("\nWrote the profile; use it with --engine {}\n", result.profile));
}

class CalibrateCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags
        .texts("FILE", "", "Results from vLLM, SGLang, AIPerf or GuideLLM, or a serving table",
               request_.files)
        .required = true;
    flags.text("--out", "FILE", "The profile to write (default ENGINE-calibrated.toml)", request_.out);
    flags.group("What the files do not say");
    declare_system(flags, request_.system);
    flags.text("--engine", "NAME", "trtllm, sglang or vllm, perhaps with @VERSION, or a profile",
               request_.engine);
    flags.text("--model", "MODEL", "In place of the name in a client's file", request_.model.model);
    flags.text("--precision", "FORMAT", "Of the weights (default: the checkpoint's)",
               request_.model.precision);
    flags.add("--kv-cache-dtype", "FORMAT", "bf16, fp8 or nvfp4",
              [this](const std::string& text) { request_.model.cache_format = parse_format(text); });
    flags.count("--concurrency", "For a file that records no load", request_.concurrency, 1, kMostClients);
    flags.add("--request-rate", "RATE", "The same, such as 10/s",
              [this](const std::string& text) { request_.rate = parse_positive<PerSecond>(text); });
    deployment_.declare(flags);
    flags.count("--max-model-len", "Replaces the model's context limit", request_.model.max_context, 1,
                kMostTokens);
    engine_.declare_workers(flags, request_.options);
  }

  Exit run(const Common& common) override {
    const auto is_given = [&](std::string_view flag) { return std::ranges::count(common.given, flag) > 0; };
    if (is_given("--workers") || is_given("--prefill") || is_given("--decode")) {
      request_.deployment = deployment_.deployment(engine_.limits());
    } else {
      common.refuse("needs a deployment, such as --workers tp8",
                    {"--replicas", "--max-batch-per-worker", "--max-step-tokens-per-rank",
                     "--prefill-max-batch-per-worker", "--decode-max-batch-per-worker",
                     "--prefill-max-step-tokens-per-rank", "--decode-max-step-tokens-per-rank"});
    }
    request_.progress = [](double done) { show_progress("Calibrating", done); };
    const CalibrateResult result = calibrate(request_);
    common.deliver(result, [&] { print_report(result); });
    for (const std::string& warning : result.warnings) warn(warning);
    if (result.refusal.empty()) return Exit::answered;
    warn(result.refusal);
    return Exit::answer_is_no;
  }

 private:
  CalibrateRequest request_;
  DeploymentFlags deployment_;
  EngineFlags engine_;
};

}  // namespace

const CommandEntry kCalibrateCommand = {
    "calibrate", "Refit an engine's timing to your own benchmark results",
    "racktwin calibrate results/*.json --engine vllm --workers tp8 --system hgx-b200",
    make_command<CalibrateCommand>};

}  // namespace racktwin::cli
