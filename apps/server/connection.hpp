#pragma once

// Boost 1.74's Asio uses std::exchange without this.
#include <utility>
// clang-format off
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
// clang-format on
#include <unordered_set>

#include "server/http.hpp"
#include "server/request_reader.hpp"

namespace racktwin::server {

class Connection;
using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// What the connections of one server share.
struct Switchboard {
  Handler* handler = nullptr;
  Seconds client_timeout;
  std::function<void()> tick_soon;
  std::unordered_set<std::shared_ptr<Connection>> open;
  std::vector<std::shared_ptr<Connection>> woken;
  std::size_t buffered = 0;
  std::size_t most_held = 0;  // since memory was last given back

  bool has_room(std::size_t more = 0) const { return buffered + handler->held() + more <= kMostHeld; }
  // Call when what is held has changed, or `more` is about to be taken.
  void note_held(std::size_t more = 0);
};

// One client: reads a request, sends its answer, and then reads the next. It goes on reading while it
// answers, to see the client leave.
class Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Switchboard& board);

  void start();
  // Answers with this, whatever is asked, and closes.
  void turn_away(const Refusal& refusal);
  // Ends with this any request that has begun.
  void cut_short(const Refusal& refusal);
  void serve_wake();
  void check_patience(WallClock::time_point now);
  void close();
  bool is_answering() const { return phase_ == Phase::answering || !output_.empty(); }

  void respond(const HttpResponse& response) override;
  void open_stream() override;
  void send(std::string_view text) override;
  void close_stream() override;
  void end_in(const Refusal& refusal) override;
  void require_room(std::size_t bytes) override;
  void hold(std::unique_ptr<Pending> pending) override { pending_ = std::move(pending); }
  void wake() override;

 private:
  // `answered` lasts until the answer has left. `lingering` reads and drops what is still coming, because to
  // close on unread bytes resets the connection, and the client may never see why.
  enum class Phase { reading, answering, answered, lingering, closed };

  void await_input();
  void take_input();
  bool read_request();
  void handle(const HttpRequest& request);
  void write_head(const HttpResponse& response, std::string_view framing);
  void write_whole(const HttpResponse& response);
  void proceed();
  bool write_output();
  void count_buffered();

  Socket socket_;
  Switchboard& board_;
  Phase phase_ = Phase::reading;
  std::unique_ptr<RequestReader> reader_;
  std::unique_ptr<Pending> pending_;
  std::string input_, output_;
  std::size_t written_ = 0;
  std::size_t counted_ = 0;
  bool keeps_alive_ = false;
  bool wants_no_body_ = false;
  bool is_streaming_ = false;
  bool is_woken_ = false;
  bool is_blocked_ = false;
  WallClock::time_point waiting_since_ = WallClock::now();  // for the client
};

}  // namespace racktwin::server
