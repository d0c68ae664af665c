#pragma once

#include <atomic>
#include <thread>

#include "server/http.hpp"
#include "server/requests.hpp"

namespace racktwin::server {

// Runs `plan` with these flags, and returns its JSON. Throws Refusal, or Interrupted.
using Planner = std::function<std::string(const std::vector<PlanFlag>& flags)>;

// One search at a time, on a thread of its own so that streams go on. It stops when its client leaves.
class Planning {
 public:
  Planning(Planner planner, Seconds time_limit, HttpServer& server);
  Planning(const Planning&) = delete;
  Planning& operator=(const Planning&) = delete;
  ~Planning();

  void start(std::vector<PlanFlag> flags, Exchange& exchange);
  // Hands a finished search to its client.
  void collect();

 private:
  class Wait;

  HttpResponse search(const std::vector<PlanFlag>& flags) const;

  Planner planner_;
  Seconds time_limit_;
  HttpServer& server_;
  Wait* waiting_ = nullptr;
  std::atomic<bool> is_unwanted_ = false;
  std::atomic<bool> is_done_ = false;
  HttpResponse answer_;  // the thread's, until it is done
  std::thread thread_;
};

}  // namespace racktwin::server
