#include "racktwin/workload/distribution.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <map>
#include <numbers>
#include <optional>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

// Wider than any traffic that has been seen: its p90 is 47 times its median.
constexpr double kWidestSigma = 3;
// Where a log-normal is cut if no `max` is given.
constexpr double kUsualCut = 0.9999;

// Of a function that rises from below zero to above it.
template <typename Rising>
double root_of(double low, double high, Rising rising) {
  for (int halving = 0; halving < 40; ++halving)
    (rising((low + high) / 2) < 0 ? low : high) = (low + high) / 2;
  return (low + high) / 2;
}

// Those beyond an end count as that end.
double cut_mean(double median, double sigma, double least, double most) {
  const double low = std::log(least / median) / sigma;
  const double high = std::log(most / median) / sigma;
  return least * normal_below(low) + most * normal_below(-high) +
         median * std::exp(sigma * sigma / 2) * (normal_below(high - sigma) - normal_below(low - sigma));
}

struct LogNormal {
  double median = 0;
  double sigma = 0;  // of the logarithm
};

// A percentile's normal score, and its length.
struct Anchor {
  double score, length;
};

LogNormal through_mean(double mean, Anchor anchor, double least, double most) {
  const auto median_at = [&](double sigma) { return anchor.length * std::exp(-anchor.score * sigma); };
  const auto excess = [&](double sigma) { return cut_mean(median_at(sigma), sigma, least, most) - mean; };
  // Below a fixed percentile the mean first falls as the spread widens, and then rises. The narrower fit is
  // taken.
  constexpr double kStep = 0.01;
  const double sign = anchor.length > mean ? -1 : 1;
  for (int step = 1; step * kStep <= kWidestSigma; ++step) {
    if (sign * excess(step * kStep) < 0) continue;
    const double sigma =
        root_of((step - 1) * kStep, step * kStep, [&](double at) { return sign * excess(at); });
    return {median_at(sigma), sigma};
  }
  return {};
}

Distribution parse_log_normal(std::string_view text, const Measure& measure) {
  const std::vector<std::string> names = {"p50", "p90", "p95", "p99", "mean", "min", "max"};
  constexpr std::array kShares = {0.5, 0.9, 0.95, 0.99};
  std::array<std::optional<double>, 7> given;
  for (const std::string_view part : split(text, ',')) {
    const auto sides = split(part, '=');
    auto& value = given[find_name("statistic", trim(sides.front()), names)];
    if (value || sides.size() != 2)
      throw InputError("{}: give each statistic once, as in {}", quote(text), measure.example);
    value = measure.parse(sides.back());
  }
  const auto& [p50, p90, p95, p99, mean, min, max] = given;
  const double least = min.value_or(measure.least);
  const double most = max.value_or(measure.most);
  std::vector<Anchor> anchors;
  for (std::size_t at = 0; at < kShares.size(); ++at) {
    if (given[at]) anchors.push_back({normal_score(kShares[at]), *given[at]});
  }
  if (anchors.size() + (mean ? 1 : 0) != 2)
    throw InputError("{}: give two of mean, p50, p90, p95 and p99, as in {}", quote(text), measure.example);
  if (std::ranges::any_of(given,
                          [&](const auto& value) { return value && (*value < least || *value > most); }))
    throw InputError("{}: a statistic lies outside min and max; widen them", quote(text));
  LogNormal fit;
  if (mean) {
    fit = through_mean(*mean, anchors[0], least, most);
  } else {
    fit.sigma = std::log(anchors[1].length / anchors[0].length) / (anchors[1].score - anchors[0].score);
    fit.median = anchors[0].length * std::exp(-anchors[0].score * fit.sigma);
  }
  const bool is_found = fit.sigma > 0 && fit.sigma <= kWidestSigma && fit.median > 0;
  if (!is_found)
    throw InputError(
        "no log-normal has {}: its median lies below its mean, and its percentiles rise, but only so far "
        "above the mean; give percentiles alone, as in p50 with p90",
        quote(text));
  const double cut = std::min(most, fit.median * std::exp(normal_score(kUsualCut) * fit.sigma));
  return {.least = least, .most = max.value_or(cut), .median = fit.median, .sigma = fit.sigma};
}

