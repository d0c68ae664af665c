#include "racktwin/calibration/calibrate.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "racktwin/calibration/benchmark_result.hpp"
#include "racktwin/calibration/validate.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/json.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/serving/serve.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

constexpr double kNotableChange = 0.05;

// Gathers the runs of all files, and settles which engine they are of.
class RunCollector {
 public:
  RunCollector(const CalibrateRequest& request, CalibrateResult& result)
      : request_(request), result_(result) {
    result_.engine = request.setup.engine;
    if (!request.setup.engine.empty())
      asked_ = with_origin("--engine", [&] { return load_engine(request.setup.engine); });
    for (const std::string& path : request.files) {
      const auto results = read_benchmark_results(path);
      if (!results) add_table(path);
      for (const BenchmarkResult& each : results.value_or(std::vector<BenchmarkResult>()))
        add(with_origin(each.origin, [&] { return run_of(each); }));
    }
    if (runs_.empty())
      throw InputError("the files hold no runs{}; give a benchmark's results",
                       asked_ ? " of " + asked_->name : "");
  }

  const std::vector<MeasuredRun>& runs() const { return runs_; }

 private:
  void add_table(const std::string& path) {
    for (MeasuredRun& each : read_measured_runs(path, request_.setup.system, request_.setup.engine))
      add(std::move(each));
  }

  void add(MeasuredRun run) {
    const Engine& engine = run.run.service->platform.engine;
    if (asked_ && engine.kernel_libraries != asked_->kernel_libraries) {
      add_once(result_.warnings, fmt::format("runs of {} are left out", engine.name));
      return;
    }
    if (!runs_.empty() && !asked_ && engine.name != runs_.front().run.service->platform.engine.name) {
      throw InputError("{}: this run is of {}, and an earlier one of {}; choose one with --engine",
                       run.origin, engine.name, result_.engine);
    }
    if (result_.engine.empty()) result_.engine = engine.name;
    runs_.push_back(std::move(run));
  }

  // What the file says, under what was given beside it.
  ServingSetup setup_of(const BenchmarkResult& found) {
    ServingSetup setup = request_.setup;
    if (!asked_) setup.engine = found.engine;
    if (setup.model.model.empty()) setup.model.model = found.model;
    if (!setup.model.cache_format) setup.model.cache_format = found.cache_format;
    if (setup.engine.empty())
      throw InputError("the file does not name the engine; add --engine trtllm, sglang or vllm");
    if (setup.model.model.empty()) throw InputError("the file does not name the model; add --model");
    if (!setup.deployment.has_pools()) {
      if (!found.workers)
        throw InputError("the file does not record the deployment; add --workers, or --prefill and --decode");
      setup.deployment = Deployment::aggregated(*found.workers);
    }
    if (setup.options.spec_tokens == 0) setup.options.spec_tokens = found.options.spec_tokens;
    if (found.options.spec_accept_length) setup.options.spec_accept_length = found.options.spec_accept_length;
    with_origin("--model", [&] { loader_.model(setup.model.model); });
    if (result_.engine.empty()) result_.engine = setup.engine;
    return setup;
  }

  MeasuredRun run_of(const BenchmarkResult& found) {
    const ServingSetup setup = setup_of(found);
    Workload load = found.load;
    if (!load.has_arrivals())
      std::tie(load.concurrency, load.rate) = std::tie(request_.concurrency, request_.rate);
    if (!load.has_arrivals())
      throw InputError("the file does not record the load; add --concurrency or --request-rate");
    ServingRun run{resolve(setup, load, loader_)};
    check_lengths(load, run.service->model);
    add_once(result_.assumptions,
             fmt::format("the benchmarks ran on {}, which their files do not say; set --system",
                         run.service->platform.system.name));
    add_once(result_.assumptions,
             "lengths are uniform about each run's mean, and fixed where the file gives no spread");
    for (const std::string& line : run.assumptions) add_once(result_.assumptions, line);
    if (found.failed > 0)
      result_.warnings.push_back(
          fmt::format("{}: {} requests failed; its figures are the others'", found.origin, found.failed));
    const Metrics measured = {found.tpot_ms, found.ttft_ms, found.output_tok_s / run.deployment.gpus()};
    return {std::move(run), measured, found.origin};
  }

