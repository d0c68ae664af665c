#include "server/request_reader.hpp"

#include "support/support.hpp"

namespace racktwin::server {
namespace {

TEST(RequestReader, TakesAChunkedBodyHoweverTheNetworkCutsIt) {
  using Case = std::pair<std::string, std::string>;
  for (const auto& [chunks, body] : {Case{"0\r\n\r\n", ""}, Case{"1\r\na\r\n2\r\nbc\r\n0\r\n\r\n", "abc"}}) {
    const std::string bytes = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks;
    for (std::size_t piece = 1; piece <= bytes.size(); ++piece) {
      RequestReader reader;
      std::string input;
      std::optional<HttpRequest> request;
      for (std::size_t at = 0; at < bytes.size(); at += piece) {
        input += bytes.substr(at, piece);
        request = reader.read(input, [](const HttpRequest&, bool) {});
      }
      EXPECT_EQ(request.value_or(HttpRequest{.body = "unfinished"}).body, body) << piece;
    }
  }
}

}  // namespace
}  // namespace racktwin::server
