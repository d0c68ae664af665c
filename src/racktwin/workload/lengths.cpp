#include "racktwin/workload/lengths.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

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
  for (int halving = 0; halving < 60; ++halving)
    (rising((low + high) / 2) < 0 ? low : high) = (low + high) / 2;
  return (low + high) / 2;
}

double normal_below(double score) {
  return std::erfc(-score / std::numbers::sqrt2) / 2;
}

double normal_score(double share) {
  return root_of(-10, 10, [&](double score) { return normal_below(score) - share; });
}

// Those beyond an end count as that end.
double cut_mean(double median, double sigma, double least, double most) {
  const double low = std::log(least / median) / sigma;
  const double high = std::log(most / median) / sigma;
  return least * normal_below(low) + most * normal_below(-high) +
         median * std::exp(sigma * sigma / 2) * (normal_below(high - sigma) - normal_below(low - sigma));
}

// A percentile's normal score, and its length.
struct Anchor {
  double score, length;
};

LengthRange::LogNormal through_mean(double mean, Anchor anchor, double least, double most) {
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

LengthRange parse_log_normal(std::string_view text) {
  const std::vector<std::string> names = {"p50", "p90", "p95", "p99", "mean", "min", "max"};
  constexpr std::array kShares = {0.5, 0.9, 0.95, 0.99};
  std::array<std::optional<double>, 7> given;
  for (const std::string_view part : split(text, ',')) {
    const auto sides = split(part, '=');
    auto& value = given[find_name("statistic", trim(sides.front()), names)];
    if (value || sides.size() != 2)
      throw InputError("{}: give each statistic once, as in mean=3833,p90=9614", quote(text));
    value = static_cast<double>(parse_count(sides.back(), 1, kLongestSequence));
  }
  const auto& [p50, p90, p95, p99, mean, min, max] = given;
  const double least = min.value_or(1);
  const double most = max.value_or(kLongestSequence);
  std::vector<Anchor> anchors;
  for (std::size_t at = 0; at < kShares.size(); ++at) {
    if (given[at]) anchors.push_back({normal_score(kShares[at]), *given[at]});
  }
  if (anchors.size() + (mean ? 1 : 0) != 2)
    throw InputError("{}: give two of mean, p50, p90, p95 and p99, as in mean=3833,p90=9614", quote(text));
  if (std::ranges::any_of(given,
                          [&](const auto& value) { return value && (*value < least || *value > most); }))
    throw InputError("{}: a statistic lies outside min and max; widen them", quote(text));
  LengthRange::LogNormal fit;
  if (mean) {
    fit = through_mean(*mean, anchors[0], least, most);
  } else {
    fit.sigma = std::log(anchors[1].length / anchors[0].length) / (anchors[1].score - anchors[0].score);
    fit.median = anchors[0].length * std::exp(-anchors[0].score * fit.sigma);
  }
  if (fit.sigma <= 0 || fit.sigma > kWidestSigma)
    throw InputError(
        "no log-normal has {}; the median lies below the mean, and each percentile above the last",
        quote(text));
  fit.written = text;
  const double cut = std::min(most, fit.median * std::exp(normal_score(kUsualCut) * fit.sigma));
  return {static_cast<int>(least), static_cast<int>(max.value_or(std::ceil(cut))), fit};
}

}  // namespace

int LengthRange::mean() const {
  if (!log_normal) return (least + most + 1) / 2;
  return static_cast<int>(std::lround(cut_mean(log_normal->median, log_normal->sigma, least, most)));
}

double LengthRange::quantile(double share) const {
  if (!log_normal) return std::lerp(least, most, share);
  return std::clamp<double>(log_normal->median * std::exp(log_normal->sigma * normal_score(share)), least,
                            most);
}

int LengthRange::draw(Random& random) const {
  if (!log_normal) return random.between(least, most);
  const double length = log_normal->median * std::exp(log_normal->sigma * random.normal());
  return static_cast<int>(std::lround(std::clamp<double>(length, least, most)));
}

LengthRange parse_length_range(std::string_view text) {
  if (text.find('=') != std::string_view::npos) return parse_log_normal(text);
  const auto ends = split(text, ':');
  LengthRange range{static_cast<int>(parse_count(ends.front(), 1, kLongestSequence)),
                    static_cast<int>(parse_count(ends.back(), 1, kLongestSequence))};
  if (ends.size() > 2 || range.least > range.most) {
    throw InputError("{} is no range; write the shorter length first, like 6554:8192", quote(text));
  }
  return range;
}

std::string to_string(const LengthRange& range) {
  if (range.log_normal) return range.log_normal->written;
  return range.is_fixed() ? std::to_string(range.most) : fmt::format("{}:{}", range.least, range.most);
}

}  // namespace racktwin
