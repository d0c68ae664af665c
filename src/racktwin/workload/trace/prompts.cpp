#include "racktwin/workload/trace/prompts.hpp"

#include <algorithm>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/workload/trace/block_ids.hpp"

namespace racktwin::trace {
namespace {

// Counts of reusable tokens are rounded down to kv-cache-tester's blocks.
constexpr int kReusableStep = 64;

}  // namespace

void Prompts::by_ids(Arrival& next, std::string_view ids, const Turn& turn) const {
  next.block_tokens = block_tokens_;
  next.blocks = chain_blocks(ids, divide_up(next.input, block_tokens_),
                             turn.has_local_ids ? Random::mix(turn.family + 1) : 0, described_);
  if (turn.has_only_full_ids) next.blocks.resize(std::min(next.blocks.size(), count_ids(ids)));
}

// A later turn's ids name text that lies anywhere in a block, so all after the opening is the session's own.
void Prompts::by_opening_ids(Arrival& next, std::string_view ids, const Turn& turn, Session& session) const {
  if (session.input == 0) {
    std::string_view rest = ids;
    for (int block = 0; block < next.input / block_tokens_ && !rest.empty(); ++block) unpack(rest);
    session.opening_ids = ids.substr(0, ids.size() - rest.size());
  } else {
    ids = session.opening_ids;
  }
  next.block_tokens = block_tokens_;
  next.blocks = chain_blocks(ids, divide_up(next.input, block_tokens_), 0, Random::mix(turn.session + 1));
  const bool ends_within_own_block = next.input % block_tokens_ != 0 && next.blocks.size() > count_ids(ids);
  if (ends_within_own_block) next.blocks.back() = Random::mix(next.blocks.back() + next.input);
}

int Prompts::reused_without_ids(int input, const Turn& turn, const Session& session) {
  // What a first turn read from a cache, it shares with other sessions; unless that is more than a system
  // prompt, and so its own history from before the log.
  constexpr int kLongestSystemPrompt = 32'768;
  if (session.input == 0)
    return turn.continues || turn.cache_read > kLongestSystemPrompt ? 0 : std::max(turn.cache_read, 0);
  if (session.has_ids) return 0;
  const int whole = session.input + session.output;
  if (turn.cache_read != Turn::kUnknown) return std::min(turn.cache_read, whole);
  if (turn.reusable != Turn::kUnknown)
    return turn.reusable > session.input - kReusableStep ? whole : turn.reusable;
  if (input >= whole) return whole;
  return input >= session.input ? session.input : 0;
}

void Prompts::describe(Arrival& next, std::string_view ids, const Turn& turn) {
  ++described_;
  if (turn.session == Turn::kUnknown) {
    if (!ids.empty()) return by_ids(next, ids, turn);
    if (turn.cache_read != Turn::kUnknown) cached_.describe(next, turn.cache_read);
    return;
  }
  if (turn.session == std::ssize(sessions_)) sessions_.push_back({History(turn.session + 1)});
  Session& session = sessions_[turn.session];
  const bool is_addition = turn.adds_to_history && turn.continues;
  const bool has_ids = is_addition ? session.has_ids : !ids.empty();
  if (has_ids) {
    turn.adds_to_history ? by_opening_ids(next, ids, turn, session) : by_ids(next, ids, turn);
    const auto last_full_block = [&](int input) {
      const std::size_t full = input / block_tokens_;
      return full > 0 && full <= next.blocks.size() ? next.blocks[full - 1] : 0;
    };
    const bool extends = session.has_ids && last_full_block(session.input) == session.last_full_block;
    next.reused = extends ? std::min(session.input + session.output, next.input) : 0;
    session.last_full_block = last_full_block(next.input);
  } else {
    session.history.describe(next, reused_without_ids(next.input, turn, session));
  }
  session.input = next.input;
  session.output = next.output;
  session.has_ids = has_ids;
}

}  // namespace racktwin::trace
