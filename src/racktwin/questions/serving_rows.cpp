#include "racktwin/questions/serving_rows.hpp"

#include <chrono>
#include <cmath>

#include "racktwin/core/text.hpp"
#include "racktwin/io/date_time.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/questions/mlperf_rows.hpp"
#include "racktwin/questions/session_rows.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {
namespace {

constexpr int kUsualRequestsPerClient = 10;
// Of measurements' columns, each with the option that it is.
constexpr std::array<std::pair<const char*, const char*>, 3> kColumnSpellings = {
    {{"spec_accept", "--spec-accept-length"},
     {"decode_max_batch", "--decode-max-batch-per-worker"},
     {"prefill_max_tokens", "--prefill-max-step-tokens-per-rank"}}};

void declare_row(Schema& schema, ServingSetup& setup) {
  declare_model(schema, setup.model);
  setup.deployment.declare_pools(schema);
  declare_system(schema, setup.system);
  declare_power_cap(schema, setup.machine.power_cap);
  declare_engine(schema, setup);
}

std::optional<int> optional_count(const TableReader& row, const std::string& column, int least, int most) {
  return row.has(column) ? std::optional(row.count(column, least, most)) : std::nullopt;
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

// The index of the cell among `names`; 0 if it is empty.
std::size_t choice(const TableReader& row, std::string_view column, const std::vector<std::string>& names) {
  if (!row.has(column)) return 0;
  return with_origin(row.where(), [&] { return find_name(column, row.text(column), names); });
}

// A row's cells as the options that they stand for.
class RowOptions {
 public:
  RowOptions(const TableReader& row, const Schema& schema, bool is_overloaded = false)
      : row_(row), speculates_(optional_count(row, "spec_tokens", 0, kMostDraftTokens) > 0) {
    for (TableReader::Column column = 0; column < row.header().size(); ++column) {
      const Schema::Option* option = schema.find(row.header()[column]);
      if (option != nullptr && is_plain_column(*option)) add_cell(column, *option);
    }
    for (const auto& [column, option] : kColumnSpellings) {
      if (row.has(column)) add_cell(row.column(column), *schema.find(option));
    }
    add_pools();
    if (schema.find("--isl") != nullptr) add_load(is_overloaded);
  }

  void add(std::string option, std::string text) {
    given_.push_back({std::move(option), std::move(text), row_.where()});
  }
  const std::vector<Given>& given() const { return given_; }

 private:
  bool spells_pools_in_parts() const { return row_.has("decode_gpus") || row_.has("decode_attn_tp"); }

  // Tables use `workload` as a label, and `workers` as a count beside a pool's parts.
  bool is_plain_column(const Schema::Option& option) const {
    if (describes_sessions(row_) &&
        (option.name == "--isl" || option.name == "--osl" || option.name == "--requests"))
      return false;
    if (describes_mlperf(row_) && (option.name == "--isl" || option.name == "--osl")) return false;
    return option.name != "--workload" && option.name != "--request-rate" &&
           (option.label != "LAYOUT" || !spells_pools_in_parts());
  }

  // A table's numbers may have a decimal comma, or grouped digits.
  void add_cell(TableReader::Column column, const Schema::Option& option) {
    if (row_.is_blank(column)) return;

    if (option.name == "--spec-accept-length" && !speculates_) return;
    const bool is_count = option.label.starts_with('N') && option.label != "NAME";
    const bool is_number = is_count || option.label == "X" || option.label == "SHARE";
    const std::optional<double> number = is_number ? row_.try_number(column, is_count) : std::nullopt;
    given_.push_back({option.name, number ? written(*number) : row_.text(column), row_.where(column)});
  }

  void add_pools() {
    if (!spells_pools_in_parts() && (row_.has("workers") || row_.has("decode"))) return;
    const bool is_split = row_.has("mode")
                              ? choice(row_, "mode", {"agg", "disagg"}) == 1
                              : optional_count(row_, "prefill_workers", 0, kMostGpus).value_or(0) > 0;
    add(is_split ? "--decode" : "--workers", to_string(read_pool(row_, "decode_")));
    if (is_split) add("--prefill", to_string(read_pool(row_, "prefill_")));
  }

  void add_load(bool is_overloaded) {
    if (describes_sessions(row_)) {
      // A column that names the option itself counts for more.
      for (auto& [option, text] : session_options(row_, is_overloaded))
        given_.insert(given_.begin(), {std::move(option), std::move(text), row_.where()});
    } else if (describes_mlperf(row_)) {
      for (auto& [option, text] : mlperf_options(row_)) add(std::move(option), std::move(text));
    } else if (row_.has("length_ratio")) {
      const double ratio = row_.number("length_ratio");
      if (ratio < 0 || ratio > 1)
        throw InputError("{}: {} is out of range; give 0 to 1", row_.where(row_.column("length_ratio")),
                         ratio);
      for (const char* length : {"isl", "osl"}) {
        const int most = row_.count(length, 1, kLongestSequence);
        add(length, to_string(LengthRange{std::max(1, static_cast<int>(std::lround(ratio * most))), most}));
      }
    }
    // A row that names its statistic was measured by a benchmark client, whose run has an opening burst.
    if (row_.has("statistic") && row_.has("concurrency") && !row_.has("requests") &&
        !describes_sessions(row_))
      add("--requests", written(kUsualRequestsPerClient * row_.count("concurrency", 1, kMostClients)));
    // Benchmark clients write a bare number, and "inf" for no limit.
    if (!row_.has("request_rate") || lower_case(row_.text("request_rate")).starts_with("inf")) return;
    const TableReader::Column rate = row_.column("request_rate");
    const std::optional<double> number = row_.try_number(rate);
    given_.push_back(
        {"--request-rate", number ? written(PerSecond(*number)) : row_.text(rate), row_.where(rate)});
  }

  const TableReader& row_;
  bool speculates_;
  std::vector<Given> given_;
};

// A run whose own version is not known takes the first that its deployment ran under, or else its date.
std::string version_in(const TableReader& row) {
  if (row.has("engine_version")) return row.text("engine_version");
  if (row.has("engine_versions")) return std::string(split(row.text("engine_versions"), '|').front());
  if (!describes_mlperf(row) || !row.has("date")) return "";
  const std::optional<DateTime> date = read_date_time(row.text("date"));
  const auto since =
      date && date->has_date && !date->depends_on_order ? date->in(DateOrder::ymd) : std::nullopt;
  if (!since)
    throw InputError("{}: the date places the engine's version; write it like 2026-02-09",
                     row.where(row.column("date")));
  const std::chrono::year_month_day day(
      std::chrono::sys_days(std::chrono::floor<std::chrono::days>(std::chrono::microseconds(*since))));
  return fmt::format("of-{}{:02}{:02}", static_cast<int>(day.year()), static_cast<unsigned>(day.month()),
                     static_cast<unsigned>(day.day()));
}

// A replay that is cut off leaves each session part of a cycle c that is never counted: E[c^2] / 2 E[c].
double uncounted_share(const Measurement& steady, Seconds pause, Seconds duration) {
  constexpr int kSlices = 50;
  const Seconds cycle = steady.e2e.mean() + pause;
  double squares = 0;
  for (int at = 0; at < kSlices; ++at)
    squares += std::pow((steady.e2e.quantile((at + 0.5) / kSlices) + pause) / cycle, 2) / kSlices;
  return std::min(0.5, squares * cycle / (2 * duration));
}

}  // namespace

std::vector<std::string> ServingRowReader::columns() {
  return {"system", "model", "engine", "isl", "osl", "concurrency", "decode_gpus", "decode_attn_tp"};
}

ServingRowReader::ServingRowReader(std::string system, std::string engine)
    : system_(std::move(system)), engine_(std::move(engine)) {
  if (is_file(engine_))
    replaced_engine_ = with_origin("--engine", [&] { return load_engine(engine_); }).kernel_libraries;
}

std::string ServingRowReader::engine_of(const TableReader& row) const {
  const bool is_named = row.has("engine") && !same_name(row.text("engine"), replaced_engine_);
  const std::string& engine = is_named ? row.text("engine") : engine_;
  const bool takes_version = engine.find('@') == std::string::npos && !is_file(engine);
  const std::string version = takes_version ? version_in(row) : "";
  return version.empty() ? engine : engine + "@" + version;
}

ServingRow ServingRowReader::read(const TableReader& row) const {
  for (const char* column : {"model", "isl", "osl"}) {
    if (!row.has(column) && !describes_mlperf(row))
      throw InputError("{}: {} has no value; give one in each row", row.where(), column);
  }
  ServingRow read{.setup = {.system = system_}, .origin = row.where(), .is_mlperf = describes_mlperf(row)};
  const auto read_into = [&](LoadChoice& load, bool is_overloaded) {
    Schema schema;
    declare_row(schema, read.setup);
    declare_load(schema, load);
    RowOptions options(row, schema, is_overloaded);
    options.add("--engine", engine_of(row));
    schema.read(options.given());
  };
  read_into(read.load, false);
  if (describes_sessions(row)) read_into(read.overloaded, true);
  if (choice(row, "statistic", {"mean", "median"}) == 1) read.percentile = 50;
  if (describes_sessions(row) && row.has("duration_s") && row.number("duration_s") > 0)
    read.duration = row.number("duration_s") * kSecond;
  return read;
}

ServingSetup ServingRowReader::read_setup(const TableReader& row) const {
  ServingSetup setup{.system = system_};
  Schema schema;
  declare_row(schema, setup);
  RowOptions options(row, schema);
  options.add("--engine", engine_of(row));
  schema.read(options.given());
  return setup;
}

ServingRun resolve(const ServingRow& row, Loader& loader) {
  return {with_origin(row.origin,
                      [&] {
                        return resolve(row.setup, resolve_load(row.load, loader.model(row.setup.model.model)),
                                       loader);
                      }),
          row.percentile, row.duration, resolve_load(row.overloaded, {}), row.is_mlperf};
}

Service with_timing(Service service, const std::optional<EngineTiming>& timing) {
  if (timing) service.platform.engine.timing = *timing;
  return service;
}

ServingFigures predict(const ServingRun& run, const std::optional<EngineTiming>& timing) {
  const Service service = with_timing(*run.service, timing);
  const PricedDeployment priced(service, run.deployment, typical_lengths(run.load));
  const Measurement steady = serve(priced, run.load);
  if (run.overloaded.input.most == 0 || !run.load.concurrency) return figures_of(run, steady);
  const bool is_overloaded = steady.waiting_time > steady.running_time / 2;
  const Seconds pause = run.load.mean_pause();
  const double uncounted = run.duration ? uncounted_share(steady, pause, *run.duration) : 0;
  // It lowers the replay's output, and is part of the idle time that was derived from that.
  Workload load = is_overloaded ? run.overloaded : run.load;
  load.turns.delay.mean *=
      std::max(0.0, 1 - (steady.e2e.mean() + pause) * uncounted / (1 - uncounted) / (pause + kNanosecond));
  load.sessions.reset();
  constexpr double kNegligible = 0.02;
  ServingFigures figures =
      figures_of(run, is_overloaded || uncounted > kNegligible ? serve(priced, load) : steady);
  figures.output_per_gpu *= 1 - uncounted;
  return figures;
}

ServingFigures figures_of(const ServingRun& run, const Measurement& measured) {
  if (measured.overloaded) {
    throw Infeasible("the deployment carries only {} requests a second; lower request_rate",
                     show(measured.per_second(measured.completed).value()));
  }

  // MLPerf's clock stops when the request that was sent last is done, though longer ones still run. Where a
  // queue grows, that request waits twice the mean.
  Seconds duration = measured.duration;
  if (run.is_mlperf && run.load.rate && run.load.requests)
    duration = std::min(duration, static_cast<double>(*run.load.requests) / *run.load.rate +
                                      measured.e2e.mean() + measured.ttft.mean());
  return {
      statistic(measured.ttft, run.percentile).value_or(Seconds()),
      statistic(measured.tpot, run.percentile),
      measured.per_second(measured.output_tokens) * (measured.duration / duration) / run.deployment.gpus(),
      measured.hit_tokens[0] / measured.input_tokens,
      std::max(0.0, measured.hit_ratio() - measured.hit_tokens[0] / measured.input_tokens),
      {statistic(measured.tpot, 90), statistic(measured.tpot, 99), statistic(measured.ttft, 90),
       statistic(measured.ttft, 99)}};
}

}  // namespace racktwin
