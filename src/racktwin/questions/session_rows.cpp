#include "racktwin/questions/session_rows.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

namespace {

const Settings& replay_figures() {
  static const Settings kFigures = open_settings("tuning", "table", "default").table("replays");
  return kFigures;
}

double number_in(const TableReader& row, std::string_view column, double least, double most) {
  const double number = row.number(column);
  if (number >= least && number <= most) return number;
  throw InputError("{}: {} is out of range; give {} to {}", row.where(row.column(column)), number, least,
                   most);
}

Settings dataset_of(const TableReader& row) {
  const Settings all = replay_figures().table("datasets");
  const std::string dataset = row.has("dataset") ? lower_case(row.text("dataset")) : "";
  for (const std::string& name : all.keys()) {
    if (dataset.find(name) != std::string::npos) return all.table(name);
  }
  return all.table("other");
}

std::string range_about(double middle, double reach) {
  const auto whole = [](double length) { return std::max(1L, std::lround(length)); };
  return fmt::format("{}:{}", whole(middle - reach), whole(middle + reach));
}

// A log-normal through the mean and the median has this spread, and is cut three deviations up.
std::string skewed(double mean, double median) {
  const double sigma = std::sqrt(2 * std::log(std::max(1.0, mean / median)));
  if (sigma < 0.3 || sigma > 2 || mean < 20) return range_about(mean, mean / 3);
  return fmt::format("mean={:.0f},p50={:.0f},max={:.0f}", mean, median, median * std::exp(3 * sigma));
}

}  // namespace

bool describes_sessions(const TableReader& row) {
  return row.has("turn_delay_s") || row.has("ideal_hit_rate");
}

// A session of n turns has a first prompt f and adds a tokens to each later one. Its prompts then have a mean
// of f + (n - 1)(a + osl) / 2, and f + (n - 1) a of its tokens are new, of which f is a known share.
std::vector<std::pair<std::string, std::string>> session_options(const TableReader& row, bool is_overloaded) {
  const Settings dataset = dataset_of(row);
  const double hit_rate = row.has("ideal_hit_rate") ? number_in(row, "ideal_hit_rate", 0, 0.999)
                                                    : dataset.number("ideal_hit_rate", 0, 0.999);
  const double prompt = number_in(row, "isl", 1, kLongestSequence);
  // Sessions with short prompts send more of them, so the histories that are held are longer than the mean
  // prompt. A long queue evens their pace.
  const double input = prompt * dataset.number(is_overloaded ? "overloaded_held_ratio" : "held_ratio", 1, 2);
  const double output = number_in(row, "osl", 1, kLongestSequence);
  const double fresh = (1 - hit_rate) * prompt;
  const double pause = row.has("turn_delay_s") ? number_in(row, "turn_delay_s", 0, 1e6) : 0;
  const double cold = replay_figures().number("cold_share", 0, 1);
  const double usual_median = replay_figures().number("median_share", 0.1, 1);
  const double turns = std::clamp<double>(
      std::round((input + output / 2) / ((1 + cold) / 2 * fresh + output / 2)), 1, kMostTurns);
  const double added = (1 - cold) * fresh * turns / std::max(1.0, turns - 1);
  const double growth = (turns - 1) * (added + output);
  const double first = std::max(1.0, input - growth / 2);
  // First prompts vary by what growth leaves of the prompts' variance. A p90 is 1.28 deviations up.
  const double deviation =
      row.has("isl_p90") ? std::max(0.0, row.number("isl_p90") - prompt) / 1.28 : input / 3;
  const double reach = std::sqrt(3 * std::max(0.0, deviation * deviation - growth * growth / 12));
  const double longest = row.has("isl_p99") ? row.number("isl_p99") : 2 * input;
  std::vector<std::pair<std::string, std::string>> options = {
      {"--isl", range_about(first, std::min({reach, 0.8 * first, std::max(0.0, longest - first - growth)}))},
      {"--osl", skewed(output, row.has("osl_median") ? row.number("osl_median") : output * usual_median)},
      {"--turns", fmt::format("{:.0f}", turns)},
      {"--turn-tokens", skewed(added, added * usual_median)}};
  // It is a mean over all requests, and a session's first has no pause.
  options.emplace_back("--turn-delay", fmt::format("{}s", pause * turns / std::max(1.0, turns - 1)));

  if (row.has("kv_offload") && !same_name(row.text("kv_offload"), "none"))
    options.emplace_back("--cache-tiers", "hbm,cpu");
  if (row.has("memory_fraction"))
    options.emplace_back("--gpu-memory-utilization", fmt::format("{}", row.number("memory_fraction")));
  if (row.has("kv_tokens"))
    options.emplace_back("--max-total-tokens", fmt::format("{}", row.count("kv_tokens", 1, 1'000'000'000)));
  return options;
}

}  // namespace racktwin
