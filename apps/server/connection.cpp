#include "server/connection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"

namespace racktwin::server {
namespace {

constexpr std::size_t kReadSize = std::size_t{64} << 10;
constexpr std::size_t kSmallBuffer = std::size_t{4} << 10;
constexpr std::size_t kMostFreed = std::size_t{16} << 20;
constexpr Seconds kLinger{2};
// Longer than the pools of common clients keep an idle connection, so that they close it first.
constexpr Seconds kIdle{330};

Refusal out_of_buffers() {
  return {503, "too many large requests and unread answers are held at once; try again", "overloaded"};
}

void release(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > kSmallBuffer) buffer.shrink_to_fit();
}

}  // namespace

// glibc keeps what is freed between blocks that are still in use, and a larger request cannot use those gaps.
void Switchboard::note_held(std::size_t more) {
  const std::size_t held = buffered + handler->held();
  if (held + kMostFreed < most_held) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    most_held = 0;
  }
  most_held = std::max(most_held, held + more);
}

Connection::Connection(Socket socket, Switchboard& board) : socket_(std::move(socket)), board_(board) {}

void Connection::start() {
  boost::system::error_code error;
  std::ignore = socket_.non_blocking(true, error);
  if (!error) std::ignore = socket_.set_option(boost::asio::ip::tcp::no_delay(true), error);
  if (error) return;
  board_.open.insert(shared_from_this());
  await_input();
}

void Connection::await_input() {
  socket_.async_wait(Socket::wait_read, [self = shared_from_this()](boost::system::error_code error) {
    if (!error && self->phase_ != Phase::closed) self->take_input();
  });
}

void Connection::take_input() {
  // Pipelined requests are waiting for their turn, so the rest stays in the socket.
  if (phase_ == Phase::reading && is_woken_) {
    await_input();
    return;
  }
  std::array<char, kReadSize> bytes;
  boost::system::error_code error;
  const std::size_t size = socket_.read_some(boost::asio::buffer(bytes), error);
  const bool runs_ahead = phase_ != Phase::reading && input_.size() > kLargestBody;
  if ((error && error != boost::asio::error::would_block) || runs_ahead) {
    close();
    return;
  }
  await_input();
  if (phase_ == Phase::lingering) return;
  input_.append(bytes.data(), size);
  proceed();
}

// Returns whether an answer has begun.
bool Connection::read_request() {
  if (input_.empty()) return false;
  if (!reader_) {
    reader_ = std::make_unique<RequestReader>();
    waiting_since_ = WallClock::now();
  }
  keeps_alive_ = wants_no_body_ = false;
  std::optional<HttpRequest> request;
  try {
    request = reader_->read(input_, [&](const HttpRequest& head, bool expects_continue) {
      wants_no_body_ = reader_->wants_no_body();
      board_.handler->screen(head);
      if (expects_continue) output_ += "HTTP/1.1 100 Continue\r\n\r\n";
    });
    if (input_.empty()) release(input_);
    count_buffered();
    if (!request && counted_ > kSmallBuffer) require_room(0);
  } catch (const Refusal& refusal) {
    respond(error_response(refusal));
    return true;
  }
  if (!request) return false;
  keeps_alive_ = reader_->keeps_alive();
  wants_no_body_ = reader_->wants_no_body();
  reader_.reset();
  count_buffered();
  handle(*request);
  return true;
}

void Connection::handle(const HttpRequest& request) {
  phase_ = Phase::answering;
  try {
    board_.handler->handle(request, *this);
  } catch (const Refusal& refusal) {
    respond(error_response(refusal));
  } catch (const InputError& error) {
    respond(error_response(Refusal(400, error.what())));
  } catch (const std::exception& error) {
    respond(error_response(Refusal(500, fmt::format("internal error, please report it: {}", error.what()))));
  }
  board_.tick_soon();
}

void Connection::turn_away(const Refusal& refusal) {
  keeps_alive_ = false;
  respond(error_response(refusal));
  proceed();
}

void Connection::cut_short(const Refusal& refusal) {
  if (phase_ != Phase::answering && (phase_ != Phase::reading || !reader_)) return;
  // An open stream's framing goes by this.
  keeps_alive_ = keeps_alive_ && is_streaming_;
  end_in(refusal);
  pending_.reset();
  proceed();
}

void Connection::require_room(std::size_t bytes) {
  if (bytes > kMostHeld) {
    throw Refusal(413,
                  fmt::format("this request could take {} MiB of memory, and all together may take {}; send "
                              "a shorter one, or fewer prompts and choices",
                              bytes >> 20, kMostHeld >> 20));
  }
  if (!board_.has_room(bytes)) throw out_of_buffers();
  board_.note_held(bytes);
}

void Connection::write_head(const HttpResponse& response, std::string_view framing) {
  output_ += fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nCache-Control: no-store\r\nX-Content-Type-Options: "
      "nosniff\r\n{}{}",
      response.status, reason_for(response.status), response.content_type, framing,
      keeps_alive_ ? "" : "Connection: close\r\n");
  for (const auto& [name, value] : response.headers) output_ += fmt::format("{}: {}\r\n", name, value);
  output_ += "\r\n";
}

