#include "cli/server_flags.hpp"

#include <cstdlib>

#include "cli/invoke.hpp"
#include "cli/terminal.hpp"

namespace racktwin::cli {
namespace {

std::string plan_json(const std::vector<server::PlanFlag>& flags) {
  std::vector<Option> options;
  options.reserve(flags.size());
  for (const server::PlanFlag& flag : flags) options.push_back({flag.name, flag.values});
  Reply reply = invoke("plan", options);
  if (reply.json.empty())
    throw server::Refusal(reply.status == Exit::our_bug ? 500 : 400, reply.warnings.back());
  return std::move(reply.json);
}

}  // namespace

void ServerFlags::declare(Flags& flags) {
  server::Listening& listening = settings_.listening;
  const auto time = [&](const char* name, const char* help, Seconds& target) {
    flags.add(name, "TIME", help, [&target](const std::string& value) {
      target = std::min(parse_positive<Seconds>(value), kHour * 24);
    });
  };
  flags.group("Server");
  flags.text("--host", "ADDRESS", "To listen on (default 127.0.0.1); beyond loopback it needs a key",
             listening.host);
  flags.count("--port", "Default 8000; 0 for any free one", listening.port, 0, 65'535);
  flags.text("--api-key", "KEY", "What clients must show; RACKTWIN_API_KEY sets it unseen",
             settings_.guard.api_key);
  flags.texts("--allowed-host", "NAME", "A name that clients reach it by, beside localhost; repeatable",
              settings_.guard.allowed_hosts);
  flags.count("--max-connections", "Default 10000", listening.most_connections, 1, 1'000'000);
  time("--client-timeout", "For a request to arrive, or a stalled reader to read on (default 30s)",
       listening.client_timeout);
  time("--plan-timeout", "For one search from the planner page (default 30s)", settings_.plan_timeout);
  time("--drain-timeout", "For answers under way, after SIGTERM or Ctrl-C (default 30s)",
       listening.drain_timeout);
}

server::ServerSettings ServerFlags::settings(const Common& common) const {
  if (common.kept_json != nullptr)
    throw InputError("a server needs a process of its own; start it as a command");
  server::ServerSettings settings = settings_;
  const char* key = std::getenv("RACKTWIN_API_KEY");
  if (settings.guard.api_key.empty() && key != nullptr) settings.guard.api_key = key;
  settings.planner = plan_json;
  settings.warn = warn;
  server::check_access(settings);
  return settings;
}

// On one line, since the process goes on and a reader cannot wait for the end.
std::string listening_json(const std::string& url) {
  return fmt::format("{{\"schema\": 1, \"url\": \"{}\"}}\n", url);
}

}  // namespace racktwin::cli
