#include "racktwin/launch/write/load_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "racktwin/core/random.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin::launch {
namespace {

LoadFile recorded_requests(const Recording& recording) {
  LoadFile file{.is_timed = true};
  std::unordered_map<std::uint64_t, std::size_t> ids;
  const auto stream = recording.play();
  while (const std::optional<Arrival> arrival = stream->next()) {
    std::vector<std::size_t> blocks;
    blocks.reserve(arrival->blocks.size());
    for (const std::uint64_t key : arrival->blocks)
      blocks.push_back(ids.try_emplace(key, ids.size()).first->second);
    file.text +=
        fmt::format(R"({{"timestamp":{:.3f},"input_length":{},"output_length":{}{}}})"
                    "\n",
                    arrival->time / kMillisecond, arrival->input, arrival->output,
                    blocks.empty() ? "" : fmt::format(R"(,"hash_ids":[{}])", fmt::join(blocks, ",")));
    if (!blocks.empty()) file.block_tokens = arrival->block_tokens;
    ++file.sessions;
  }
  return file;
}

// Long sessions need several lifetimes to overlap as they do in the steady state.
std::int64_t sessions_to_draw(const Workload& load) {
  constexpr double kMostLines = 200'000, kLifetimes = 5, kFewestRounds = 2;
  const double turns = load.turns.count;
  if (load.requests) return std::llround(std::min(std::ceil(1.0 * *load.requests / turns), kMostLines));
  if (load.concurrency)
    return std::llround(std::max({kFewestRequests, *load.concurrency * kFewestRounds,
                                  std::min(*load.concurrency * kRoundsOfClients, kMostLines) / turns}));
  const double seconds = std::max(kSecondsOfArrivals, kLifetimes * turns * load.turns.delay.value());
  return std::llround(std::clamp(load.rate->value() * seconds, kFewestRequests, kMostLines / turns));
}

// The shared prefix is one block. The client puts the earlier turns and their answers before each later one.
LoadFile drawn_requests(const Workload& load) {
  LoadFile file{
      .sessions = sessions_to_draw(load), .block_tokens = load.prefix_tokens, .is_timed = !load.concurrency};
  Random random(load.seed, "exported load");
  const auto draw = [&](const LengthRange& range) { return range.draw(random); };
  Seconds time;
  for (std::int64_t session = 0; session < file.sessions; ++session) {
    for (int turn = 0; turn < load.turns.count; ++turn) {
      std::string line = load.turns.count > 1 ? fmt::format(R"("session_id":"s{}",)", session) : "";
      if (turn > 0) {
        line += fmt::format(R"("delay":{:.3f},)", load.turns.delay * random.exponential() / kMillisecond);
      } else if (file.is_timed) {
        line += fmt::format(R"("timestamp":{:.3f},)", time / kMillisecond);
        time += random.exponential() / *load.rate;
      }
      const int input = std::max(1, draw(turn == 0 ? load.input : load.turns.added));
      file.text += fmt::format(R"({{{}"input_length":{},"output_length":{}{}}})"
                               "\n",
                               line, input, draw(load.output),
                               turn == 0 && load.prefix_tokens > 0 ? R"(,"hash_ids":[0])" : "");
    }
  }
  return file;
}

}  // namespace

LoadFile load_file(const Workload& load) {
  return load.recording ? recorded_requests(*load.recording) : drawn_requests(load);
}

}  // namespace racktwin::launch
