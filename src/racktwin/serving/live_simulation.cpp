#include "racktwin/serving/live_simulation.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/serving/simulation.hpp"

namespace racktwin {
namespace {

class Live final : public Simulation, public LiveSimulation {
 public:
  Live(const PricedDeployment& priced, LiveClients& clients, std::vector<Observer*> observers)
      : Simulation(priced, whole_cluster(priced.deployment()), std::move(observers)),
        clients_(clients),
        has_news_(workers_.size()) {}

  Instant now() const override { return now_; }

  std::optional<Instant> next_event() const override {
    std::optional<Instant> next = clients_.due();
    if (!events_.empty()) next = earlier(next, events_.next_time());
    return control_ ? earlier(next, control_->due_before(now_ + kHour)) : next;
  }

  bool run_until(Instant time, int most_events) override {
    for (; most_events > 0; --most_events) {
      if (take_next(clients_, time)) continue;
      advance_to(time);
      return true;
    }
    return false;
  }

  void drop_abandoned() override {
    if (control_) control_->drop_abandoned();
    if (is_intake_awaited_in_vain()) close_up_intakes();
    for (Worker& worker : workers_) worker.look_for_abandoned(now_);
  }
  void ask_controllers() override { control_->ask_for_next_turn(); }

  void report_tokens(const TokenReport& report) override {
    for (const int worker : std::exchange(with_news_, {})) {
      has_news_[worker] = false;
      workers_[worker].report_tokens(report);
    }
  }

  std::span<const Worker> workers() const override { return workers_; }
  bool is_serving() const override { return Simulation::is_serving(); }

  void admitted(RequestId id) override { clients_.admitted(requests_[id], now_); }
  bool is_abandoned(RequestId id) const override { return clients_.has_left(requests_[id]); }
  void stepped(const StepRecord& record) override {
    Simulation::stepped(record);
    note_news(record.worker);
  }
  void received(RequestId id) override { note_news(requests_[id].worker); }

 private:
  void take_in(RequestId id) override {
    intake_begins_.resize(requests_.size());
    intake_begins_[id] = intakes_[requests_[id].worker].free_at();
    Simulation::take_in(id);
  }

  bool is_intake_awaited_in_vain() const {
    for (RequestId id = 0; id < std::ssize(intake_begins_); ++id) {
      if (intake_begins_[id] > now_ && is_abandoned(id)) return true;
    }
    return false;
  }

  // Abandoned prompts that are not yet being tokenised go straight to their workers, which drop them. The
  // others move up.
  void close_up_intakes() {
    std::vector<RequestId> waiting;
    for (EventQueue<Event> old = std::exchange(events_, {}); !old.empty();) {
      const Instant time = old.next_time();
      const Event event = old.take();
      if (event.kind == Event::Kind::reach_worker && intake_begins_[event.subject] > now_) {
        intakes_[requests_[event.subject].worker].rewind(intake_begins_[event.subject]);
        waiting.push_back(event.subject);
      } else {
        events_.schedule(time, event);
      }
    }
    std::ranges::stable_sort(waiting, {}, [&](RequestId id) { return intake_begins_[id]; });
    std::ranges::fill(intake_begins_, Instant());
    for (const RequestId id : waiting) {
      if (is_abandoned(id)) {
        workers_[requests_[id].worker].enqueue(id, now_);
      } else {
        take_in(id);
      }
    }
  }

  void note_news(int worker) {
    if (has_news_[worker]) return;
    has_news_[worker] = true;
    with_news_.push_back(worker);
  }

  LiveClients& clients_;
  std::vector<Instant> intake_begins_;  // for each request
  std::vector<bool> has_news_;
  std::vector<int> with_news_;
};

}  // namespace

std::unique_ptr<LiveSimulation> start_live(const PricedDeployment& priced, LiveClients& clients,
                                           const std::vector<Observer*>& others) {
  std::vector<Observer*> observers = others;
  observers.push_back(&clients);
  return std::make_unique<Live>(priced, clients, std::move(observers));
}

}  // namespace racktwin
