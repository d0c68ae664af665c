#pragma once

#include <functional>
#include <memory>

#include "server/message.hpp"

namespace racktwin::server {

// Reads one request from the bytes of a connection, as they come.
class RequestReader {
 public:
  // Hears the request before its body is read, and whether the client waits for a 100 Continue.
  using Screen = std::function<void(const HttpRequest& head, bool expects_continue)>;

  RequestReader();
  ~RequestReader();

  // Removes from `input` what it uses. Returns the request once it is whole. Throws Refusal.
  std::optional<HttpRequest> read(std::string& input, const Screen& screen);

  // Known once the head has come.
  bool keeps_alive() const;
  bool wants_no_body() const;
  std::size_t held() const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

std::string_view reason_for(int status);

}  // namespace racktwin::server
