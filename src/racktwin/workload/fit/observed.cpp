#include "racktwin/workload/fit/observed.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

namespace racktwin {
namespace {

// A prefix that so many requests share, and such a share of them, is in every worker's cache.
constexpr double kFewestSharers = 8;
constexpr double kLeastSharers = 0.01;

// For each request, the one that it goes on from.
std::vector<std::optional<std::size_t>> predecessors(std::span<const ObservedRequest> requests) {
  struct Sender {
    std::size_t request = 0;
    int end = 0;
  };
  std::unordered_map<std::uint64_t, Sender> senders;
  std::map<std::pair<std::size_t, int>, double> followers;
  std::vector<std::optional<std::size_t>> before(requests.size());
  for (std::size_t at = 0; at < requests.size(); ++at) {
    const Arrival& prompt = *requests[at].arrival;
    const int reused = requests[at].reused;
    if (prompt.session) continue;
    for (int block = 0; block < std::ssize(prompt.blocks); ++block) {
      const int end = prompt.tokens_in(block + 1);
      Sender& sender = senders[prompt.blocks[block]];
      if (sender.end > 0 && prompt.tokens_in(block) < reused) before[at] = sender.request;
      if (end > sender.end) sender = {at, end};
    }
    if (before[at]) ++followers[{*before[at], reused}];
  }
  const double many = std::max(kFewestSharers, kLeastSharers * static_cast<double>(requests.size()));
  for (std::size_t at = 0; at < requests.size(); ++at) {
    if (before[at] && followers[{*before[at], requests[at].reused}] >= many) before[at].reset();
  }
  return before;
}

}  // namespace

std::vector<ObservedRequest> in_order_of_time(std::span<const Arrival> trace) {
  std::vector<ObservedRequest> requests;
  requests.reserve(trace.size());
  for (Seconds time; const Arrival& arrival : trace) {
    time = arrival.pause ? std::max(arrival.time, time + *arrival.pause) : arrival.time;
    requests.push_back({&arrival, time});
  }
  std::ranges::stable_sort(requests, {}, &ObservedRequest::time);
  return requests;
}

ObservedSessions sessions_in(std::span<const ObservedRequest> requests) {
  const auto before = predecessors(requests);
  ObservedSessions found;
  std::unordered_map<int, std::size_t> named;
  // Each session goes by its first request.
  std::vector<std::size_t> session_of(requests.size());
  std::vector<std::pair<std::size_t, std::size_t>> order;
  for (std::size_t at = 0; at < requests.size(); ++at) {
    const Arrival& arrival = *requests[at].arrival;
    session_of[at] = before[at] ? session_of[*before[at]] : at;
    if (arrival.session) session_of[at] = named.try_emplace(*arrival.session, at).first->second;
    found.are_inferred = found.are_inferred || before[at].has_value();
    order.emplace_back(session_of[at], at);
  }
  std::ranges::sort(order);
  int turn = 0;
  Seconds last;
  for (const auto& [session, at] : order) {
    const auto& [arrival, time, reused] = requests[at];
    turn = session == at ? 0 : (turn + 1) % kMostTurns;
    found.turns.push_back({.input = arrival->input,
                           .output = arrival->output,
                           .reused = session == at || turn > 0 ? reused : 0,
                           .opens = turn == 0,
                           .is_subagent = requests[session].arrival->is_subagent,
                           .pause = turn == 0 ? Seconds() : arrival->pause.value_or(time - last)});
    if (session == at && !arrival->is_subagent) found.starts.push_back(time);
    last = time;
  }
  return found;
}

}  // namespace racktwin
