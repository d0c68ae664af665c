#include "racktwin/workload/fit/profile.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "racktwin/core/interrupt.hpp"

namespace racktwin {
namespace {

// Of the last prompt. A smaller loss is a slip of block boundaries, or a changed ending.
constexpr double kRewrittenBelow = 0.9;
constexpr int kLargestBlock = 512;

Percentiles percentiles_of(std::vector<double> values) {
  if (values.empty()) return {};
  check_interrupt();
  std::ranges::sort(values);
  Percentiles found{std::reduce(values.begin(), values.end()) / static_cast<double>(values.size())};
  for (const int rank : Percentiles::kRanks)
    found.values.push_back(values[std::min(values.size() - 1, values.size() * rank / 100)]);
  return found;
}

}  // namespace

RequestMeans request_means(std::span<const Turn> turns) {
  const double share = 1 / static_cast<double>(turns.size());
  RequestMeans means;
  for (const Turn& turn : turns) {
    const double fresh = std::max(0, turn.input - turn.reused);
    means.input += share * turn.input;
    means.fresh += share * fresh;
    means.pairs += share * fresh * (turn.input - fresh / 2);
    means.output += share * turn.output;
  }
  return means;
}

bool compacts(const Turn& last, const Turn& next) {
  return next.input < kRewrittenBelow * last.input;
}

bool edits(const Turn& last, const Turn& next) {
  return !compacts(last, next) && next.reused < kRewrittenBelow * last.input &&
         next.reused < last.input - kLargestBlock;
}

double Percentiles::at(int rank) const {
  return values[std::ranges::find(kRanks, rank) - kRanks.begin()];
}

LoadProfile profile_of(std::span<const Turn> turns) {
  LoadProfile profile{request_means(turns)};
  std::vector<double> input, fresh, output, counts, first_input, growth, pause;
  // A drawn session has its sub-agents' turns among its own.
  std::array<Turn, 2> lasts{};
  for (const Turn& turn : turns) {
    const Turn last = std::exchange(lasts[turn.is_subagent ? 1 : 0], turn);
    input.push_back(turn.input);
    fresh.push_back(std::max(0, turn.input - turn.reused));
    output.push_back(turn.output);
    if (turn.is_subagent) {
      ++profile.subagent_requests;
    } else if (turn.opens) {
      counts.push_back(1);
      first_input.push_back(turn.input);
    } else {
      ++counts.back();
    }
    if (turn.opens) continue;
    pause.push_back(turn.pause.value());
    profile.edits += edits(last, turn) ? 1 : 0;
    if (!compacts(last, turn)) growth.push_back(std::max(0, turn.input - last.input));
  }
  const double later = std::max<double>(1, static_cast<double>(pause.size()));
  profile.compactions = static_cast<double>(pause.size() - growth.size()) / later;
  profile.edits /= later;
  profile.subagent_requests /= static_cast<double>(turns.size());
  profile.input = percentiles_of(std::move(input));
  profile.fresh = percentiles_of(std::move(fresh));
  profile.output = percentiles_of(std::move(output));
  profile.turns = percentiles_of(std::move(counts));
  profile.first_input = percentiles_of(std::move(first_input));
  profile.growth = percentiles_of(std::move(growth));
  profile.pause = percentiles_of(std::move(pause));
  return profile;
}

}  // namespace racktwin
