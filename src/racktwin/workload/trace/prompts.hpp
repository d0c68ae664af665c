#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "racktwin/workload/arrival.hpp"
#include "racktwin/workload/history.hpp"
#include "racktwin/workload/trace/cached_prefixes.hpp"
#include "racktwin/workload/trace/turn.hpp"

namespace racktwin::trace {

// Says what each prompt of one pass shares with earlier ones: its blocks, and the history that it reuses.
class Prompts {
 public:
  explicit Prompts(int block_tokens) : block_tokens_(block_tokens) {}

  // Sessions must first appear in the order of their numbers.
  void describe(Arrival& next, std::string_view ids, const Turn& turn);

 private:
  struct Session {
    History history;
    int input = 0;  // of its last turn
    int output = 0;
    bool has_ids = false;
    std::uint64_t last_full_block = 0;
    std::string opening_ids;  // where later rows hold only new tokens
  };

  void by_ids(Arrival& next, std::string_view ids, const Turn& turn) const;
  void by_opening_ids(Arrival& next, std::string_view ids, const Turn& turn, Session& session) const;
  static int reused_without_ids(int input, const Turn& turn, const Session& session);

  int block_tokens_;
  std::uint64_t described_ = 0;
  std::vector<Session> sessions_;
  CachedPrefixes cached_;
};

}  // namespace racktwin::trace
