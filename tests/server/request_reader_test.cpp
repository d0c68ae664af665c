#include "server/request_reader.hpp"

#include "support/support.hpp"

namespace racktwin::server {
namespace {

// The body, or else the status of the refusal.
std::string read_in_pieces(const std::string& bytes, std::size_t piece) {
  RequestReader reader;
  std::string input;
  try {
    for (std::size_t at = 0; at < bytes.size(); at += piece) {
      input += bytes.substr(at, piece);
      if (const auto request = reader.read(input, [](const HttpRequest&, bool) {})) return request->body;
    }
  } catch (const Refusal& refusal) {
    return std::to_string(refusal.status);
  }
  return "unfinished";
}

void expect_however_it_is_cut(const std::string& chunks, const std::string& outcome) {
  const std::string bytes = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks;
  for (std::size_t piece = 1; piece <= bytes.size(); ++piece)
    EXPECT_EQ(read_in_pieces(bytes, piece), outcome) << chunks << " in pieces of " << piece;
}

TEST(RequestReader, TakesAChunkedBodyHoweverTheNetworkCutsIt) {
  expect_however_it_is_cut("0\r\n\r\n", "");
  expect_however_it_is_cut("1\r\na\r\n2\r\nbc\r\n0\r\n\r\n", "abc");
  expect_however_it_is_cut("0A;a=b\r\n0123\n5678\n\r\n00;c\r\nD: e\r\n\r\n", "0123\n5678\n");
}

TEST(RequestReader, RefusesABadChunkWithoutWaitingForMore) {
  for (const std::string before : {"", "2\r\n{}\r\n"}) {
    for (const char* bad : {"z", "zz\r\n", "\r\n", "-1\r\n", "1\n", "0\n\n", "0x2\r\n", "1\r\nab",
                            "1\r\na\n0\r\n\r\n", "10000000000000000\r\n"})
      expect_however_it_is_cut(before + bad, "400");
  }
}

}  // namespace
}  // namespace racktwin::server
