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

// What Beast takes for a field, beside its text.
constexpr std::size_t kFieldBytes = 96;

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
  if (error == http::error::bad_method)
    throw Refusal(400, "this is not an HTTP/1.1 request; use http://, not https://");
  const bool is_in_chunk = error == http::error::bad_chunk || error == http::error::bad_chunk_extension;
  throw Refusal(
      400,
      fmt::format("this is not valid HTTP/1.1 ({}); {}", error.message(),
                  is_in_chunk
                      ? "give each chunk's length in hexadecimal, and end that line and the chunk with CRLF"
                      : "mend that part of the request"));
}

// Whether more bytes could make a chunk's size line of these. Beast would wait for them before it looks.
bool may_open_chunk(std::string_view text, bool follows_chunk) {
  if (follows_chunk) {
    if (!std::string_view("\r\n").starts_with(text.substr(0, 2))) return false;
    text.remove_prefix(std::min<std::size_t>(2, text.size()));
  }
  const std::size_t digits = text.find_first_not_of("0123456789abcdefABCDEF");
  if (digits == std::string_view::npos) return true;
  const std::size_t end = text.find('\n');
  return digits > 0 && std::string_view("\r; \t").find(text[digits]) != std::string_view::npos &&
         (end == std::string_view::npos || text[end - 1] == '\r');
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

  // Beast would take a body in any other coding for the next request, or for plain bytes.
  void check_coding() const {
    if (boost::beast::iequals(field("Transfer-Encoding").value_or("chunked"), "chunked")) return;
    throw Refusal(400, "this Transfer-Encoding is not read; send the body chunked, or with a Content-Length");
  }

  std::size_t head_bytes = 0;
  std::size_t head_fields = 0;
  bool has_begun_body = false;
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
    const bool is_in_chunks = had_head && parser_->chunked();
    // Beast aborts if it is twice offered a part of this as the first chunk. No body is shorter.
    constexpr std::string_view kLastChunk = "0\r\n\r\n";
    const bool is_too_early =
        is_in_chunks && !parser_->has_begun_body && input.size() - used < kLastChunk.size();
    boost::system::error_code error = http::error::need_more;
    // Beast puts no limit on a trailer, and throws at a field of 64 KiB.
    const auto piece = boost::asio::buffer(boost::asio::buffer(input) + used, 2 * kLargestHead);
    const std::size_t step = is_too_early ? 0 : parser_->put(piece, error);
    used += step;
    if (had_head) {
      parser_->has_begun_body = parser_->has_begun_body || step > 0;
    } else {
      parser_->head_bytes += step;
      parser_->head_fields = std::distance(parser_->get().begin(), parser_->get().end());
    }
    if (parser_->head_bytes > kLargestHead) refuse(http::error::header_limit);
    if (error == http::error::need_more) {
      // A chunk's size line, or a trailer, that never ends.
      if (input.size() - used > kLargestHead) refuse(http::error::header_limit);
      if (is_in_chunks && !may_open_chunk(std::string_view(input).substr(used), parser_->has_begun_body))
        refuse(http::error::bad_chunk);
      break;
    }
    if (error) refuse(error);
    if (had_head || !parser_->is_header_done()) continue;
    parser_->check_coding();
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
  return parser_->head_bytes + parser_->head_fields * kFieldBytes + parser_->get().body().capacity();
}

std::string_view reason_for(int status) {
  const auto reason = http::obsolete_reason(http::int_to_status(status));
  return {reason.data(), reason.size()};
}

}  // namespace racktwin::server
