#include "server/server.hpp"

#include <algorithm>

#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/pages/pages.hpp"
#include "server/metrics.hpp"
#include "server/parse_cost.hpp"
#include "server/redfish.hpp"
#include "server/workbench.hpp"

namespace racktwin::server {
namespace {

constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; connect-src "
    "'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

// What there is only under `up`.
struct RackServices {
  RackServices(const ServedFleet& served, const ServerSettings& settings)
      : fleet(served.fleet),
        clock(fleet, served.speedup, settings.warn, WallClock::now()),
        openai(fleet, served.models, clock.pacing()) {
    const VirtualRack& rack = fleet.services().front().rack();
    if (fleet.is_lone()) redfish.emplace(rack.system(), rack.sensors(), settings.guard);
  }

  VirtualFleet& fleet;
  RackClock clock;
  OpenAi openai;
  std::optional<Redfish> redfish;
};

class Dispatcher final : public Handler {
 public:
  Dispatcher(const ServerSettings& settings, const std::optional<ServedFleet>& served, HttpServer& http)
      : settings_(settings), http_(http), workbench_(settings.plan_timeout, http) {
    routes_ = workbench_.routes();
    add_page_routes();
    if (!served) return;
    live_.emplace(*served, settings);
    add_openai_routes();
    add_rack_routes();
  }

  void screen(const HttpRequest& head) override {
    const bool is_public = (head.method == "GET" && (head.path == "/" || head.path == "/health")) ||
                           (!is_fleet() && Redfish::is_public(head));
    settings_.guard.screen(head, is_public);
  }

  void handle(const HttpRequest& request, Exchange& exchange) override {
    if (live_) live_->clock.catch_up(WallClock::now());
    if (live_ && request.path.starts_with("/redfish")) {
      if (is_fleet()) {
        throw Refusal(404,
                      "a fleet has no Redfish, since its services are simulated apart, without the pumps and "
                      "shelves that they share; `racktwin up MODEL` has it");
      }
      exchange.respond(live_->redfish->answer(request));
      return;
    }
    std::vector<std::string> allowed;
    for (const Route& route : routes_) {
      const std::string_view prefix = std::string_view(route.path).substr(0, route.path.find('*'));
      if (route.path.ends_with('*') ? !request.path.starts_with(prefix) : request.path != route.path)
        continue;
      if (route.method == request.method) {
        route.handle({request, exchange, request.path.substr(prefix.size())});
        return;
      }
      allowed.emplace_back(route.method);
    }
    if (allowed.empty()) {
      throw Refusal(404, fmt::format("{} does not exist; {}", quote(request.path),
                                     live_ ? "try /v1/models, /metrics or /racktwin/v1/state"
                                           : "`racktwin up` serves a rack, and this only plans"));
    }
    HttpResponse refusal = error_response(Refusal(405, fmt::format("use {} here", join(allowed, " or "))));
    refusal.headers.emplace_back("Allow", join(allowed, ", "));
    exchange.respond(refusal);
  }

  WallClock::time_point tick() override {
    workbench_.tick();
    return live_ ? live_->clock.catch_up(WallClock::now()) : WallClock::now() + duration_of(kHour);
  }

  std::size_t held() const override {
    std::size_t bytes = 0;
    if (!live_) return bytes;
    for (const LiveService& service : live_->fleet.services()) bytes += service.rack().desk().held();
    return bytes;
  }

  void drain() override {
    is_draining_ = true;
    workbench_.drain();
    settings_.warn(fmt::format(
        "stopping once the answers under way are complete, within {}; a second signal stops at once",
        show(settings_.listening.drain_timeout)));
  }

 private:
  bool is_fleet() const { return live_ && !live_->fleet.is_lone(); }
  std::string tenant_of(const Call& call) const { return settings_.guard.tenant_of(call.request); }

  // For a route whose answer is ready at once.
  void add(std::string_view method, const char* path, std::function<HttpResponse(const Call&)> answer) {
    routes_.push_back({method, path, [answer = std::move(answer)](const Call& call) {
                         call.exchange.respond(answer(call));
                       }});
  }

  void refuse_while_draining() const {
    if (is_draining_) throw Refusal(503, "the server is stopping, and takes no new work", "draining");
  }

  void add_page_routes() {
    add("GET", "/", [this](const Call&) {
      return HttpResponse{200,
                          pages::render(live_ ? "live" : "planner", "{}"),
                          "text/html; charset=utf-8",
                          {{"Content-Security-Policy", kPagePolicy}}};
    });
    add("GET", "/health", [this](const Call&) {
      refuse_while_draining();
      const auto serves = [](const LiveService& service) { return service.rack().is_serving(); };
      if (live_ && std::ranges::none_of(live_->fleet.services(), serves))
        throw Refusal(503, "no worker is running", "no_worker");
      return HttpResponse{.body = "{\"status\":\"ok\"}\n"};
    });
  }

