#pragma once

#include <memory>
#include <span>
#include <vector>

#include "racktwin/workload/workload.hpp"

namespace racktwin {

struct Turn {
  int input = 0;
  int output = 0;
  int reused = 0;      // as History takes it
  bool opens = false;  // a history: the session's, or a sub-agent's
  bool is_subagent = false;
  Seconds pause;  // before it
  Visual visual;
};

// A fixed set of whole sessions, from the shortest prompts to the longest, which clients play again and
// again.
class Sessions {
 public:
  // Some thousands, drawn from the load's distributions whatever its seed.
  Sessions(const Workload& load, int max_context);
  // A trace's own, which is held in memory.
  Sessions(std::shared_ptr<const Recording> trace, int max_context);

  // For each request, but for `turns`.
  struct Means {
    double turns = 1;  // for each session
    Lengths lengths;
    int reused = 0;
    Seconds pause;
    Seconds brief_pause;  // where none counts for over a minute
  };
  const Means& means() const { return means_; }
  // Where a cache keeps each history for `time` after its last use: means for each request.
  struct Retention {
    Seconds time;
    Seconds held;  // summed over tokens
    double reused = 0;
    double pairs = 0;  // of a new token and a key that it sees
  };
  // By growing time. The last loses nothing.
  const std::vector<Retention>& retention() const { return retention_; }
  // Of the request within the context limit that holds the most.
  Lengths longest() const { return longest_; }
  Seconds longest_pause() const { return longest_pause_; }
  // The share of them that met the context limit, and were compacted or ended there.
  double limited() const { return limited_; }
  // Null for those that were drawn.
  const std::shared_ptr<const Recording>& trace() const { return trace_; }

  std::size_t size() const { return starts_.size() - 1; }
  std::span<const Turn> operator[](std::size_t at) const {
    return std::span(turns_).subspan(starts_[at], starts_[at + 1] - starts_[at]);
  }
  // One session after another.
  std::span<const Turn> turns() const { return turns_; }

 private:
  void hold(const std::vector<std::vector<Turn>>& sessions, int max_context);

  std::shared_ptr<const Recording> trace_;
  std::vector<Turn> turns_;
  std::vector<std::size_t> starts_ = {0};
  Means means_;
  std::vector<Retention> retention_;
  Lengths longest_;
  Seconds longest_pause_;
  double limited_ = 0;
};

// The share that the n-th of any number of evenly spread choices takes.
double evenly_spread(double n);

}  // namespace racktwin