void Connection::respond(const HttpResponse& response) {
  if (response.body.size() <= kSmallBuffer || board_.has_room()) {
    write_whole(response);
  } else {
    write_whole(error_response(out_of_buffers()));
  }
  reader_.reset();
  phase_ = Phase::answered;
}

void Connection::write_whole(const HttpResponse& response) {
  write_head(response, fmt::format("Content-Length: {}\r\n", response.body.size()));
  if (!wants_no_body_) output_ += response.body;
}

// A stream that ends with its connection needs no chunks, which an HTTP/1.0 proxy could not read.
void Connection::open_stream() {
  is_streaming_ = true;
  write_head({.content_type = "text/event-stream; charset=utf-8", .headers = {{"X-Accel-Buffering", "no"}}},
             keeps_alive_ ? "Transfer-Encoding: chunked\r\n" : "");
}

void Connection::send(std::string_view text) {
  if (text.empty()) return;
  if (keeps_alive_) {
    fmt::format_to(std::back_inserter(output_), "{:x}\r\n{}\r\n", text.size(), text);
  } else {
    output_ += text;
  }
}

void Connection::close_stream() {
  if (keeps_alive_) output_ += "0\r\n\r\n";
  is_streaming_ = false;
  phase_ = Phase::answered;
}

void Connection::end_in(const Refusal& refusal) {
  if (!is_streaming_) {
    respond(error_response(refusal));
    return;
  }
  send(fmt::format("data: {}\n\ndata: [DONE]\n\n", error_body(refusal)));
  close_stream();
}

void Connection::wake() {
  if (!std::exchange(is_woken_, true) && !is_blocked_) board_.woken.push_back(shared_from_this());
}

void Connection::serve_wake() {
  if (is_blocked_) return;
  if (std::exchange(is_woken_, false) && phase_ == Phase::answering && pending_) pending_->poll(*this);
  proceed();
}

// Does all that can be done without waiting.
void Connection::proceed() {
  while (phase_ != Phase::closed && !is_blocked_ && write_output()) {
    if (phase_ == Phase::answered) {
      pending_.reset();
      waiting_since_ = WallClock::now();
      phase_ = keeps_alive_ ? Phase::reading : Phase::lingering;
      if (phase_ == Phase::reading && !input_.empty()) {
        // One request in a turn, so that a long pipeline does not hold up the other clients.
        wake();
        board_.tick_soon();
        break;
      }
    } else if (phase_ == Phase::lingering) {
      boost::system::error_code ignored;
      std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
      release(input_);
      break;
    } else if (phase_ != Phase::reading || (!read_request() && output_.empty())) {
      break;
    }
  }
  count_buffered();
  // Short of memory, it drops a client that sends far ahead of its answer, or leaves its stream unread.
  const bool runs_ahead = (phase_ == Phase::answering || is_blocked_) && input_.capacity() > kSmallBuffer;
  const bool lags = is_streaming_ && output_.capacity() > kSmallBuffer;
  if ((runs_ahead || lags) && !board_.has_room()) close();
}

// Returns whether all of it has left.
bool Connection::write_output() {
  if (output_.empty()) return true;
  boost::system::error_code error;
  written_ += socket_.write_some(boost::asio::buffer(output_) + written_, error);
  if (error && error != boost::asio::error::would_block) {
    close();
    return false;
  }
  if (written_ == output_.size()) {
    release(output_);
    written_ = 0;
    return true;
  }
  is_blocked_ = true;
  waiting_since_ = WallClock::now();
  socket_.async_wait(Socket::wait_write, [self = shared_from_this()](boost::system::error_code failure) {
    if (failure || self->phase_ == Phase::closed) return;
    self->is_blocked_ = false;
    self->proceed();
    if (!std::exchange(self->is_woken_, false)) return;
    self->wake();
    self->board_.tick_soon();
  });
  return false;
}

void Connection::count_buffered() {
  const std::size_t held =
      phase_ == Phase::closed ? 0 : input_.capacity() + output_.capacity() + (reader_ ? reader_->held() : 0);
  board_.buffered += held - std::exchange(counted_, held);
  board_.note_held();
}

void Connection::check_patience(WallClock::time_point now) {
  const Seconds waited = seconds_of(now - waiting_since_);
  if (is_blocked_) {
    if (waited > board_.client_timeout) close();
  } else if (phase_ == Phase::reading && (reader_ || !keeps_alive_)) {
    if (waited > board_.client_timeout)
      turn_away(Refusal(408, fmt::format("no whole request came within {}", show(board_.client_timeout))));
  } else if (phase_ != Phase::answering && waited > (phase_ == Phase::reading ? kIdle : kLinger)) {
    close();
  }
}

void Connection::close() {
  phase_ = Phase::closed;
  boost::system::error_code ignored;
  std::ignore = socket_.close(ignored);
  if (pending_) board_.tick_soon();
  pending_.reset();
  reader_.reset();
  release(input_);
  release(output_);
  count_buffered();
  board_.open.erase(shared_from_this());
}

}  // namespace racktwin::server
