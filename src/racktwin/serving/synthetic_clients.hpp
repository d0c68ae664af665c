#pragma once

#include <span>
#include <vector>

#include "racktwin/core/random.hpp"
#include "racktwin/serving/simulator.hpp"
#include "racktwin/workload/history.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin {

// Sessions of one or more turns, started at a Poisson rate, or whenever fewer than the concurrency are open,
// or both.
class SyntheticClients : public Clients {
 public:
  // Without a concurrency, `most_open` bounds the simulation's memory: a session held back by it still counts
  // its time from when it was due.
  SyntheticClients(const Workload& load, int most_open);

  // Starts as if they had been going for ever, with each request taking `response`.
  void start_steady(Seconds response);
  // The same for requests without turns, of which so many are found decoding. First some with no answer to
  // speak of fill the queues before them, or a gap would follow. Returns how many those are.
  int start_decoding(int requests, Seconds response);

  std::optional<Instant> due() const override;
  Submission send(Instant now) override;
  void recall(const std::function<void(const Submission&)>& tell) override;

  void completed(const Request& request, Instant now) override;
  void rejected(const Request& request, Rejection reason, Instant now) override;

  // Whether sessions that are due have to wait for `most_open`.
  bool is_holding_back() const { return is_holding_back_; }

 private:
  struct Session {
    int number = 0;
    std::span<const Turn> turns;  // that are left
    History own, of_subagent;
    // Of a request that had begun before the run.
    Seconds under_way;
    int head_start = 0;
  };
  struct Past {
    Seconds age;
    Submission submission;
  };

  Seconds next_gap();
  bool may_open() const;
  int open_session(std::span<const Turn> turns);
  Arrival arrival_of(Session& session, const Turn& turn);
  void resume(std::span<const Turn> turns, std::size_t next, Seconds found_at, Seconds answering);
  void leave_old_histories(PerSecond flow, Seconds horizon);

  Workload load_;
  int most_open_;
  Random lengths_;
  Random gaps_;
  double choice_;  // the last among the load's sessions
  std::vector<Session> sessions_;
  std::vector<int> closed_;
  EventQueue<int> next_turns_;
  std::vector<Past> past_;
  int lead_in_ = 0;  // requests that have still to end before `under_way_` are found
  int whole_lead_in_ = 0;
  Instant found_at_;
  std::vector<Submission> under_way_;  // their times count from `found_at_`
  int opened_ = 0;
  std::uint64_t histories_ = 0;
  std::int64_t sent_ = 0;
  Instant next_start_;
  bool is_holding_back_ = false;
};

// Of a load without turns.
Arrival draw_request(const Workload& load, Random& lengths);

// How many requests a second such sessions send, where each takes `response`.
PerSecond steady_flow(const Workload& load, Seconds response);

}  // namespace racktwin
