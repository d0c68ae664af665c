#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "racktwin/core/units.hpp"
#include "server/message.hpp"

// HTTP/1.1 on one thread, with none for each connection.
namespace racktwin::server {

using WallClock = std::chrono::steady_clock;

inline Seconds seconds_of(WallClock::duration span) {
  return Seconds(std::chrono::duration<double>(span).count());
}
inline WallClock::duration duration_of(Seconds span) {
  return std::chrono::duration_cast<WallClock::duration>(std::chrono::duration<double>(span.value()));
}

inline constexpr std::size_t kLargestHead = std::size_t{16} << 10;
inline constexpr std::size_t kLargestBody = std::size_t{8} << 20;
// Of requests being read, parsed or served, and of unsent answers. The process stays within 256 MiB: the rest
// is for itself, for the answer being made, and for the few KiB that each connection may always have.
inline constexpr std::size_t kMostHeld = std::size_t{192} << 20;

struct Listening {
  std::string host = "127.0.0.1";
  int port = 8000;
  int most_connections = 10'000;
  // For a whole request to arrive, and for a client to take any more of its answer.
  Seconds client_timeout{30};
  Seconds drain_timeout{30};
};

class Exchange;

// An answer that takes time. Its connection owns it, and destroys it once it is complete or the client has
// left.
class Pending {
 public:
  virtual ~Pending() = default;
  // Called after Exchange::wake(), once all that was sent before has left. So a slow reader costs no memory.
  virtual void poll(Exchange& exchange) = 0;
};

// The way back to one request's client: respond(), or open_stream(), send() and close_stream().
class Exchange {
 public:
  virtual void respond(const HttpResponse& response) = 0;
  virtual void open_stream() = 0;  // of server-sent events
  virtual void send(std::string_view text) = 0;
  virtual void close_stream() = 0;
  // With an error event if a stream is open, and otherwise with the error's status.
  virtual void end_in(const Refusal& refusal) = 0;
  // Throws Refusal unless so many more bytes fit in kMostHeld.
  virtual void require_room(std::size_t bytes) = 0;

  virtual void hold(std::unique_ptr<Pending> pending) = 0;
  virtual void wake() = 0;

 protected:
  ~Exchange() = default;
};

class Handler {
 public:
  // Sees a request before its body is read. Both may throw Refusal or InputError.
  virtual void screen(const HttpRequest& head) = 0;
  virtual void handle(const HttpRequest& request, Exchange& exchange) = 0;
  // Runs after each request and each HttpServer::poke(), and otherwise at the time that it last returned.
  virtual WallClock::time_point tick() = 0;
  // The memory that requests under way take, outside their connections.
  virtual std::size_t held() const = 0;
  // The first SIGTERM or SIGINT has come.
  virtual void drain() = 0;

 protected:
  ~Handler() = default;
};

class HttpServer {
 public:
  // Listens at once, or throws InputError.
  explicit HttpServer(const Listening& listening);
  ~HttpServer();

  std::string url() const;
  int connections() const;
  // Lower than was asked for, where the process may open too few files.
  int most_connections() const;
  // Returns once a signal has come and the answers under way are complete or out of time, or at a second
  // signal. Those that are not complete end in an error.
  void run(Handler& handler);
  // From any thread.
  void poke();

  struct Loop;

 private:
  std::unique_ptr<Loop> loop_;
};

// For an IP address or localhost; anything else is an InputError.
bool is_loopback(const std::string& host);
bool is_ip_address(const std::string& host);

}  // namespace racktwin::server
