#pragma once

#include "server/message.hpp"

namespace racktwin::server {

// Who may ask.
struct Guard {
  std::string api_key;                     // empty for none
  std::vector<std::string> allowed_hosts;  // names beside localhost; any IP address is allowed

  // Throws Refusal. `is_public` requests need no key.
  void screen(const HttpRequest& request, bool is_public) const;
  bool accepts(std::string_view key) const;
};

}  // namespace racktwin::server