  void add_openai_routes() {
    for (const auto& [path, endpoint] :
         {std::pair("/v1/chat/completions", Endpoint::chat), std::pair("/v1/completions", Endpoint::text)}) {
      routes_.push_back({"POST", path, [this, kind = endpoint](const Call& call) {
                           refuse_while_draining();
                           call.exchange.require_room(bytes_to_parse(call.request.body));
                           live_->openai.complete(tenant_of(call), read_completion(call.request.body, kind),
                                                  call.exchange);
                         }});
    }
    add("GET", "/v1/models", [this](const Call& call) { return live_->openai.list_models(tenant_of(call)); });
    add("GET", "/v1/models/*",
        [this](const Call& call) { return live_->openai.describe_model(tenant_of(call), call.rest); });
  }

  void add_rack_routes() {
    VirtualFleet& fleet = live_->fleet;
    RackClock& clock = live_->clock;
    const auto state = [&] { return HttpResponse{.body = state_json(fleet, clock.pacing())}; };
    const auto faults = [&] { return HttpResponse{.body = faults_json(fleet)}; };
    add("GET", "/metrics", [&](const Call&) {
      return HttpResponse{200, metrics_text(fleet, clock.pacing(), http_.connections()),
                          "text/plain; version=0.0.4; charset=utf-8"};
    });
    add("GET", "/racktwin/v1/services/*", [&](const Call& call) {
      return HttpResponse{.body = state_json(fleet.service(call.rest).rack(), clock.pacing())};
    });
    add("GET", "/racktwin/v1/state", [=](const Call&) { return state(); });
    add("GET", "/racktwin/v1/faults", [=](const Call&) { return faults(); });
    add("POST", "/racktwin/v1/faults", [=, &fleet](const Call& call) {
      const FaultRequest fault = read_fault(call.request.body);
      fleet.fail(fault.part, fault.xid, fault.is_fatal);
      return faults();
    });
    add("DELETE", "/racktwin/v1/faults", [=, &fleet](const Call& call) {
      if (!call.request.body.empty())
        throw Refusal(
            400,
            "name the part in the path, as in /racktwin/v1/faults/tray:3; without a body this repairs all");
      for (const LiveFault& fault : fleet.faults()) fleet.repair(fault.part);
      return faults();
    });
    add("DELETE", "/racktwin/v1/faults/*", [=, &fleet](const Call& call) {
      if (!fleet.repair(call.rest))
        throw Refusal(
            404, fmt::format("{} has not failed; GET /racktwin/v1/faults lists what has", quote(call.rest)));
      return faults();
    });
    add("PUT", "/racktwin/v1/power-cap", [=, &fleet](const Call& call) {
      const CapRequest asked = read_power_cap(call.request.body);
      fleet.set_power_cap(asked.cap, asked.service);
      return state();
    });
    add("PUT", "/racktwin/v1/clock", [=, &clock](const Call& call) {
      clock.set_speedup(read_speedup(call.request.body), WallClock::now());
      return state();
    });
    add("PUT", "/racktwin/v1/load", [=, &fleet](const Call& call) {
      const LoadRequest load = read_load(call.request.body);
      VirtualRack& rack = fleet.service(load.service).rack();
      const BuiltinLoad& before = rack.desk().load();
      rack.set_load(
          {load.concurrency, load.input.value_or(before.input), load.output.value_or(before.output)});
      return state();
    });
  }

  const ServerSettings& settings_;
  HttpServer& http_;
  Workbench workbench_;
  std::optional<RackServices> live_;
  std::vector<Route> routes_;
  bool is_draining_ = false;
};

}  // namespace

void check_access(const ServerSettings& settings) {
  const std::string& key = settings.guard.api_key;
  if (std::ranges::any_of(key, [](char letter) { return letter <= ' ' || letter > '~'; }))
    throw InputError("--api-key: the key has a space or a character beyond ASCII; choose one without");
  if (is_loopback(settings.listening.host) || !key.empty()) return;
  throw InputError("--host {} lets other machines in, so it needs a key; set RACKTWIN_API_KEY or --api-key",
                   settings.listening.host);
}

void serve(const ServerSettings& settings, const std::optional<ServedFleet>& served) {
  // Bars for clients' questions would be drawn over the log.
  set_progress_sink(nullptr);
  HttpServer http(settings.listening);
  if (served && http.most_connections() < settings.listening.most_connections) {
    settings.warn(fmt::format("this process may open files for only {} connections; `ulimit -n` raises that",
                              show_count(http.most_connections())));
  }
  Dispatcher dispatcher(settings, served, http);
  settings.on_listening(http.url());
  http.run(dispatcher);
}

}  // namespace racktwin::server
