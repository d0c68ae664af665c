#include "racktwin/workload/fit/percentiles.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/workload/distribution.hpp"

namespace racktwin {
namespace {

// Whole numbers up to this have a step each, since a slope between two of them would round unevenly.
constexpr int kLargestStepped = 6;
// Of the sum of all values, what a straight stretch may be out by.
constexpr double kStretchError = 0.002;

double sum_of(std::span<const double> values) {
  return std::reduce(values.begin(), values.end());
}

// Places among the sorted values, after the first.
std::set<std::size_t> stretch_ends(const std::vector<double>& values, double grain) {
  std::set<std::size_t> ends = {values.size()};
  for (const double share : {0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999})
    ends.insert(static_cast<std::size_t>(share * static_cast<double>(values.size())));
  const bool are_few = grain == 1 && values[values.size() / 2] <= 2 * kLargestStepped;
  for (int whole = 1; are_few && whole <= kLargestStepped; ++whole)
    ends.insert(std::ranges::upper_bound(values, whole) - values.begin());
  ends.erase(0);
  return ends;
}

// `grain` is the least difference between values.
std::vector<Distribution::Knot> knots_of(std::vector<double> values, double grain) {
  check_interrupt();
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const double total = sum_of(values);
  const auto coarse = [&](double value) { return to_three_digits(std::round(value / grain) * grain); };
  std::vector<Distribution::Knot> knots;
  const auto add = [&](double place, double value) {
    const double steps = place < 0.99 * count ? 1e4 : 1e6;
    const double share =
        std::max(std::round(place / count * steps) / steps, knots.empty() ? 0 : knots.back().share);
    if (knots.size() > 1 && knots.back().value == value && knots[knots.size() - 2].value == value)
      knots.pop_back();
    if (knots.empty() || knots.back().share != share || knots.back().value != value)
      knots.push_back({share, value});
  };
  std::size_t begin = 0;
  for (const std::size_t end : stretch_ends(values, grain)) {
    const auto stretch = std::span(values).subspan(begin, end - begin);
    const auto size = static_cast<double>(stretch.size());
    const bool is_level = stretch.front() == stretch.back();
    const double low = coarse(stretch.front());
    const double high = is_level ? low : coarse(values[std::min(end, values.size() - 1)]);
    const double mean = sum_of(stretch) / size;
    add(static_cast<double>(begin), low);
    // A bend at the mean, placed so that the two slopes have that mean too.
    if (high > low && std::abs((low + high) / 2 - mean) * size > kStretchError * total) {
      const double along = std::clamp((coarse(mean) + high - 2 * mean) / (high - low), 0.0, 1.0);
      add(static_cast<double>(begin) + along * size, coarse(mean));
    }
    add(static_cast<double>(end), high);
    begin = end;
  }
  return knots;
}

std::string table_text(const std::vector<Distribution::Knot>& knots, const char* unit) {
  std::vector<std::string> pairs;
  pairs.reserve(knots.size());
  for (const auto& [share, value] : knots)
    pairs.push_back(fmt::format("{:g}%:{}{}", 100 * share, value, unit));
  return join(pairs, ",");
}

}  // namespace

double to_three_digits(double value) {
  return parse_number(fmt::format("{:.3g}", value));
}

LengthRange length_table(std::vector<double> lengths) {
  for (double& length : lengths) length = std::clamp<double>(length, 1, kLongestSequence);
  if (const auto [least, most] = std::ranges::minmax(lengths); least == most)
    return {static_cast<int>(least), static_cast<int>(most)};
  return parse_length_range(table_text(knots_of(std::move(lengths), 1), ""));
}

Pause pause_table(std::vector<double> seconds) {
  for (double& pause : seconds) pause = std::min(pause, kLongestPauseSeconds);
  return parse_pause(table_text(knots_of(std::move(seconds), 1e-4), "s"));
}

}  // namespace racktwin