  const CalibrateRequest& request_;
  CalibrateResult& result_;
  std::optional<Engine> asked_;
  Loader loader_;
  std::vector<MeasuredRun> runs_;
};

void write_profile(CalibrateResult& result, const CalibrateRequest& request, const Engine& engine,
                   const EngineTiming& timing) {
  const std::string path = request.out.empty() ? engine.name + "-calibrated.toml" : request.out;
  const bool is_own_file = is_file(result.engine);
  if (is_own_file && is_same_file(path, result.engine))
    throw InputError("--out {} is the profile to start from; name another file", path);
  const std::string base = is_own_file ? std::filesystem::absolute(result.engine).string() : engine.name;
  write_file(
      path,
      fmt::format("# Written by racktwin calibrate, from {} runs.\nformat = 1\nbase = {}\n\n[timing]\n{}",
                  result.calibration.left_out.runs.size(), Json(base).dump(),
                  write_coefficients(timing, kEngineCoefficients)));
  result.profile = path;
  for (const auto& each : kEngineCoefficients) {
    const CalibrateResult::Change change{std::string(each.key), engine.timing.*each.member,
                                         timing.*each.member};
    if (std::abs(change.after - change.before) > kNotableChange * change.before)
      result.changes.push_back(change);
  }
}

void add_warnings(CalibrateResult& result) {
  const Calibration& calibration = result.calibration;
  for (std::size_t at = 0; at < calibration.before.runs.size(); ++at) {
    if (calibration.before.predicted[at] == Metrics())
      result.warnings.push_back(calibration.before.runs[at].origin +
                                ": left out, as it does not fit or is overloaded");
  }
  for (const Metric metric : kMetrics) {
    if (calibration.left_out.summary(metric).median > calibration.before.summary(metric).median)
      result.warnings.push_back(fmt::format(
          "on runs left out, the built-in timing predicts {} better than the refit", kMetricNames[metric]));
  }
}

}  // namespace

void declare(Schema& schema, CalibrateRequest& request) {
  schema.about("Refit an engine's timing to your own benchmark results",
               "racktwin calibrate results/*.json --engine vllm --workers tp8 --system hgx-b200");
  schema.text("FILE", "", "Results from vLLM, SGLang, AIPerf or GuideLLM, or a serving table", request.files)
      .required();
  schema.text("--out", "FILE", "The profile to write (default ENGINE-calibrated.toml)", request.out);
  schema.count("--concurrency", "For a file that records no load", request.concurrency, 1, kMostClients);
  schema.add("--request-rate", "RATE", "The same, such as 10/s", request.rate, parse_positive<PerSecond>);
  declare_benchmarked(schema, request.setup);
}

CalibrateResult calibrate(const CalibrateRequest& request) {
  if (!request.out.empty() && !lower_case(request.out).ends_with(".toml"))
    throw InputError("--out {} would not be taken for a profile; end its name in .toml", quote(request.out));
  CalibrateResult result;
  const RunCollector collector(request, result);
  const Engine engine = load_engine(result.engine);
  result.calibration =
      calibrate_engine(engine, collector.runs(), [](double done) { report_progress("Calibrating", done); });
  add_warnings(result);
  if (result.calibration.timing) {
    write_profile(result, request, engine, *result.calibration.timing);
  } else {
    result.refusal = fmt::format(
        "too few runs to fit without overfitting: {} different, of the {} needed; add runs at other "
        "concurrencies and lengths",
        result.calibration.different_runs, kLeastCalibrationRuns);
  }
  return result;
}

Outcome CalibrateResult::outcome() const {
  Outcome outcome{!refusal.empty(), warnings};
  add_once(outcome.warnings, refusal);
  return outcome;
}

}  // namespace racktwin
