// Each token picks `top_k` distinct slots, whose popularity is gamma distributed with coefficient of
// variation c. With p = top_k / slots and T tokens, a slot gets T p tokens with variance T p (1 - p) + T (T -
// 1) (p c)^2. A rank sums its slots. The expected maximum over ranks is that of normal variables, corrected
// for the long upper tail of small counts by the first Cornish-Fisher term.
#include "racktwin/cost/expert_load.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <type_traits>

#include "racktwin/core/arithmetic.hpp"

namespace racktwin {
namespace {

// Replicating the hottest experts into a share r of spare slots divides c^2 by about 1 + 8 r.
constexpr double kLevelling = 8;
// The Cornish-Fisher term overshoots where counts are below one. This damps it as the next term would.
constexpr double kSmallCountDamping = 0.3;

// For the largest, Z, of some standard normal variables. Both are within 0.02 of the integrals.
struct Largest {
  double mean;  // E[Z]
  double tail;  // (E[Z^2] - 1) / 6
};

Largest largest_of(int count) {
  const double log_count = std::log(count);
  const double mean = log_count * std::sqrt(2 / (log_count + 2.2));
  return {mean, 0.145 * mean * mean * (count - 2) / count};
}

// `lean` is the third cumulant over the variance: 1 for a Poisson count.
double expected_maximum(Largest largest, double mean, double variance, double lean) {
  const double deviation = std::sqrt(variance);
  return mean + deviation * (largest.mean + largest.tail * lean / (deviation + kSmallCountDamping));
}

// The first token is counted apart, so that one token always wakes exactly `top_k` slots.
double chance_active(double share, double tokens, double skew_squared) {
  if (share >= 1) return 1;
  const double rate = -(tokens - 1) * std::log1p(-share);
  const double exponent = skew_squared > 1e-9 ? std::log1p(rate * skew_squared) / skew_squared : rate;
  return 1 - (1 - share) * std::exp(-exponent);
}

ExpertLoad load_of_whole_tokens(const ExpertSpread& spread, double tokens) {
  const double local = std::max(spread.slots_per_rank, divide_up(spread.experts, spread.ranks));
  const double slots = local * spread.ranks;
  const double share = spread.top_k / slots;
  const double skew_squared = spread.skew * spread.skew / (1 + kLevelling * (slots / spread.experts - 1));
  const double chance = chance_active(share, tokens, skew_squared);
  ExpertLoad load{.tokens = tokens,
                  .assignments = tokens * share * local,
                  .active = chance * local,
                  .choices = tokens * spread.top_k};
  if (spread.ranks == 1 || share >= 1) return load;

  const Largest largest = largest_of(spread.ranks);
  const double by_chance = load.assignments * (1 - share);
  const double by_popularity = load.assignments * (tokens - 1) * share * skew_squared;
  const double variance = by_chance + by_popularity;
  const double third_cumulant =
      by_chance * std::max(0.0, 1 - 2 * share) + by_popularity * (3 + 2 * by_popularity / load.assignments);
  load.assignments =
      std::min(expected_maximum(largest, load.assignments, variance, third_cumulant / variance),
               tokens * std::min<double>(spread.top_k, local));
  const double active =
      expected_maximum(largest, load.active, load.active * (1 - chance), std::max(0.0, 1 - 2 * chance));
  load.active = std::min({active, local, load.assignments});
  return load;
}

// A layer's dispatch, experts and combine ask the same question in turn.
ExpertLoad remembered_load(const ExpertSpread& spread, double tokens) {
  const std::tuple question(spread.experts, spread.top_k, spread.ranks, spread.slots_per_rank, spread.skew,
                            tokens);
  thread_local std::remove_const_t<decltype(question)> last_question;
  thread_local ExpertLoad last_answer;
  if (question != last_question) {
    last_question = question;
    last_answer = load_of_whole_tokens(spread, tokens);
  }
  return last_answer;
}

}  // namespace

ExpertLoad busiest_rank_load(const ExpertSpread& spread, double tokens) {
  if (tokens <= 0 || spread.experts <= 0 || spread.top_k <= 0) return {};
  if (tokens >= 1) return remembered_load(spread, tokens);
  // A mean below one token is one token some of the time.
  const ExpertLoad one = remembered_load(spread, 1);
  return {tokens, tokens * one.assignments, tokens * one.active, tokens * one.choices};
}

}  // namespace racktwin
