#pragma once

#include <atomic>
#include <thread>

#include "racktwin/entry/command.hpp"
#include "server/http.hpp"
#include "server/requests.hpp"

namespace racktwin::server {

// One search at a time, on a thread of its own so that streams go on. It stops when its client leaves.
class Planning {
 public:
  Planning(Seconds time_limit, HttpServer& server);
  Planning(const Planning&) = delete;
  Planning& operator=(const Planning&) = delete;
  ~Planning();

  void start(const Command& command, std::vector<Given> options, Exchange& exchange);
  // Hands a finished search to its client.
  void collect();

 private:
  class Wait;

  HttpResponse search(const Command& command, const std::vector<Given>& options) const;

  Seconds time_limit_;
  HttpServer& server_;
  Wait* waiting_ = nullptr;
  std::atomic<bool> is_unwanted_ = false;
  std::atomic<bool> is_done_ = false;
  HttpResponse answer_;  // the thread's, until it is done
  std::thread thread_;
};

}  // namespace racktwin::server
