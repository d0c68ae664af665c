#pragma once

#include <vector>

#include "racktwin/core/random.hpp"
#include "racktwin/serving/simulator.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// Sessions of one or more turns, started at a Poisson rate, or whenever fewer than the concurrency are open,
// or both.
class SyntheticClients : public Clients {
 public:
  // Without a concurrency, `most_open` bounds the simulation's memory: a session held back by it still counts
  // its time from when it was due.
  SyntheticClients(const Workload& load, int most_open);

  std::optional<Instant> due() const override;
  Submission send(Instant now) override;
  void completed(const Request& request, Instant now) override;
  void rejected(const Request& request, Rejection reason, Instant now) override;

  // Whether sessions that are due have to wait for `most_open`.
  bool is_holding_back() const { return is_holding_back_; }

 private:
  struct Session {
    std::uint64_t key = 0;
    int turn = 0;
    int input = 0;
    std::vector<int> block_ends;
  };

  bool may_open() const;
  int open_session();
  void add_blocks(Session& session, Arrival& arrival) const;

  Workload load_;
  int most_open_;
  Random lengths_;
  Random gaps_;
  Random pauses_;
  std::vector<Session> sessions_;
  std::vector<int> closed_;
  EventQueue<int> next_turns_;
  std::int64_t opened_ = 0;
  std::int64_t sent_ = 0;
  Instant next_start_;
  bool is_holding_back_ = false;
};

}  // namespace racktwin
