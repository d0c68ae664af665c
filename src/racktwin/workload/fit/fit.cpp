#include "racktwin/workload/fit/fit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <valarray>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/workload/fit/percentiles.hpp"
#include "racktwin/workload/fit/profile.hpp"
#include "racktwin/workload/workload_file.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kFewestForTable = 20;
// This share of the prompts, the shortest, have a growth of their own where it is so much faster.
constexpr double kEarlyShare = 0.15;
constexpr double kFasterGrowth = 1.3;
// Edits have pauses of their own where they are drawn about as often as they were seen.
constexpr double kLeastEditsShare = 0.75;
// Of the longest prompt. The margin is for the tables' rounding.
constexpr double kLongestDrawn = 1.02;

double share_of(double part, double whole) {
  return whole > 0 ? to_three_digits(std::min(1.0, part / whole)) : 0;
}

// The prefixes that first prompts reuse become one of their mean length, so that no new token is lost.
Workload fit_openings(std::span<const Turn> turns) {
  std::vector<double> own, answers, counts;
  double shared = 0;
  for (const Turn& turn : turns) {
    answers.push_back(turn.output);
    if (turn.opens) {
      own.push_back(turn.input - turn.reused);
      shared += turn.reused;
      counts.push_back(0);
    }
    ++counts.back();
  }
  const double prefix = std::round(shared / static_cast<double>(own.size()));
  for (double& length : own) length += prefix;
  Workload load{.input = length_table(std::move(own)), .output = length_table(std::move(answers))};
  load.prefix_tokens = std::min(static_cast<int>(prefix), load.input.least);
  load.turns.count = length_table(std::move(counts));
  return load;
}

// Each of `added` came after that prompt of `followed`.
void fit_growth(const std::vector<double>& followed, const std::vector<double>& added, Turns& fit) {
  const double until = to_three_digits(quantile(followed, kEarlyShare));
  std::vector<double> early, late;
  for (std::size_t at = 0; at < added.size(); ++at)
    (followed[at] < until ? early : late).push_back(added[at]);
  fit.added = length_table(added);
  if (std::min(early.size(), late.size()) < kFewestForTable) return;
  const LengthRange early_added = length_table(std::move(early));
  if (early_added.mean() < kFasterGrowth * fit.added.mean()) return;
  fit.early_until = static_cast<int>(until);
  fit.early_added = early_added;
  fit.added = length_table(std::move(late));
}

// Shares are weighted by tokens, so that as many are computed anew as in the trace.
void fit_later_turns(std::span<const Turn> turns, Turns& fit) {
  std::vector<double> followed, added, compacted, pauses, edit_pauses;
  double answers = 0, answers_reused = 0, rewritten = 0, rewritten_reused = 0, histories = 0, lost = 0;
  for (std::size_t at = 1; at < turns.size(); ++at) {
    const Turn& last = turns[at - 1];
    const Turn& next = turns[at];
    if (next.opens) continue;
    const int common = std::min(last.input, next.input);
    (edits(last, next) ? edit_pauses : pauses).push_back(next.pause.value());
    if (compacts(last, next) || edits(last, next)) {
      rewritten += common;
      rewritten_reused += next.reused;
    }
    if (compacts(last, next)) {
      compacted.push_back(next.input);
      continue;
    }
    followed.push_back(last.input);
    added.push_back(next.input - std::max(last.input, next.reused));
    answers += last.output;
    answers_reused += std::clamp(next.reused - last.input, 0, last.output);
    histories += last.input;
    lost += std::max(0, common - next.reused);
  }
  fit.answer_reuse = share_of(answers_reused, answers);
  fit.rewrite_reuse = share_of(rewritten_reused, rewritten);
  fit.edit_rate = share_of(lost, (1 - fit.rewrite_reuse) * histories);
  const auto edited = static_cast<double>(edit_pauses.size());
  const double drawn = fit.edit_rate * (edited + static_cast<double>(pauses.size()));
  if (edit_pauses.size() >= kFewestForTable && !pauses.empty() &&
      std::min(edited, drawn) > kLeastEditsShare * std::max(edited, drawn)) {
    fit.edit_delay = pause_table(std::move(edit_pauses));
  } else {
    pauses.insert(pauses.end(), edit_pauses.begin(), edit_pauses.end());
  }
  fit.delay = pause_table(std::move(pauses));
  fit.added = {1, 1};
  if (!added.empty()) fit_growth(followed, added, fit);
  if (!compacted.empty()) fit.compacted = length_table(std::move(compacted));
}

