#include "racktwin/calibration/memory_fit.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "racktwin/calibration/least_squares.hpp"
#include "racktwin/io/table_reader.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/serving/worker/model.hpp"

namespace racktwin {
namespace {

// Any load that leaves the limits as they were set.
constexpr Lengths kReportLengths{1024, 128};

std::map<std::string, ModelChoice> read_checkpoints(const std::string& folder) {
  std::map<std::string, ModelChoice> choices;
  for (TableReader row(folder + "/checkpoints.csv", {"checkpoint", "model"}); row.next();) {
    const std::string& model = row.text("model");
    choices[row.text("checkpoint")] = {model.ends_with(".toml") ? fmt::format("{}/{}", folder, model) : model,
                                       row.text("precision")};
  }
  return choices;
}

ServingSetup start_up_setup(const TableReader& row, ModelChoice model) {
  if (row.text("dtype") == "torch.float32") model.precision = "fp32";
  if (row.text("quantization") == "fp8") model.precision = "fp8";
  if (model.precision != "fp32")
    model.cache_format = row.text("kv_cache_dtype") == "fp8" ? Format::fp8 : Format::bf16;
  model.max_context = row.count("max_model_len", 1, kLongestSequence);
  const Layout layout{.tp = row.count("tp", 1, kMostGpus), .pp = row.count("pp", 1, kMostStages)};
  return {.model = std::move(model),
          .system = "hgx-h100",
          .engine = "vllm@0.19",
          .options = {.memory_utilization = row.number("gpu_memory_utilization")},
          .deployment = Deployment::aggregated({.pool = {1, layout}})};
}

ServingSetup agentic_setup(const TableReader& row) {
  const auto size = [&](const char* column) {
    return row.has(column) ? std::optional(row.count(column, 1, kLargestLimit)) : std::nullopt;
  };
  const Layout layout{.tp = size("decode_attn_tp").value_or(1),
                      .dp = size("decode_attn_dp").value_or(1),
                      .ep = size("decode_moe_ep").value_or(1)};
  ServingSetup setup{.model = {row.text("model"), row.text("precision")},
                     .system = row.text("system"),
                     .engine = fmt::format("{}@{}", row.text("engine"), row.text("engine_version")),
                     .deployment = Deployment::aggregated(
                         {{1, layout}, size("decode_max_batch"), size("prefill_max_tokens")})};
  if (row.has("kv_cache_dtype")) setup.model.cache_format = parse_format(row.text("kv_cache_dtype"));
  if (row.has("memory_fraction")) setup.options.memory_utilization = row.number("memory_fraction");
  return setup;
}

}  // namespace

std::vector<CacheReport> load_cache_reports(const std::string& measurements, const std::string& models) {
  const Workload load{.input = {kReportLengths.input, kReportLengths.input},
                      .output = {kReportLengths.output, kReportLengths.output},
                      .rate = PerSecond(1)};
  Loader loader;
  std::vector<CacheReport> reports;
  std::set<std::string> seen;
  const auto add = [&](const TableReader& row, const ServingSetup& setup, const char* column) {
    ServingQuestion question = with_origin(row.where(), [&] { return resolve(setup, load, loader); });
    const Service& service = *question.service;
    const std::string deployment =
        fmt::format("{} {} {} {} {}", row.text("model"), name_of(main_format(service.model)),
                    name_of(service.cache_format), setup.system, to_string(question.deployment));
    if (seen.insert(deployment).second)
      reports.push_back({row.text("model"), std::move(question), row.number(column)});
  };

  const std::map<std::string, ModelChoice> checkpoints = read_checkpoints(models);
  for (TableReader row(measurements + "/memory_vllm.csv", {"model", "tp"}); row.next();) {
    const auto listed = checkpoints.find(row.text("model"));
    add(row,
        start_up_setup(row, listed == checkpoints.end() ? ModelChoice{row.text("model")} : listed->second),
        "kv_cache_tokens");
  }
  const std::vector<std::string> systems = system_names();
  for (TableReader row(measurements + "/agentic.csv", {"model", "system"}); row.next();) {
    if (row.has("kv_tokens") && std::ranges::count(systems, row.text("system")) > 0 &&
        loader.system(row.text("system")).gpu.software == Software::cuda)
      add(row, agentic_setup(row), "kv_tokens");
  }
  return reports;
}

double cache_error(const CacheReport& report, const WorkingMemory& working) {
  Service service = *report.question.service;
  service.platform.memory.working = working;
  const int tokens = kReportLengths.input + kReportLengths.output;
  return WorkerModel(service, report.question.deployment.entry(), tokens).cache_tokens(tokens) /
             report.tokens -
         1;
}

WorkingMemory fit_working_memory(const std::vector<CacheReport>& reports) {
  // The errors are almost linear in the figures.
  constexpr int kIterations = 8;
  WorkingMemory working;
  for (const auto& each : working_memory_coefficients())
    working.*each.member = std::lerp(each.least, each.most, 0.3);
  const auto residuals = [&] {
    std::vector<double> errors;
    errors.reserve(reports.size());
    for (const CacheReport& report : reports) errors.push_back(cache_error(report, working));
    return errors;
  };
  fit_least_squares(unknowns_of(working, working_memory_coefficients()), residuals, kIterations);
  return working;
}

std::vector<double> left_out_cache_errors(const std::vector<CacheReport>& reports) {
  std::map<std::string, WorkingMemory> without;
  std::vector<double> errors;
  for (const CacheReport& report : reports) {
    const auto [fit, is_new] = without.try_emplace(report.model());
    if (is_new) {
      std::vector<CacheReport> others = reports;
      std::erase_if(others, [&](const CacheReport& other) { return other.model() == report.model(); });
      fit->second = fit_working_memory(others);
    }
    errors.push_back(cache_error(report, fit->second));
  }
  return errors;
}

}  // namespace racktwin