std::vector<Distribution::Knot> parse_percentiles(std::string_view text, const Measure& measure) {
  std::vector<Distribution::Knot> knots;
  bool rises = true;
  for (const std::string_view part : split(text, ',')) {
    const auto sides = split(part, ':');
    const Distribution::Knot knot{parse_fraction(sides.front()), measure.parse(sides.back())};
    rises = rises && sides.size() == 2 &&
            (knots.empty() || (knot.share >= knots.back().share && knot.value >= knots.back().value));
    knots.push_back(knot);
  }
  if (!rises || knots.front().share != 0 || knots.back().share != 1)
    throw InputError("{}: give pairs that rise from 0% to 100%, as in 0%:10,50%:200,100%:9000", quote(text));
  return knots;
}

// As a spreadsheet puts under a table.
bool sums_other_rows(const TableReader& table) {
  const std::string label = fold_name(table.text(TableReader::Column{0}));
  return label == "total" || label == "totals" || label == "grandtotal";
}

// Each value has a level stretch as wide as its share of the rows.
std::vector<Distribution::Knot> read_column(std::string_view text, const Measure& measure) {
  const std::string path(trim(text.substr(0, text.rfind(':'))));
  const std::string name(trim(text.substr(text.rfind(':') + 1)));
  TableReader table(path, {name});
  const TableReader::Column column = table.column(name);
  std::map<double, double> counts;
  double rows = 0;
  while (table.next()) {
    if (table.is_blank(column) || sums_other_rows(table)) continue;
    const double value = measure.read(table, column);
    if (value < measure.least) continue;
    ++counts[value];
    ++rows;
  }
  if (counts.empty()) throw InputError("{} has no value in {}; name another column", path, quote(name));
  std::vector<Distribution::Knot> knots;
  for (double below = 0; const auto& [value, count] : counts) {
    knots.push_back({below / rows, value});
    knots.push_back({(below += count) / rows, value});
  }
  return knots;
}

// Scale 1. Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
double draw_gamma(Random& random, double shape) {
  const double boost = shape < 1 ? std::pow(1 - random.uniform(), 1 / shape) : 1;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  while (true) {
    const double x = random.normal();
    const double root = 1 + x / std::sqrt(9 * d);
    const double v = root * root * root;
    if (v > 0 && -random.exponential() < x * x / 2 + d * (1 - v + std::log(v))) return boost * d * v;
  }
}

}  // namespace

double normal_below(double score) {
  return std::erfc(-score / std::numbers::sqrt2) / 2;
}

double normal_score(double share) {
  return root_of(-10, 10, [&](double score) { return normal_below(score) - share; });
}

Seconds draw_gap(Random& random, PerSecond rate, double burstiness) {
  return draw_gamma(random, burstiness) / burstiness / rate;
}

double Distribution::quantile(double share) const {
  if (knots.empty()) return std::clamp(median * std::exp(sigma * normal_score(share)), least, most);
  const auto above = std::ranges::upper_bound(knots, share, {}, &Knot::share);
  if (above == knots.end()) return most;
  const Knot& below = *(above - 1);
  return std::lerp(below.value, above->value, (share - below.share) / (above->share - below.share));
}

double Distribution::draw(Random& random) const {
  if (!knots.empty()) return quantile(random.uniform());
  return std::clamp(median * std::exp(sigma * random.normal()), least, most);
}

double Distribution::mean(double cut) const {
  if (knots.empty()) return cut_mean(median, sigma, std::min(least, cut), cut);
  double sum = 0;
  for (std::size_t at = 1; at < knots.size(); ++at) {
    const double low = knots[at - 1].value;
    const double high = knots[at].value;
    const double uncut = high <= cut ? 1 : (low >= cut ? 0 : (cut - low) / (high - low));
    sum += (knots[at].share - knots[at - 1].share) * std::lerp(cut, (low + std::min(high, cut)) / 2, uncut);
  }
  return sum;
}

bool names_column(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.find("%:") != std::string_view::npos) return false;
  const std::string ending = std::filesystem::path(text.substr(0, colon)).extension().string();
  return ending.size() > 2 && std::isalpha(static_cast<unsigned char>(ending[1])) != 0;
}

std::shared_ptr<const Distribution> parse_distribution(std::string_view text, const Measure& measure) {
  Distribution made;
  if (names_column(text) || text.find('%') != std::string_view::npos) {
    made.knots = names_column(text) ? read_column(text, measure) : parse_percentiles(text, measure);
    made.least = made.knots.front().value;
    made.most = made.knots.back().value;
  } else if (text.find('=') != std::string_view::npos) {
    made = parse_log_normal(text, measure);
  } else {
    return nullptr;
  }
  made.written = text;
  return std::make_shared<Distribution>(std::move(made));
}

}  // namespace racktwin
