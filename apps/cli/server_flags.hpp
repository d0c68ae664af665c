#pragma once

#include "cli/command.hpp"
#include "server/server.hpp"

namespace racktwin::cli {

// What up and ui share.
class ServerFlags {
 public:
  void declare(Flags& flags);
  // All but `on_listening`. Throws InputError where the address needs a key.
  server::ServerSettings settings(const Common& common) const;

 private:
  server::ServerSettings settings_;
};

std::string listening_json(const std::string& url);

}  // namespace racktwin::cli
