#include "server/http.hpp"

// clang-format off
#include "server/connection.hpp"
// clang-format on
#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::server {
namespace {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

// For the process's own files, and for connections that are being turned away.
constexpr int kSpareFiles = 128;
constexpr auto kSweepPeriod = 250ms;
constexpr auto kShortestTick = 250us;
// After draining, for slow readers to reach the error that ends their answers.
constexpr auto kLastCall = 1s;

asio::ip::address address_of(const std::string& host) {
  error_code error;
  const asio::ip::address address = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  if (error)
    throw InputError("--host: {} is not an IP address; give one such as 127.0.0.1 or 0.0.0.0", quote(host));
  return address;
}

// Returns how many connections the process can hold, up to `wanted`.
int allow_connections(int wanted) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, wanted + 2 * kSpareFiles));
  setrlimit(RLIMIT_NOFILE, &files);
  getrlimit(RLIMIT_NOFILE, &files);
  return std::max(1, static_cast<int>(std::min<rlim_t>(files.rlim_cur, wanted + kSpareFiles)) - kSpareFiles);
}

}  // namespace

struct HttpServer::Loop {
  explicit Loop(const Listening& listening)
      : most_connections(allow_connections(listening.most_connections)),
        drain_timeout(listening.drain_timeout) {
    board.client_timeout = listening.client_timeout;
    board.tick_soon = [this] { tick_soon(); };
    const Tcp::endpoint endpoint(address_of(listening.host), listening.port);
    try {
      acceptor.open(endpoint.protocol());
      acceptor.set_option(Tcp::acceptor::reuse_address(true));
      acceptor.bind(endpoint);
      acceptor.listen();
      acceptor.non_blocking(true);
    } catch (const boost::system::system_error& error) {
      throw InputError("cannot listen on {} port {}: {}; choose another --port, or 0 for any free one",
                       listening.host, listening.port, error.code().message());
    }
  }

  void await_clients() {
    acceptor.async_wait(Tcp::acceptor::wait_read, [this](error_code error) {
      if (!error) accept();
    });
  }

  void accept() {
    for (error_code error; true;) {
      Socket socket(context);
      std::ignore = acceptor.accept(socket, error);
      if (error) {
        // Out of files, it tries again at the next sweep.
        is_accepting = error == asio::error::would_block;
        if (is_accepting) await_clients();
        return;
      }
      const bool is_full = std::ssize(board.open) >= most_connections;
      const auto connection = std::make_shared<Connection>(std::move(socket), board);
      connection->start();
      if (!is_full) continue;
      connection->turn_away(
          Refusal(503, fmt::format("all {} connections are in use; close some, or raise --max-connections",
                                   most_connections)));
      if (std::ssize(board.open) > most_connections + kSpareFiles / 2) connection->close();
    }
  }

  void tick_soon() {
    if (std::exchange(has_tick_posted, true)) return;
    asio::post(context, [this] {
      has_tick_posted = false;
      tick();
    });
  }

  void tick() {
    const WallClock::time_point earliest = WallClock::now() + kShortestTick;
    const WallClock::time_point next = board.handler->tick();
    for (const auto& connection : std::exchange(board.woken, {})) connection->serve_wake();
    if (!board.woken.empty()) tick_soon();
    ticker.expires_at(std::max(next, earliest));
    ticker.async_wait([this](error_code error) {
      if (!error) tick();
    });
  }

  void sweep() {
    const WallClock::time_point now = WallClock::now();
    for (const auto& connection : std::vector(board.open.begin(), board.open.end()))
      connection->check_patience(now);
    if (!std::exchange(is_accepting, true)) await_clients();
    if (drain_until && now > *drain_until) cut_all_short();
    if (drain_until &&
        (now > *drain_until + kLastCall || std::ranges::none_of(board.open, &Connection::is_answering)))
      context.stop();
    sweeper.expires_after(kSweepPeriod);
    sweeper.async_wait([this](error_code error) {
      if (!error) sweep();
    });
  }

  void await_signal() {
    signals.async_wait([this](error_code error, int /*signal*/) {
      if (error) return;
      if (drain_until) {
        context.stop();
        return;
      }
      drain_until = WallClock::now() + duration_of(drain_timeout);
      board.handler->drain();
      await_signal();
      sweep();
    });
  }

  void cut_all_short() {
    const Refusal stopped(503, "the server stopped before this answer was complete; send the request again",
                          "draining");
    for (const auto& connection : std::vector(board.open.begin(), board.open.end()))
      connection->cut_short(stopped);
  }

  void close_all() {
    cut_all_short();
    board.woken.clear();
    for (const auto& connection : std::vector(board.open.begin(), board.open.end())) connection->close();
  }

  asio::io_context context{1};
  Tcp::acceptor acceptor{context};
  asio::steady_timer ticker{context};
  asio::steady_timer sweeper{context};
  asio::signal_set signals{context, SIGTERM, SIGINT};
  Switchboard board;
  int most_connections;
  Seconds drain_timeout;
  std::optional<WallClock::time_point> drain_until;
  bool is_accepting = false;
  bool has_tick_posted = false;
};

HttpServer::HttpServer(const Listening& listening) : loop_(std::make_unique<Loop>(listening)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const Tcp::endpoint endpoint = loop_->acceptor.local_endpoint();
  const std::string address = endpoint.address().to_string();
  return fmt::format("http://{}:{}", endpoint.address().is_v6() ? "[" + address + "]" : address,
                     endpoint.port());
}

int HttpServer::connections() const {
  return static_cast<int>(loop_->board.open.size());
}

int HttpServer::most_connections() const {
  return loop_->most_connections;
}

void HttpServer::run(Handler& handler) {
  loop_->board.handler = &handler;
  loop_->await_signal();
  loop_->sweep();
  loop_->tick_soon();
  // What the connections hold refers to the handler, so it goes first.
  try {
    loop_->context.run();
  } catch (...) {
    loop_->close_all();
    throw;
  }
  loop_->close_all();
}

void HttpServer::poke() {
  asio::post(loop_->context, [this] { loop_->tick_soon(); });
}

bool is_loopback(const std::string& host) {
  return address_of(host).is_loopback();
}

bool is_ip_address(const std::string& host) {
  error_code error;
  std::ignore = asio::ip::make_address(host, error);
  return !error;
}

}  // namespace racktwin::server
