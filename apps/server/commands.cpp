#include "server/commands.hpp"

#include <filesystem>

#include "racktwin/commands/fleet.hpp"
#include "racktwin/commands/up.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/json.hpp"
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
  schema.add("--plan-timeout", "TIME", "For one POST to /racktwin/v1/plan", settings.plan_timeout,
             parse_timeout);
  schema.add("--drain-timeout", "TIME", "For answers under way, after SIGTERM or Ctrl-C",
             listening.drain_timeout, parse_timeout);
}

// A key from the file is not shown again.
std::string keys_json(const std::vector<TenantKey>& keys) {
  std::vector<std::string> tenants;
  tenants.reserve(keys.size());
  for (const TenantKey& each : keys) {
    tenants.push_back(fmt::format(R"({{"name": {}, "key": {}}})", json_string(each.tenant),
                                  each.is_generated ? json_string(each.key) : "null"));
  }
  return keys.empty() ? "" : fmt::format(R"(, "tenants": [{}])", join(tenants, ", "));
}

// Throws InputError where the address needs a key.
void complete_settings(ServerSettings& settings, const Question& question,
                       const std::function<void(Report&, const std::string&)>& announce) {
  if (question.recipient().json != nullptr)
    throw InputError("a server needs a process of its own; start it as a command");
  const char* key = std::getenv("RACKTWIN_API_KEY");
  if (settings.guard.api_key.empty() && key != nullptr) settings.guard.api_key = key;
  settings.warn = question.recipient().warn;
  settings.on_listening = [&question, &settings, announce](const std::string& url) {
    // On one line, since the process goes on and a reader cannot wait for the end.
    question.deliver(
        [&] {
          return fmt::format("{{\"schema\": 1, \"url\": \"{}\"{}}}\n", url,
                             keys_json(settings.guard.tenants));
        },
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
               number_within(kLeastSpeedup, kMostSpeedup));
    schema.then([this, &schema] { refuse_beside_fleet(schema); });
  }

  Exit run(const Question& question) {
    complete_settings(settings_, question, [this](Report& out, const std::string& url) {
      fleet_->is_lone() ? announce_rack(out, url) : announce_fleet(out, url);
    });
    request_.fleet.empty() ? start_rack() : start_fleet();
    serve(settings_, ServedFleet{*fleet_, models_, speedup_});
    return Exit::answered;
  }

 private:
  // The file says all about its services.
  void refuse_beside_fleet(const Schema& schema) const {
    Schema of_rack;
    UpRequest unused;
    declare(of_rack, unused);
    for (const Schema::Option& option : schema.options()) {
      const bool is_of_model = of_rack.find(option.name) != nullptr || option.name == "--tokenizer" ||
                               option.name == "--served-model-name";
      if (!request_.fleet.empty() && option.is_on() && is_of_model && option.name != "--fleet" &&
          option.name != "--config")
        throw InputError("{} cannot go with --fleet, whose file describes each service; leave it out",
                         option.name);
    }
  }

  void start_rack() {
    const RackSetup setup = rack_setup(request_);
    const std::string& given = request_.setup.model.model;
    if (model_.names.empty() && request_.launch.imported)
      model_.names = request_.launch.imported->served_names;
    if (model_.names.empty()) {
      model_.names = {given};
      add_once(model_.names, setup.service.model.name);
    }
    VirtualRack& rack = fleet_.emplace(model_.names.front(), setup).services().front().rack();
    model_.seed = request_.load.seed;
    model_.image_size = request_.load.media.size.value_or(model_.image_size);
    model_.natural_length = request_.load.output;
    if (!tokenizer_.empty()) with_origin("--tokenizer", [&] { model_.tokenizer.emplace(tokenizer_); });
    offer(std::move(model_), given, rack);
    rack.assume(fmt::format("Redfish gives the coolant a return pressure of {}", show(kReturnPressure)));
  }

  void start_fleet() {
    const FleetResult plan = plan_fleet({.path = request_.fleet, .only_seats = true});
    settings_.guard.tenants = tenant_keys(plan, settings_.guard.api_key);
    fleet_.emplace(plan);
    for (const std::string& line : plan.shortfalls()) settings_.warn(line);
    for (const FleetService& service : plan.services) {
      if (!service.report) continue;
      const ServingQuestion& question = service.report->question;
      ServedModel model{.names = {service.name}, .seed = question.load.seed};
      const auto goes_by_it = [&](const FleetService& each) {
        return each.name == service.model || each.model == service.model;
      };
      if (std::ranges::count_if(plan.services, goes_by_it) == 1) add_once(model.names, service.model);
      offer(std::move(model), question.setup.model.model, fleet_->services()[models_.size()].rack());
    }
  }

  void offer(ServedModel model, const std::string& checkpoint, VirtualRack& rack) {
    if (!model.tokenizer && is_file(std::filesystem::path(checkpoint) / "tokenizer.json")) {
      try {
        model.tokenizer.emplace(checkpoint);
      } catch (const InputError& error) {
        settings_.warn(fmt::format("the model's own tokenizer is not used: {}", error.what()));
      }
    }
    if (!model.tokenizer) {
      rack.assume(fmt::format("a prompt's text has a token for every {} bytes{}", kBytesPerToken,
                              fleet_->is_lone() ? "; --tokenizer counts them exactly" : ""));
    }
    models_.push_back(std::move(model));
  }

  std::string clock_remark() const {
    return speedup_ == 1 ? "" : fmt::format("; the clock runs at {}x", speedup_);
  }

  void announce_fleet(Report& out, const std::string& url) const {
    out.format("{}{}\n", bold(request_.fleet), clock_remark());
    TextTable services("llrl");
    services.row({"Service", "Model", "GPUs", "Deployment"});
    for (const LiveService& service : fleet_->services()) {
      const VirtualRack& rack = service.rack();
      services.row({service.name(), rack.service().model.name, show_count(rack.deployment().gpus()),
                    describe(rack.deployment())});
    }
    out.add(services);
    out.list("Assumptions", fleet_->assumptions());
    if (const Guard& guard = settings_.guard; !guard.tenants.empty()) {
      TextTable keys("ll");
      for (const TenantKey& each : guard.tenants)
        keys.row({each.tenant, each.is_generated ? each.key : "as in the file"});
      out.heading("Tenants' keys");
      out.add(keys);
      if (guard.api_key.empty())
        out.format("A request without a key is the operator's, and may do anything; --api-key ends that\n");
    }
    announce_routes(out, url, "each service");
  }

  void announce_rack(Report& out, const std::string& url) const {
    const LiveService& service = fleet_->services().front();
    const VirtualRack& rack = service.rack();
    out.format("{}\n{}, of {} GPUs{}\n", bold(describe(context_of(rack.service()))),
               describe(rack.deployment()), show_count(std::ssize(rack.sensors().readings().gpus)),
               clock_remark());
    out.list("Assumptions", rack.assumptions());
    announce_routes(out, url, "the model " + quote(service.name()));
  }

  void announce_routes(Report& out, const std::string& url, std::string_view models) const {
    TextTable routes("ll");
    routes.row({"/", pages::are_built() ? "the live page" : std::string(pages::kMissing)});
    routes.row(
        {"/v1", fmt::format("OpenAI's API, for {}; the text is filler, the timing is the rack's", models)});
    routes.row({"/metrics", "for Prometheus"});
    if (fleet_->is_lone()) routes.row({"/redfish/v1", "cooling and power"});
    routes.row({"/racktwin/v1/faults", R"(POST {"part": "tray:0"} to fail a part)"});
    out.heading("Listening on " + url);
    out.add(routes);
  }

  UpRequest request_;
  ServerSettings settings_;
  ServedModel model_;
  std::string tokenizer_;
  double speedup_ = 1;
  std::optional<VirtualFleet> fleet_;
  std::vector<ServedModel> models_;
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
            schema.about("Serve the workbench: ask in your browser, and keep and send the answers",
                         "racktwin ui --port 8000");
            const auto settings = std::make_shared<ServerSettings>();
            declare_server(schema, *settings);
            return [settings](const Question& question) {
              if (!pages::are_built()) throw InputError("{}", pages::kMissing);
              complete_settings(*settings, question, [](Report& out, const std::string& url) {
                out.format("The workbench is at {} until Ctrl-C\n", url);
              });
              serve(*settings, std::nullopt);
              return Exit::answered;
            };
          }};
}

}  // namespace racktwin::server
