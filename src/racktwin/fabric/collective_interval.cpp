#include "racktwin/fabric/collective_interval.hpp"

#include <cmath>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/fabric/wires.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

constexpr auto kSpreads = std::to_array<Coefficient<CollectiveSpreads>>({
    {"inside", &CollectiveSpreads::inside, 0, 5, "NCCL inside a domain, with each sweep left out"},
    {"engine", &CollectiveSpreads::engine, 0, 5, "engines' kernels, with each width left out"},
    {"across", &CollectiveSpreads::across, 0, 5, "across domains, with each site left out"},
});

// Assumed: even on a saturated wire, sites differ by several percent.
constexpr double kLeastDoubt = 0.15;
// Assumed: more doubt where nothing like the collective was measured, and for each doubling of domains beyond
// the measured ones.
constexpr double kDoubtOfAGuess = 0.2;
constexpr double kDoubtOfADoubling = 0.05;

}  // namespace

CollectiveSpreads load_collective_spreads() {
  const Settings file = open_settings("collectives", "set of intervals", "intervals");
  return read_coefficients<CollectiveSpreads>(file, kSpreads);
}

std::string to_toml(const CollectiveSpreads& spreads) {
  return "# Written by racktwin-fit-fabric. See docs/fabric.md.\nformat = 1\n\n" +
         write_coefficients(spreads, kSpreads);
}

double CollectiveSpreads::* spread_for(const CollectiveQuestion& question) {
  if (question.group.crosses_domains()) return &CollectiveSpreads::across;
  return question.caller == Caller::engine ? &CollectiveSpreads::engine : &CollectiveSpreads::inside;
}

double doubt_in(const TransferCost& cost, const CollectiveQuestion& question) {
  if (cost.time <= Seconds()) return 0;
  const GroupSpan group = question.group;
  // A network may congest under an all-to-all, so there not even the rate is sure.
  const bool may_congest = question.op == Collective::alltoall && group.crosses_domains();
  return (may_congest ? 1 : std::max(kLeastDoubt, 1 - cost.wire_bound / cost.time)) +
         (cost.assumption.empty() ? 0 : kDoubtOfAGuess) +
         kDoubtOfADoubling * doublings_beyond(divide_up(group.ranks, group.per_domain), kMostMeasuredDomains);
}

TimeInterval interval_80(const CollectiveSpreads& spreads, const TransferCost& cost,
                         const CollectiveQuestion& question) {
  const double factor = std::exp(spreads.*spread_for(question) * doubt_in(cost, question));
  return {std::max(cost.time / factor, cost.wire_bound), cost.time * factor};
}

}  // namespace racktwin
