#pragma once

#include <vector>

#include "racktwin/serving/simulator.hpp"

namespace racktwin {

// Sends each request at its time, or at its pause after the one before it has ended.
class TraceClients : public Clients {
 public:
  // `pace` shortens both.
  TraceClients(ArrivalStream& arrivals, double pace) : arrivals_(arrivals), pace_(pace) { take_next(); }

  std::optional<Instant> due() const override;
  Submission send(Instant now) override;
  void completed(const Request& request, Instant now) override;
  void rejected(const Request& request, Rejection /*reason*/, Instant now) override {
    completed(request, now);
  }

 private:
  Arrival take_next();

  ArrivalStream& arrivals_;
  double pace_;
  std::optional<Arrival> next_;
  std::optional<Instant> next_start_;
  // The turns that each open session has left, the last first. Requests that have none are session 0.
  std::vector<std::vector<Arrival>> left_ = {{}};
  std::vector<int> closed_;
  EventQueue<int> next_turns_;
};

}  // namespace racktwin
