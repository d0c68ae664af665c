#pragma once

#include <deque>

#include "racktwin/core/random.hpp"
#include "racktwin/live/engine_counters.hpp"
#include "racktwin/serving/live_simulation.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// Hears of one request. A call must not come back into the rack.
class Listener {
 public:
  // The answer's tokens so far. They only rise, even while an interrupted request is computed again.
  virtual void generated(int tokens) = 0;
  // The last call, either way.
  virtual void finished(int cached_prompt_tokens) = 0;
  virtual void lost() = 0;

 protected:
  ~Listener() = default;
};

using Ticket = int;

// Clients of the rack's own, each with one request under way, to keep it busy.
struct BuiltinLoad {
  int concurrency = 0;
  LengthRange input, output;
};

struct ServiceTotals {
  std::int64_t completed = 0;
  std::int64_t lost = 0;
  std::int64_t abandoned = 0;
  std::int64_t output_tokens = 0;
};

// Takes requests in, passes their tokens back, and counts both.
class FrontDesk final : public LiveClients {
 public:
  FrontDesk(int workers, std::uint64_t seed);

  // The ticket holds until the listener's last call, or until leave().
  Ticket enter(Arrival arrival, bool stops_by_itself, Listener* listener, Instant now);
  void leave(Ticket ticket);
  void set_load(const BuiltinLoad& load, Instant now);
  void note_tokens(const Request& request, int generated);

  const BuiltinLoad& load() const { return load_; }
  int under_way() const { return static_cast<int>(visits_.size() - vacant_.size()); }
  // Of the host's memory, for the requests; and what one more would add, at most.
  std::size_t held() const;
  static std::size_t held_for(const Arrival& arrival);
  bool has_leavers() const { return leavers_ > 0; }
  const ServiceTotals& totals() const { return totals_; }
  const std::vector<WorkerCounters>& counters() const { return counters_; }
  RecentService& recent() { return recent_; }
  const RecentService& recent() const { return recent_; }

  std::optional<Instant> due() const override;
  Submission send(Instant now) override;
  bool has_left(const Request& request) const override { return visits_[request.session].has_left; }
  void admitted(const Request& request, Instant now) override;
  void stepped(const StepRecord& record) override;
  void completed(const Request& request, Instant now) override;
  void rejected(const Request& request, Rejection reason, Instant now) override;

 private:
  struct Visit {
    Listener* listener = nullptr;
    bool is_builtin = false;
    bool stops_by_itself = false;
    bool has_left = false;
    int generated = 0;
    int preemptions = 0;
    std::size_t key_bytes = 0;
    std::optional<Instant> admitted, first_token;
  };

  void count_prompt(const Request& request, Visit& visit);
  void vacate(Ticket ticket, Instant now);
  void top_up(Instant now);

  std::vector<Visit> visits_;
  std::vector<Ticket> vacant_;
  std::deque<Submission> arriving_;
  int leavers_ = 0;
  std::size_t key_bytes_ = 0;
  BuiltinLoad load_;
  int builtin_ = 0;
  Random lengths_;
  ServiceTotals totals_;
  std::vector<WorkerCounters> counters_;
  RecentService recent_;
};

}  // namespace racktwin
