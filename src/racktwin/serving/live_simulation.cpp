#include "racktwin/serving/live_simulation.hpp"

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
  void note_news(int worker) {
    if (has_news_[worker]) return;
    has_news_[worker] = true;
    with_news_.push_back(worker);
  }

  LiveClients& clients_;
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
