#include "racktwin/calibration/benchmark_result.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/json.hpp"
#include "racktwin/io/table_reader.hpp"

namespace racktwin {
namespace {

// Anything above this is a client's way to write "no limit".
constexpr double kLargestFigure = 1e12;
constexpr std::size_t kMostRuns = 10'000;
constexpr std::int64_t kMostMetricRows = 10'000;

// `path` is keys joined by dots. Null where any is absent.
const Json& find(const Json& root, std::string_view path) {
  static const Json kNull;
  const Json* node = &root;
  for (const std::string_view key : split(path, '.')) {
    const auto child = node->find(key);
    if (child == node->end()) return kNull;
    node = &*child;
  }
  return *node;
}

// Shell scripts and --metadata write numbers as text. Zero for anything else.
double number_in(const Json& node) {
  if (!node.is_string()) return node.is_number() ? node.get<double>() : 0;
  const std::string_view text = trim(node.get_ref<const std::string&>());
  double number = 0;
  return std::from_chars(text.data(), text.data() + text.size(), number).ptr == text.data() + text.size()
             ? number
             : 0;
}

// The first of these that is a number above zero; otherwise zero.
double figure(const Json& root, std::initializer_list<std::string_view> paths) {
  for (const std::string_view path : paths) {
    const double number = number_in(find(root, path));
    if (number > 0 && number < kLargestFigure) return number;
  }
  return 0;
}

std::string name(const Json& root, std::initializer_list<std::string_view> paths) {
  for (const std::string_view path : paths) {
    const Json& node = find(root, path);
    const Json& first = node.is_array() && !node.empty() ? node.front() : node;
    if (first.is_string()) return first.get<std::string>();
  }
  return "";
}

std::optional<int> whole(double number, int most) {
  if (number > most)
    throw InputError("{} is out of range; at most {} is taken here", show(number), show_count(most));
  return number >= 1 ? std::optional(static_cast<int>(std::lround(number))) : std::nullopt;
}

// The uniform range of this mean and deviation, as far as lengths stay positive.
LengthRange lengths(double mean, double deviation) {
  const std::optional<int> middle = whole(mean, kLongestSequence / 2);
  if (!middle)
    throw InputError(
        "no request's length is recorded; give the results of a run in which requests succeeded");
  const auto reach = static_cast<int>(std::min(std::sqrt(3) * deviation, *middle - 1.0));
  return {*middle - reach, *middle + reach};
}

void set_arrivals(Workload& load, double concurrency, double rate, double requests) {
  load.concurrency = whole(concurrency, kMostClients);
  load.requests = whole(requests, kMostRequests);
  if (rate > 0) load.rate = PerSecond(std::max(rate, 1e-6));
}

// SGLang's tp_size is a whole stage, and its limits are for all attention-DP ranks together.
void read_server(const Json& server, BenchmarkResult& result) {
  const auto size = [&](std::string_view key) { return whole(figure(server, {key}), kMostGpus).value_or(1); };
  const std::string version = name(server, {"version"});
  result.engine = version.empty() ? "sglang" : "sglang@" + version;
  if (name(server, {"kv_cache_dtype"}).starts_with("fp8")) result.cache_format = Format::fp8;
  result.options.spec_tokens = whole(figure(server, {"speculative_num_steps"}), kMostDraftTokens).value_or(0);
  const std::string role = name(server, {"disaggregation_mode"});
  if (figure(server, {"tp_size"}) == 0 || role == "prefill" || role == "decode") return;
  const int lanes = find(server, "enable_dp_attention") == true ? size("dp_size") : 1;
  const Pool pool{size("dp_size") / lanes,
                  {.tp = size("tp_size") / lanes, .dp = lanes, .pp = size("pp_size"), .ep = size("ep_size")}};
  check_sizes(pool);
  result.workers = {pool, whole(figure(server, {"max_running_requests"}), kLargestLimit),
                    whole(figure(server, {"chunked_prefill_size"}), kLargestLimit)};
}

// vLLM's client and its forks. InferenceX's writes seconds, under keys without a unit.
BenchmarkResult read_bench_serve(const Json& run) {
  const auto milliseconds = [&](const std::string& key) {
    return std::max(figure(run, {key + "_ms"}), 1000 * figure(run, {key}));
  };
  BenchmarkResult result{.model = name(run, {"model_id", "server_info.model_path"}),
                         .ttft_ms = milliseconds("mean_ttft"),
                         .tpot_ms = milliseconds("mean_tpot"),
                         .output_tok_s = figure(run, {"output_throughput"}),
                         .failed = figure(run, {"failed"})};
  const double completed = figure(run, {"completed"});
  // SGLang draws from [ratio * length, length].
  const bool is_drawn = name(run, {"dataset_name"}) == "random" && run.contains("random_range_ratio");
  const double ratio = is_drawn ? std::min(1.0, figure(run, {"random_range_ratio"})) : 1;
  const auto range = [&](std::string_view total) {
    const double mean = completed > 0 ? figure(run, {total}) / completed : 0;
    return lengths(mean, mean * (1 - ratio) / (1 + ratio) / std::sqrt(3));
  };
  result.load = {.input = range("total_input_tokens"), .output = range("total_output_tokens")};
  const double rate = figure(run, {"request_rate"});
  // With neither limit, all requests are sent at once.
  set_arrivals(result.load,
               rate > 0 ? figure(run, {"max_concurrency"}) : figure(run, {"max_concurrency", "completed"}),
               rate, completed);
  if (find(run, "server_info").is_object()) read_server(run["server_info"], result);
  if (const double gained = figure(run, {"accept_length"}); gained >= 1 && result.options.spec_tokens > 0)
    result.options.spec_accept_length = std::min(gained, result.options.spec_tokens + 1.0);
  return result;
}

// Newer exports, such as those of 0.13, list phases. Any warm-up comes before the one that is measured.
const Json& aiperf_load(const Json& file) {
  const Json& phases = find(file, "input_config.phases");
  return phases.is_array() && !phases.empty() ? phases.back() : find(file, "input_config.loadgen");
}

// AIPerf's inter-token latency is TPOT. Older exports keep the metrics under "records".
BenchmarkResult read_aiperf(const Json& file) {
  const Json& metrics = file.contains("records") ? file["records"] : file;
  const auto mean = [&](const std::string& key) { return figure(metrics, {key + ".avg"}); };
  const auto milliseconds = [&](const std::string& key) {
    const std::string unit = name(metrics, {key + ".unit"});
    return unit.empty()
               ? mean(key)
               : mean(key) * (parse_quantity<Seconds>("1" + (unit == "sec" ? "s" : unit)) / kMillisecond);
  };
  const auto range = [&](const std::string& key) {
    return lengths(mean(key), figure(metrics, {key + ".std"}));
  };
  BenchmarkResult result{
      .model = name(file, {"input_config.endpoint.model_names"}),
      .load = {.input = range("input_sequence_length"), .output = range("output_sequence_length")},
      .ttft_ms = milliseconds("time_to_first_token"),
      .tpot_ms = milliseconds("inter_token_latency"),
      .output_tok_s = mean("output_token_throughput"),
      .failed = mean("error_request_count")};
  if (const Json& models = find(file, "input_config.models.items"); models.is_array() && !models.empty())
    result.model = name(models.front(), {"name"});
  const Json& load = aiperf_load(file);
  set_arrivals(result.load, figure(load, {"concurrency"}), figure(load, {"request_rate", "rate"}),
               mean("request_count") + result.failed);
  return result;
}

// Its CSV is several tables, each under its own header. "Time to First Token (ms)" becomes the JSON's key and
// unit.
Json aiperf_csv_as_json(const std::string& path) {
  TableReader table(path, {"Metric", "avg"});
  Json metrics = Json::object();
  std::vector<std::string> header = table.header();
  while (table.next()) {
    if (table.line_number() > kMostMetricRows)
      throw InputError("{}: over {} rows; give AIPerf's summary, not its records", table.where(),
                       show_count(kMostMetricRows));
    const std::string label = lower_case(plain_marks(table.text("Metric")));
    if (label == "metric") header.assign(table.cells().begin(), table.cells().end());
    const std::size_t bracket = std::min(label.rfind('('), label.size());
    std::string key(trim(std::string_view(label).substr(0, bracket)));
    std::ranges::replace(key, ' ', '_');
    if (label.ends_with(')') && bracket < label.size())
      metrics[key]["unit"] = label.substr(bracket + 1, label.size() - bracket - 2);
    for (TableReader::Column column = 0; column < header.size(); ++column) {
      const std::string statistic = same_name(header[column], "value") ? "avg" : fold_name(header[column]);
      if (statistic != "avg" && statistic != "std") continue;
      if (const auto number = table.try_number(column)) metrics[key][statistic] = *number;
    }
  }
  return metrics;
}

// GuideLLM's inter-token latency is TPOT; its time per output token is not.
BenchmarkResult read_guidellm(const Json& file, const Json& run) {
  const auto metric = [&](std::string_view key, std::string_view statistic = "mean") {
    return figure(run, {fmt::format("metrics.{}.successful.{}", key, statistic)});
  };
  const auto range = [&](std::string_view key) { return lengths(metric(key), metric(key, "std_dev")); };
  BenchmarkResult result{
      .model = name(run, {"config.backend.model", "worker.backend_model"}),
      .load = {.input = range("prompt_token_count"), .output = range("output_token_count")},
      .ttft_ms = metric("time_to_first_token_ms"),
      .tpot_ms = metric("inter_token_latency_ms"),
      .output_tok_s = metric("output_tokens_per_second"),
      .failed = figure(run, {"metrics.request_totals.errored", "request_totals.errored"})};
  if (result.model.empty()) result.model = name(file, {"config.spec.backend.model"});
  const Json& strategy = find(run, run.contains("config") ? "config.strategy" : "args.strategy");
  const double rate = figure(strategy, {"rate"});
  double clients = name(strategy, {"type_"}) == "synchronous" ? 1 : figure(strategy, {"streams"});
  if (clients == 0 && rate == 0) clients = metric("request_concurrency");
  set_arrivals(result.load, clients, rate,
               figure(run, {"metrics.request_totals.successful", "request_totals.successful"}));
  return result;
}

void add_results(std::vector<BenchmarkResult>& results, const Json& file, const std::string& origin) {
  const auto add = [&](const std::string& place, auto read) {
    if (results.size() == kMostRuns)
      throw InputError("{}: over {} runs; give fewer", place, show_count(kMostRuns));
    results.push_back(with_origin(place, read));
    results.back().origin = place;
  };
  if (const Json& runs = find(file, "benchmarks"); runs.is_array()) {
    for (std::size_t at = 0; at < runs.size(); ++at)
      add(fmt::format("{}, benchmark {}", origin, at + 1), [&] { return read_guidellm(file, runs[at]); });
  } else if (file.contains("total_input_tokens")) {
    add(origin, [&] { return read_bench_serve(file); });
  } else if (file.contains("input_sequence_length") || file.contains("records")) {
    add(origin, [&] { return read_aiperf(file); });
  } else {
    throw InputError("{} holds no benchmark's results; give a summary from vLLM, SGLang, AIPerf or GuideLLM",
                     origin);
  }
}

// The lines of a text that are not blank, a comment or a Markdown fence.
class FilledLines {
 public:
  explicit FilledLines(std::string_view text) : rest_(text) {}

