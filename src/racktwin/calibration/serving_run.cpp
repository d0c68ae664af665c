#include "racktwin/calibration/serving_run.hpp"

#include <cmath>

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"

namespace racktwin {
namespace {

constexpr int kUsualRequestsPerClient = 10;
constexpr int kLeastPromptRoom = 1024;
constexpr Sequences kTypicalDecode{64, 1, 4096};
constexpr double kClearlySlower = 1.5;

std::optional<int> optional_count(const TableReader& row, const std::string& column, int least, int most) {
  return row.has(column) ? std::optional(row.count(column, least, most)) : std::nullopt;
}

double number_within(const TableReader& row, std::string_view column, double least, double most) {
  const double number = row.number(column);
  if (number >= least && number <= most) return number;
  throw InputError("{}: {} is out of range; give {} to {}", row.where(row.column(column)), number, least,
                   most);
}

Pool read_pool(const TableReader& row, const std::string& prefix) {
  const auto size = [&](const char* name) { return optional_count(row, prefix + name, 1, kMostGpus); };
  Pool pool{
      .workers = size("workers").value_or(1),
      .layout = {
          .dp = size("attn_dp").value_or(1), .pp = size("pp").value_or(1), .ep = size("moe_ep").value_or(1)}};
  Layout& layout = pool.layout;
  if (!size("attn_tp") && !size("gpus"))
    throw InputError("{}: {}gpus is empty; give it, or {}attn_tp", row.where(), prefix, prefix);
  layout.tp = size("attn_tp").value_or(std::max(1, size("gpus").value_or(1) / layout.dp / layout.pp));
  with_origin(row.where(), [&] { check_sizes(pool); });
  if (size("gpus").value_or(layout.gpus()) != layout.gpus()) {
    throw InputError("{}: {}gpus is not attn_tp x attn_dp x pp = {}; make them agree", row.where(), prefix,
                     layout.gpus());
  }
  return pool;
}

Workload read_load(const TableReader& row) {
  const double ratio = row.has("length_ratio") ? number_within(row, "length_ratio", 0, 1) : 1;
  const auto range = [&](const char* column) {
    const int most = row.count(column, 1, kLongestSequence);
    return LengthRange{std::max(1, static_cast<int>(std::lround(ratio * most))), most};
  };
  Workload load{.input = range("isl"),
                .output = range("osl"),
                .concurrency = optional_count(row, "concurrency", 1, kMostClients),
                .requests = optional_count(row, "requests", 1, kMostRequests)};
  // A row that names its statistic was measured by a benchmark client, whose run has an opening burst.
  if (!load.requests && load.concurrency && row.has("statistic"))
    load.requests = std::int64_t{kUsualRequestsPerClient} * *load.concurrency;
  // Benchmark clients write "inf" for no limit.
  if (row.has("request_rate") && !lower_case(row.text("request_rate")).starts_with("inf")) {
    load.rate = PerSecond(number_within(row, "request_rate", 1e-6, 1e9));
  }
  return load;
}

// An operator would not turn on an FP8 cache whose latent attention kernel is slower than the BF16 one.
Format likely_cache_format(const Model& model, const Platform& platform) {
  const Format usual = default_cache_format(model);
  const auto* latent = std::get_if<LatentAttention>(&model.blocks.front().shape);
  if (latent == nullptr || latent->indexer.top_k > 0) return usual;
  const auto time_in = [&](Format cache) {
    return platform.kernels
        .latent_decode(
            {kTypicalDecode, latent->heads, latent->kv_rank + latent->rope_dim, latent->kv_rank, cache})
        .time;
  };
  return time_in(usual) > kClearlySlower * time_in(Format::bf16) ? Format::bf16 : usual;
}

// Prompts of one length would run in lockstep waves. Measured first tokens show that they do not, where the
// engine mixes prefill into decode steps: such runs are tuned to take one prompt in each step.
std::optional<int> likely_step_tokens(const ServingRun& run) {
  const Workload& load = run.load;
  const bool mixes = run.service->platform.engine.scheduler.mixes_prefill_and_decode;
  if (run.deployment.is_split() || !mixes || !load.input.is_fixed() || !load.concurrency) return std::nullopt;
  const double decoding = 1.0 * *load.concurrency * (run.options.spec_tokens + 1);
  return static_cast<int>(
      std::min<double>(std::max(load.input.most, kLeastPromptRoom) + decoding, kLargestLimit));
}

// The index of the cell among `names`; 0 if it is empty.
std::size_t choice(const TableReader& row, std::string_view column, const std::vector<std::string>& names) {
  if (!row.has(column)) return 0;
  return with_origin(row.where(), [&] { return find_name(column, row.text(column), names); });
}

}  // namespace

std::vector<std::string> ServingRunReader::columns() {
  return {"system", "model", "engine", "isl", "osl", "concurrency", "decode_gpus", "decode_attn_tp"};
}

ServingRunReader::ServingRunReader(std::string system, std::string engine)
    : system_(std::move(system)), engine_(std::move(engine)) {
  if (is_file(engine_))
    replaced_engine_ = with_origin("--engine", [&] { return load_engine(engine_); }).kernel_libraries;
}

std::string ServingRunReader::engine_of(const TableReader& row) const {
  const bool is_named = row.has("engine") && !same_name(row.text("engine"), replaced_engine_);
  const std::string& engine = is_named ? row.text("engine") : engine_;
  const bool takes_version =
      row.has("engine_version") && engine.find('@') == std::string::npos && !is_file(engine);
  return takes_version ? engine + "@" + row.text("engine_version") : engine;
}

std::shared_ptr<const Service> ServingRunReader::service_of(const TableReader& row) {
  const auto cell = [&](const char* column, const std::string& fallback) {
    return row.has(column) ? row.text(column) : fallback;
  };
  const std::vector key = {cell("system", system_), engine_of(row), row.text("model"), cell("precision", ""),
                           cell("kv_cache_dtype", "")};
  std::shared_ptr<const Service>& service = services_[key];
  if (service) return service;
  const auto [loaded, is_new] = models_.try_emplace(key[2]);
  try {
    if (is_new) loaded->second = load_model(key[2]);
  } catch (const InputError& error) {
    loaded->second = error.what();
  }
  if (const auto* failure = std::get_if<std::string>(&loaded->second)) throw InputError("{}", *failure);
  Model model = std::get<Model>(loaded->second);
  if (!key[3].empty()) model = with_precision(std::move(model), parse_format(key[3]));
  Platform platform(load_system(key[0]), load_engine(key[1]));
  const Format cache = key[4].empty() ? likely_cache_format(model, platform) : parse_format(key[4]);
  service = std::make_shared<Service>(Service{std::move(platform), std::move(model), cache});
  return service;
}

ServingRun ServingRunReader::read(const TableReader& row) {
  ServingRun run{.service = with_origin(row.where(), [&] { return service_of(row); }),
                 .load = read_load(row)};
  run.options.spec_tokens = optional_count(row, "spec_tokens", 0, kMostDraftTokens).value_or(0);
  if (run.options.spec_tokens > 0 && row.has("spec_accept")) {
    run.options.spec_accept_length = number_within(row, "spec_accept", 1, run.options.spec_tokens + 1);
  }
  run.deployment = Deployment::aggregated(
      {read_pool(row, "decode_"), optional_count(row, "decode_max_batch", 1, kLargestLimit)});
  // Benchmarks raise the limit to their concurrency; SGLang's default under speculation is only 48.
  if (!run.deployment.decoding().max_batch && run.options.spec_tokens > 0)
    run.deployment.decoding().max_batch = run.load.concurrency;
  const bool is_split = row.has("mode")
                            ? choice(row, "mode", {"agg", "disagg"}) == 1
                            : optional_count(row, "prefill_workers", 0, kMostGpus).value_or(0) > 0;
  if (is_split) run.deployment = Deployment::split({read_pool(row, "prefill_")}, run.deployment.decoding());
  // The front ends of benchmarked pools deal requests out in turn.
  if (is_split && row.has("statistic")) run.options.router = "round-robin";
  (is_split ? run.deployment.entry() : run.deployment.decoding()).max_step_tokens =
      optional_count(row, "prefill_max_tokens", 1, kLargestLimit);
  if (row.has("statistic") && !run.deployment.decoding().max_step_tokens)
    run.deployment.decoding().max_step_tokens = likely_step_tokens(run);
  if (choice(row, "statistic", {"mean", "median"}) == 1) run.percentile = 50;
  return run;
}

Service service_for(const ServingRun& run, const std::optional<EngineTiming>& timing) {
  Service service = *run.service;
  service.options = run.options;
  if (timing) service.platform.engine.timing = *timing;
  return service;
}

ServingFigures predict(const ServingRun& run, const std::optional<EngineTiming>& timing) {
  const Service service = service_for(run, timing);
  return figures_of(run,
                    serve(PricedDeployment(service, run.deployment, typical_lengths(run.load)), run.load));
}

ServingFigures figures_of(const ServingRun& run, const Measurement& measured) {
  if (measured.overloaded) {
    throw Infeasible("the deployment carries only {} requests a second; lower request_rate",
                     show(measured.per_second(measured.completed).value()));
  }
  return {statistic(measured.ttft, run.percentile).value_or(Seconds()),
          statistic(measured.tpot, run.percentile),
          measured.per_second(measured.output_tokens) / run.deployment.gpus()};
}

}  // namespace racktwin
