#include "racktwin/launch/write/load_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <unordered_map>
#include <utility>

#include "racktwin/core/random.hpp"
#include "racktwin/workload/distribution.hpp"
#include "racktwin/workload/recording.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin::launch {
namespace {

// Each request goes whole at its recorded time, with ids for what it shares. A block that grows is cut in
// pieces.
LoadFile recorded_requests(const Recording& recording) {
  constexpr int kPieceTokens = 512;
  LoadFile file{.is_timed = true};
  std::unordered_map<std::uint64_t, std::size_t> ids;
  std::multimap<Seconds, std::string> lines;
  const auto stream = recording.play();
  while (const std::optional<Arrival> arrival = stream->next()) {
    const int size = arrival->block_ends.empty() ? arrival->block_tokens : kPieceTokens;
    std::vector<std::size_t> blocks;
    for (int piece = 0, block = 0; !arrival->blocks.empty() && piece * size < arrival->input; ++piece) {
      const int end = std::min(arrival->input, (piece + 1) * size);
      while (block < std::ssize(arrival->blocks) && arrival->tokens_in(block + 1) < end) ++block;
      const std::uint64_t key =
          block < std::ssize(arrival->blocks) ? arrival->blocks[block] : Random::mix(lines.size() + 1);
      blocks.push_back(ids.try_emplace(Random::mix(key + end), ids.size()).first->second);
    }
    lines.emplace(
        arrival->time,
        fmt::format(R"({{"timestamp":{:.3f},"input_length":{},"output_length":{}{}}})"
                    "\n",
                    arrival->time / kMillisecond, arrival->input, arrival->output,
                    blocks.empty() ? "" : fmt::format(R"(,"hash_ids":[{}])", fmt::join(blocks, ","))));
    if (!blocks.empty()) file.block_tokens = size;
    ++file.sessions;
  }
  for (const auto& [time, line] : lines) file.text += line;
  return file;
}

// Long sessions need several lifetimes to overlap as they do in the steady state.
std::int64_t sessions_to_draw(const Workload& load) {
  constexpr double kMostLines = 200'000, kLifetimes = 5, kFewestRounds = 2;
  const double turns = load.mean_turns();
  if (load.concurrency.value_or(0) * turns > 10 * kMostLines)
    throw InputError(
        "the benchmark of so many sessions would have over 2 million lines; export one replica with its "
        "share of them");
  if (load.requests) return std::llround(std::min(std::ceil(1.0 * *load.requests / turns), kMostLines));
  if (load.concurrency)
    return std::llround(std::max(
        {kFewestRequests,
         std::min(*load.concurrency * kFewestRounds, std::max<double>(*load.concurrency, kMostLines / turns)),
         std::min(*load.concurrency * kRoundsOfClients, kMostLines) / turns}));
  const double seconds = std::max(kSecondsOfArrivals, kLifetimes * turns * load.mean_pause().value());
  return std::llround(std::max(kFewestRequests, std::min(load.rate->value() * seconds, kMostLines / turns)));
}

// The shared prefix is one block. The client puts the earlier turns and their answers before each later one.
LoadFile drawn_requests(const Workload& load) {
  LoadFile file{
      .sessions = sessions_to_draw(load), .block_tokens = load.prefix_tokens, .is_timed = !load.concurrency};
  Random random(load.seed, "exported load");
  Seconds time;
  // A history that is rewritten, and a sub-agent's, is a conversation of its own to the client.
  std::int64_t conversations = 0;
  const auto add = [&](std::span<const Turn> turns) {
    std::array<std::int64_t, 2> ids{};
    std::array<Turn, 2> lasts{};
    Seconds start = time;
    for (const Turn& turn : turns) {
      const Turn last = std::exchange(lasts[turn.is_subagent ? 1 : 0], turn);
      const bool opens = turn.opens || turn.reused < last.input;
      std::int64_t& id = ids[turn.is_subagent ? 1 : 0];
      if (opens) id = conversations++;
      start += turn.pause;
      std::string line = load.has_turns() ? fmt::format(R"("session_id":"s{}",)", id) : "";
      if (!opens) line += fmt::format(R"("delay":{:.3f},)", turn.pause / kMillisecond);
      if (opens && file.is_timed) line += fmt::format(R"("timestamp":{:.3f},)", start / kMillisecond);
      file.text += fmt::format(R"({{{}"input_length":{},"output_length":{}{}}})"
                               "\n",
                               line, std::max(1, turn.input - (opens ? 0 : last.input + last.output)),
                               turn.output, opens && load.prefix_tokens > 0 ? R"(,"hash_ids":[0])" : "");
    }
  };
  for (std::int64_t session = 0; session < file.sessions; ++session) {
    if (const Sessions* all = load.sessions.get()) {
      add((*all)[static_cast<std::size_t>(random.uniform() * static_cast<double>(all->size()))]);
    } else {
      add(std::array{
          Turn{.input = load.input.draw(random), .output = load.output.draw(random), .opens = true}});
    }
    if (file.is_timed) time += draw_gap(random, *load.rate, load.burstiness);
  }
  file.sessions = conversations;
  return file;
}

}  // namespace

LoadFile load_file(const Workload& load) {
  return load.recording ? recorded_requests(*load.recording) : drawn_requests(load);
}

}  // namespace racktwin::launch
