#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "racktwin/workload/trace/row_source.hpp"
#include "racktwin/workload/trace/timeline.hpp"
#include "racktwin/workload/trace/turn.hpp"

namespace racktwin::trace {

// Numbers the sessions of a file as its rows are read, skipped rows included.
class SessionIndex {
 public:
  struct Session {
    int joined_to;                         // itself, unless a row showed two chains to be one
    std::optional<Timeline::Stamp> stamp;  // of its last row
    double skipped_pause = 0;              // before the rows skipped since then
    bool is_subagent = false;
    bool starts_at_zero = false;
  };

  // Of the source's current row.
  Turn read(const RowSource& source);

  Session& operator[](int session) { return sessions_[session]; }
  int size() const { return static_cast<int>(sessions_.size()); }
  int whole_of(int session);
  // True if there are several, and each one's times count from its own start.
  bool all_start_at_zero() const;

 private:
  int open();
  int named(std::string_view id);
  int linked(std::string_view id, std::string_view parent);

  std::unordered_map<std::uint64_t, int> by_id_;
  std::vector<Session> sessions_;
};

}  // namespace racktwin::trace