  // Empty at the end.
  std::string_view next() {
    while (!rest_.empty()) {
      const std::size_t end = std::min(rest_.find('\n'), rest_.size() - 1) + 1;
      const std::string_view line = trim(rest_.substr(0, end));
      rest_.remove_prefix(end);
      ++number_;
      if (!line.empty() && !line.starts_with('#') && !line.starts_with("//") && !line.starts_with("```"))
        return line;
    }
    return {};
  }
  std::int64_t number() const { return number_; }

 private:
  std::string_view rest_;
  std::int64_t number_ = 0;
};

}  // namespace

std::optional<std::vector<BenchmarkResult>> read_benchmark_results(const std::string& path) {
  const std::string text = read_text_file(path);
  FilledLines lines(text);
  const std::string_view first = lines.next();
  std::vector<BenchmarkResult> results;
  if (first.starts_with('{') && first.ends_with('}')) {
    for (std::string_view line = first; !line.empty(); line = lines.next()) {
      const std::string origin = fmt::format("{}:{}", path, lines.number());
      add_results(results, parse_json(line, origin), origin);
    }
  } else if (first.starts_with('{') || first.starts_with('[')) {
    const Json file = parse_json(text, path);
    if (!file.is_array()) add_results(results, file, path);
    for (std::size_t at = 0; file.is_array() && at < file.size(); ++at) add_results(results, file[at], path);
  } else if (lower_case(plain_marks(std::string_view(text).substr(0, 1 << 20)))
                 .find("input sequence length") != std::string::npos) {
    add_results(results, aiperf_csv_as_json(path), path);
  } else {
    return std::nullopt;
  }
  return results;
}

}  // namespace racktwin
