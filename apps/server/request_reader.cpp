#include "server/request_reader.hpp"

#include <fmt/core.h>

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <charconv>

#include "server/http.hpp"

namespace racktwin::server {
namespace {

namespace http = boost::beast::http;

// Unlike string_body, it takes memory as bytes come, and not on the word of a Content-Length.
using GrowingBody = http::basic_dynamic_body<boost::beast::flat_buffer>;

std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (std::size_t at = 0; at < target.size(); ++at) {
    const std::string digits(target.substr(at + 1, 2));
    unsigned byte = 0;
    const bool is_escape =
        target[at] == '%' && digits.size() == 2 &&
        std::from_chars(digits.data(), digits.data() + 2, byte, 16).ptr == digits.data() + 2;
    path += is_escape ? static_cast<char>(byte) : target[at];
    at += is_escape ? 2 : 0;
  }
  if (path.size() > 1 && path.back() == '/') path.pop_back();
  return path;
}

[[noreturn]] void refuse(const boost::system::error_code& error) {
  if (error == http::error::body_limit)
    throw Refusal(413,
                  fmt::format("the request's body is over {} MiB; send a shorter one", kLargestBody >> 20));
  if (error == http::error::header_limit)
    throw Refusal(431, fmt::format("the request's headers are over {} KiB; send fewer", kLargestHead >> 10));
  throw Refusal(
      400, fmt::format("this is not an HTTP/1.1 request ({}); use http://, not https://", error.message()));
}

}  // namespace

struct RequestReader::Parser : http::request_parser<GrowingBody> {
  std::optional<std::string> field(const char* name) const {
    const auto found = get().find(name);
    return found == get().end() ? std::nullopt : std::optional(std::string(found->value()));
  }

  HttpRequest head() const {
    return {.method = get().method() == http::verb::head ? "GET" : std::string(get().method_string()),
            .path = path_of(std::string(get().target())),
            .host = field("Host"),
            .origin = field("Origin"),
            .authorization = field("Authorization").value_or(""),
            .auth_token = field("X-Auth-Token").value_or("")};
  }

  std::size_t head_bytes = 0;
};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kLargestHead);
  parser_->body_limit(kLargestBody);
}

RequestReader::~RequestReader() = default;

std::optional<HttpRequest> RequestReader::read(std::string& input, const Screen& screen) {
  std::size_t used = 0;
  while (used < input.size() && !parser_->is_done()) {
    const bool had_head = parser_->is_header_done();
    // Beast aborts if it is twice offered a part of this. At least as much is always still to come.
    constexpr std::string_view kLastChunk = "0\r\n\r\n";
    if (had_head && parser_->chunked() && input.size() - used < kLastChunk.size()) break;
    boost::system::error_code error;
    // Beast puts no limit on a trailer, and throws at a field of 64 KiB.
    const auto piece = boost::asio::buffer(boost::asio::buffer(input) + used, 2 * kLargestHead);
    const std::size_t step = parser_->put(piece, error);
    used += step;
    if (!had_head) parser_->head_bytes += step;
    if (parser_->head_bytes > kLargestHead) refuse(http::error::header_limit);
    if (error == http::error::need_more) {
      // A chunk's size line, or a trailer, that never ends.
      if (input.size() - used > kLargestHead) refuse(http::error::header_limit);
      break;
    }
    if (error) refuse(error);
    if (!had_head && parser_->is_header_done())
      screen(parser_->head(), boost::beast::iequals(parser_->get()[http::field::expect], "100-continue"));
  }
  input.erase(0, used);
  if (!parser_->is_done()) return std::nullopt;
  HttpRequest request = parser_->head();
  request.body = boost::beast::buffers_to_string(parser_->get().body().data());
  return request;
}

bool RequestReader::keeps_alive() const {
  return parser_->get().version() >= 11 && parser_->keep_alive();
}

bool RequestReader::wants_no_body() const {
  return parser_->get().method() == http::verb::head;
}

std::size_t RequestReader::held() const {
  return parser_->get().body().size();
}

std::string_view reason_for(int status) {
  const auto reason = http::obsolete_reason(http::int_to_status(status));
  return {reason.data(), reason.size()};
}

}  // namespace racktwin::server
