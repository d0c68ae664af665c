#include "server/commands.hpp"

#include <filesystem>

#include "racktwin/commands/up.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/pages/pages.hpp"
#include "racktwin/views/serving.hpp"
#include "server/redfish.hpp"
#include "server/server.hpp"

namespace racktwin::server {
namespace {

Seconds parse_timeout(std::string_view text) {
  return std::min(parse_positive<Seconds>(text), kHour * 24);
}

void declare_server(Schema& schema, ServerSettings& settings) {
  Listening& listening = settings.listening;
  schema.group("Server");
  schema.text("--host", "ADDRESS", "To listen on; beyond loopback it needs a key", listening.host);
  schema.count("--port", "0 for any free one", listening.port, 0, 65'535);
  schema.text("--api-key", "KEY", "What clients must show; RACKTWIN_API_KEY sets it unseen",
              settings.guard.api_key);
  schema.text("--allowed-host", "NAME", "A name that clients reach it by, beside localhost; repeatable",
              settings.guard.allowed_hosts);
  schema.count("--max-connections", "Open at once", listening.most_connections, 1, 1'000'000);
  schema.add("--client-timeout", "TIME", "For a request to arrive, or a stalled reader to read on",
             listening.client_timeout, parse_timeout);
  schema.add("--plan-timeout", "TIME", "For one search from the planner page", settings.plan_timeout,
             parse_timeout);
  schema.add("--drain-timeout", "TIME", "For answers under way, after SIGTERM or Ctrl-C",
             listening.drain_timeout, parse_timeout);
}

// Throws InputError where the address needs a key.
void complete_settings(ServerSettings& settings, const Question& question,
                       const std::function<void(Report&, const std::string&)>& announce) {
  if (question.recipient().json != nullptr)
    throw InputError("a server needs a process of its own; start it as a command");
  const char* key = std::getenv("RACKTWIN_API_KEY");
  if (settings.guard.api_key.empty() && key != nullptr) settings.guard.api_key = key;
  settings.warn = question.recipient().warn;
  settings.on_listening = [&question, announce](const std::string& url) {
    // On one line, since the process goes on and a reader cannot wait for the end.
    question.deliver([&] { return fmt::format("{{\"schema\": 1, \"url\": \"{}\"}}\n", url); },
                     [&](Report& out) { announce(out, url); });
  };
  check_access(settings);
}

class UpCommand {
 public:
  explicit UpCommand(Schema& schema) {
    declare(schema, request_);
    declare_server(schema, settings_);
    schema.text("--served-model-name", "NAME", "What clients call the model (default: MODEL); repeatable",
                model_.names);
    schema.text("--tokenizer", "PATH", "A tokenizer.json or its folder, to count prompts exactly",
                tokenizer_);
    schema.add("--speedup", "X", "Run the rack's clock this many times faster than the wall's", speedup_,
               number_within(1e-3, 1e4));
  }

  Exit run(const Question& question) {
    complete_settings(settings_, question,
                      [this](Report& out, const std::string& url) { announce(out, url); });
    VirtualRack& rack = rack_.emplace(rack_setup(request_));

    complete_model(rack);
    rack.assume(fmt::format("Redfish gives the coolant a return pressure of {}", show(kReturnPressure)));
    serve(settings_, ServedRack{rack, model_, speedup_});
    return Exit::answered;
  }

 private:
  void complete_model(VirtualRack& rack) {
    const std::string& given = request_.setup.model.model;
    if (model_.names.empty() && request_.launch.imported)
      model_.names = request_.launch.imported->served_names;
    if (model_.names.empty()) {
      model_.names = {given};
      add_once(model_.names, rack.service().model.name);
    }
    model_.seed = request_.load.seed;
    model_.image_size = request_.load.media.size.value_or(model_.image_size);
    model_.natural_length = request_.load.output;
    if (!tokenizer_.empty()) {
      with_origin("--tokenizer", [&] { model_.tokenizer.emplace(tokenizer_); });
    } else if (is_file(std::filesystem::path(given) / "tokenizer.json")) {
      try {
        model_.tokenizer.emplace(given);
      } catch (const InputError& error) {
        settings_.warn(fmt::format("the model's own tokenizer is not used: {}", error.what()));
      }
    }
    if (!model_.tokenizer)
      rack.assume(fmt::format(
          "a prompt's text has a token for every {} bytes; --tokenizer counts them exactly", kBytesPerToken));
  }

  void announce(Report& out, const std::string& url) const {
    out.format("{}\n{}, of {} GPUs{}\n", bold(describe(context_of(rack_->service()))),
               describe(rack_->deployment()), show_count(std::ssize(rack_->sensors().readings().gpus)),
               speedup_ == 1 ? "" : fmt::format("; the clock runs at {}x", speedup_));
    out.list("Assumptions", rack_->assumptions());
    TextTable routes("ll");
    routes.row({"/", pages::are_built() ? "the live page" : std::string(pages::kMissing)});
    routes.row(
        {"/v1", fmt::format("OpenAI's API, for the model {}; the text is filler, the timing is the rack's",
                            quote(model_.names.front()))});
    routes.row({"/metrics", "for Prometheus"});
    routes.row({"/redfish/v1", "cooling and power"});
    routes.row({"/racktwin/v1/faults", R"(POST {"part": "pump:0"} to fail a part)"});
    out.heading("Listening on " + url);
    out.add(routes);
  }

  UpRequest request_;
  ServerSettings settings_;
  ServedModel model_;
  std::string tokenizer_;
  double speedup_ = 1;
  std::optional<VirtualRack> rack_;
};

}  // namespace

Command up_command() {
  return {"up", [](Schema& schema) {
            return [up = std::make_shared<UpCommand>(schema)](const Question& question) {
              return up->run(question);
            };
          }};
}

Command ui_command() {
  return {"ui", [](Schema& schema) {
            schema.about("Serve the planner as a page for your browser", "racktwin ui --port 8000");
            const auto settings = std::make_shared<ServerSettings>();
            declare_server(schema, *settings);
            return [settings](const Question& question) {
              if (!pages::are_built()) throw InputError("{}", pages::kMissing);
              complete_settings(*settings, question, [](Report& out, const std::string& url) {
                out.format("The planner is at {} until Ctrl-C\n", url);
              });
              serve(*settings, std::nullopt);
              return Exit::answered;
            };
          }};
}

}  // namespace racktwin::server
