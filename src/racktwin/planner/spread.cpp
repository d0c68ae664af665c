#include "racktwin/planner/spread.hpp"

#include <cmath>

#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

// Whole tokens cannot spread a shorter mean.
constexpr int kShortestSpread = 8;

// `shared` tokens are the same in every request, and `share` of the tail is kept.
LengthRange spread(const Settings& real, const LengthRange& range, int shared, const std::string& name,
                   double share) {
  const int own = range.mean() - shared;
  if (own * share < kShortestSpread) return range;
  const auto length = [&](const char* statistic) {
    return std::min<long>(
        kLongestSequence,
        std::lround(shared + own * std::lerp(1, real.number(name + statistic, 1, 100), share)));
  };
  return parse_length_range(fmt::format("mean={},p99={},{}max={}", range.mean(), length("_p99"),
                                        shared > 0 ? fmt::format("min={},", shared) : "", length("_max")));
}

}  // namespace

std::optional<Workload> with_real_spread(const Service& service, const Plan& plan) {
  const Workload& own = plan.load;
  if (own.trace() != nullptr || own.has_tails()) return std::nullopt;
  const PricedDeployment priced(service, plan.deployment, typical_lengths(own));
  const Settings real = open_settings("tuning", "table", "default").table("spread");
  for (const double share : {1.0, 0.5, 0.25}) {
    Workload load = own;
    load.input = spread(real, own.input, own.prefix_tokens, "input", share);
    load.output = spread(real, own.output, 0, "output", share);
    load.sessions.reset();
    load = load.within(kLongestSequence);
    const Lengths longest = longest_lengths(load);
    const bool has_tail = load.input.tail || load.output.tail;
    if (has_tail && longest.input + longest.output <= service.model.max_context && priced.holds(longest))
      return load;
  }
  return std::nullopt;
}

}  // namespace racktwin