// Histories may be compacted at any length, or only from some length on. Each way has the trace's number of
// compactions.
std::vector<Turns> ways_to_compact(std::span<const Turn> turns, const Turns& fit) {
  std::vector<double> followed, compacted_at;
  for (std::size_t at = 1; at < turns.size(); ++at) {
    if (turns[at].opens) continue;
    followed.push_back(turns[at - 1].input);
    if (compacts(turns[at - 1], turns[at])) compacted_at.push_back(turns[at - 1].input);
  }
  if (compacted_at.empty()) return {fit};
  std::vector<Turns> ways;
  for (const double share : {0.0, 0.05, 0.1, 0.15, 0.25}) {
    const double from = share > 0 ? to_three_digits(quantile(compacted_at, share)) : 0;
    const auto longer = std::ranges::count_if(followed, [&](double input) { return input >= from; });
    Turns& way = ways.emplace_back(fit);
    way.compaction_from = static_cast<int>(from);
    way.compaction_rate = share_of(static_cast<double>(compacted_at.size()), static_cast<double>(longer));
  }
  return ways;
}

// The logarithms of what a fit has to match, weighted. The longest prompts set the tail of TTFT.
std::valarray<double> marks_of(std::span<const Turn> turns) {
  std::vector<int> inputs(turns.size());
  std::ranges::transform(turns, inputs.begin(), &Turn::input);
  const auto input_at = [&](int rank) -> double {
    const auto place = inputs.begin() + std::ssize(inputs) * rank / 100;
    std::ranges::nth_element(inputs, place);
    return *place;
  };
  const RequestMeans means = request_means(turns);
  const std::valarray<double> marks = {means.input,  means.fresh,  means.pairs,
                                       input_at(50), input_at(90), input_at(99)};
  return std::valarray<double>{3, 2, 1, 1, 0.5, 0.5} * std::log(marks + 1.0);
}

// Tables of single turns leave open how long the mean request's prompt is. That turns on which sessions run
// long, and where they are compacted; so these two are chosen by drawing.
Workload fit_kind(std::span<const Turn> turns) {
  constexpr int kHalvings = 7;
  Workload load = fit_openings(turns);
  if (load.turns.count.most == 1) return load;
  fit_later_turns(turns, load.turns);
  const int longest = std::max(load.input.most, std::ranges::max(turns, {}, &Turn::input).input);
  load.turns.most_input =
      std::min(kLongestSequence, static_cast<int>(to_three_digits(kLongestDrawn * longest)));
  const std::valarray<double> wanted = marks_of(turns);
  Workload best = load;
  double least_error = std::numeric_limits<double>::infinity();
  for (const Turns& way : ways_to_compact(turns, load.turns)) {
    load.turns = way;
    for (int halving = 1; halving <= kHalvings; ++halving) {
      check_interrupt();
      const std::valarray<double> excess = marks_of(Sessions(load, kLongestSequence).turns()) - wanted;
      const double error = std::abs(excess).sum();
      if (error < least_error) std::tie(least_error, best) = std::tie(error, load);
      if (load.input.is_fixed() || load.turns.count.is_fixed()) break;
      load.turns.correlation =
          to_three_digits(load.turns.correlation + std::ldexp(excess[0] < 0 ? 1 : -1, -halving));
    }
  }
  return best;
}

}  // namespace

Workload fit_workload(std::span<const Turn> turns) {
  std::vector<Turn> own, delegated;
  for (const Turn& turn : turns) (turn.is_subagent ? delegated : own).push_back(turn);
  const auto own_turns = static_cast<double>(own.size());
  const auto subagents = static_cast<double>(std::ranges::count(delegated, true, &Turn::opens));
  // Where a workload could not start so many, they count as sessions like the others.
  const bool has_subagents =
      subagents > 0 && subagents <= own_turns && 2 * delegated.size() <= kMostSubagentTurns * own.size();
  Workload load = fit_kind(has_subagents ? own : turns);
  if (has_subagents) {
    load.turns.subagent_rate = share_of(subagents, own_turns);
    load.turns.subagent = std::make_shared<Workload>(fit_kind(delegated));
  }
  load.is_cut_to_context = true;
  return load;
}

}  // namespace racktwin
