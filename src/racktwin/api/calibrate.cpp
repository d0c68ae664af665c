#include "racktwin/api/calibrate.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "racktwin/api/validate.hpp"
#include "racktwin/calibration/benchmark_result.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

constexpr double kNotableChange = 0.05;

// Gathers the runs of all files, and settles which engine they are of.
class RunCollector {
 public:
  RunCollector(const CalibrateRequest& request, CalibrateResult& result)
      : request_(request), result_(result) {
    result_.engine = request.engine;
    if (!request.engine.empty())
      asked_ = with_origin("--engine", [&] { return load_engine(request.engine); });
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
    for (MeasuredRun& each :
         read_measured_runs(path, request_.system, asked_ ? request_.engine : kDefaultEngine))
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

  std::shared_ptr<const Service> service_of(const BenchmarkResult& found) {
    const std::string& engine = asked_ ? request_.engine : found.engine;
    const std::string& model = request_.model.model.empty() ? found.model : request_.model.model;
    if (engine.empty())
      throw InputError("the file does not name the engine; add --engine trtllm, sglang or vllm");
    if (model.empty()) throw InputError("the file does not name the model; add --model");
    if (result_.engine.empty()) result_.engine = engine;
    std::shared_ptr<const Service>& service = services_[{engine, model, found.cache_format}];
    if (service) return service;
    const System system = with_origin("--system", [&] { return load_system(request_.system); });
    ModelChoice choice = request_.model;
    if (!choice.cache_format) choice.cache_format = found.cache_format;
    Subject subject =
        resolve_subject(with_origin("--model", [&] { return load_model(model); }), choice, system.gpu);
    service = std::make_shared<Service>(
        Service{{system, load_engine(engine)}, std::move(subject.model), subject.cache_format});
    add_once(
        result_.assumptions,
        fmt::format("the benchmarks ran on {}, which their files do not say; set --system", system.name));
    add_once(result_.assumptions,
             "lengths are uniform about each run's mean, and fixed where the file gives no spread");
    return service;
  }

  ServingOptions options_of(const BenchmarkResult& found) const {
    ServingOptions options = request_.options;
    if (options.spec_tokens == 0) options.spec_tokens = found.options.spec_tokens;
    if (found.options.spec_accept_length) options.spec_accept_length = found.options.spec_accept_length;
    if (const double gained = options.accept_length(); gained < 1 || gained > options.spec_tokens + 1)
      throw InputError(
          "{} tokens cannot be gained with {} drafts; change --spec-accept-length or --spec-tokens", gained,
          options.spec_tokens);
    return options;
  }

  MeasuredRun run_of(const BenchmarkResult& found) {
    if (!request_.deployment && !found.workers)
      throw InputError("the file does not record the deployment; add --workers, or --prefill and --decode");
    ServingRun run{service_of(found), options_of(found),
                   request_.deployment ? *request_.deployment : Deployment::aggregated(*found.workers),
                   found.load};
    for (const Pool& pool : run.deployment.shapes()) {
      if (const std::string obstacle = layout_obstacle(run.service->model, pool.layout); !obstacle.empty())
        throw InputError("{}", obstacle);
    }
    if (!run.load.concurrency && !run.load.rate)
      std::tie(run.load.concurrency, run.load.rate) = std::tie(request_.concurrency, request_.rate);
    if (!run.load.concurrency && !run.load.rate)
      throw InputError("the file does not record the load; add --concurrency or --request-rate");
    check_lengths(run.load, run.service->model);
    if (found.failed > 0)
      result_.warnings.push_back(
          fmt::format("{}: {} requests failed; its figures are the others'", found.origin, found.failed));
    const Metrics measured = {found.tpot_ms, found.ttft_ms, found.output_tok_s / run.deployment.gpus()};
    return {std::move(run), measured, found.origin};
  }

  const CalibrateRequest& request_;
  CalibrateResult& result_;
  std::optional<Engine> asked_;
  std::map<std::tuple<std::string, std::string, std::optional<Format>>, std::shared_ptr<const Service>>
      services_;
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
                  result.calibration.left_out.runs.size(), ResultJson(base).dump(),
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

CalibrateResult calibrate(const CalibrateRequest& request) {
  if (!request.out.empty() && !lower_case(request.out).ends_with(".toml"))
    throw InputError("--out {} would not be taken for a profile; end its name in .toml", quote(request.out));
  CalibrateResult result;
  const RunCollector collector(request, result);
  const Engine engine = load_engine(result.engine);
  result.calibration = calibrate_engine(engine, collector.runs(), request.progress);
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

std::string to_json(const CalibrateResult& result) {
  const Calibration& calibration = result.calibration;
  const auto or_null = [](const std::string& text) { return text.empty() ? ResultJson() : ResultJson(text); };
  ResultJson json = {{"engine", result.engine},
                     {"profile", or_null(result.profile)},
                     {"refusal", or_null(result.refusal)},
                     {"runs", ResultJson::array()},
                     {"changes", ResultJson::object()},
                     {"warnings", result.warnings},
                     {"assumptions", result.assumptions}};
  for (const Metric metric : kMetrics) {
    json["before"][kMetricColumns[metric]] = error_json(calibration.before.summary(metric));
    json["after_left_out"][kMetricColumns[metric]] = error_json(calibration.left_out.summary(metric));
  }
  for (const MeasuredRun& each : calibration.before.runs) {
    ResultJson& run = json["runs"].emplace_back(ResultJson{
        {"origin", each.origin}, {"model", each.model()}, {"deployment", to_string(each.run.deployment)}});
    for (const Metric metric : kMetrics)
      run[kMetricColumns[metric]] =
          each.measured[metric] > 0 ? ResultJson(rounded(each.measured[metric])) : ResultJson();
  }
  for (const auto& change : result.changes)
    json["changes"][change.key] = {{"before", rounded(change.before)}, {"after", rounded(change.after)}};
  return json_document(json);
}

}  // namespace racktwin
