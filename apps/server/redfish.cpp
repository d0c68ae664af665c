#include "server/redfish.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "racktwin/core/text.hpp"
#include "server/requests.hpp"

namespace racktwin::server {
namespace {

const std::string kRoot = "/redfish/v1";
const std::string kMetadata = kRoot + "/$metadata";
const std::string kServiceDocument = kRoot + "/odata";
const std::string kSessions = kRoot + "/SessionService/Sessions";
const std::string kSession = kSessions + "/0";
const std::string kCdus = kRoot + "/ThermalEquipment/CDUs";
const std::string kShelves = kRoot + "/PowerEquipment/PowerShelves";
const std::string kChassis = kRoot + "/Chassis";
constexpr double kJoulesPerKilowattHour = 3.6e6;

Json link(const std::string& path) {
  return {{"@odata.id", path}};
}

Json reading(double value) {
  return {{"Reading", std::round(value * 100) / 100}};
}

Json status(bool is_up, bool is_whole = true) {
  const char* health = is_whole ? "OK" : "Warning";
  return {{"State", is_up ? "Enabled" : "UnavailableOffline"}, {"Health", is_up ? health : "Critical"}};
}

// Redfish keeps a chassis's own Health apart from that of what it holds.
const char* health_within(const Readings& readings, int rack) {
  if (!readings.racks[rack].is_up) return "Critical";
  bool is_whole = std::ranges::none_of(
      readings.shelves, [&](const ShelfReading& shelf) { return shelf.rack == rack && !shelf.is_up; });
  for (const GpuReading& gpu : readings.gpus) {
    if (gpu.rack != rack) continue;
    if (readings.tray_leaks[gpu.tray]) return "Critical";
    is_whole = is_whole && gpu.state != GpuState::failed;
  }
  return is_whole ? "OK" : "Warning";
}

// Degraded without its spares, and critical with fewer than it needs.
Json redundancy(Json members, int working, int needed) {
  const auto size = static_cast<int>(members.size());
  return {{"RedundancyType", "NPlusM"},
          {"MinNeededInGroup", needed},
          {"MaxSupportedInGroup", size},
          {"RedundancyGroup", std::move(members)},
          {"Status", status(working >= needed, working == size)}};
}

std::string path_in(const std::string& collection, int index) {
  return fmt::format("{}/{}", collection, index);
}

std::string rack_path(int index) {
  return fmt::format("{}/Rack{}", kChassis, index);
}

HttpResponse response_of(int code, const Json& body) {
  return {.status = code,
          .body = body.dump(2, ' ', false, Json::error_handler_t::replace) + '\n',
          .headers = {{"OData-Version", "4.0"}}};
}

HttpResponse failure(int code, const char* message_id, const std::string& message) {
  return response_of(code,
                     {{"error", {{"code", fmt::format("Base.1.19.{}", message_id)}, {"message", message}}}});
}

}  // namespace

Redfish::Redfish(const System& system, const Sensors& sensors, const Guard& guard)
    : system_(system), design_(sensors.design()), readings_(sensors.readings()), guard_(guard) {
  add_root();
  for (int index = 0; index < std::ssize(readings_.cdus); ++index) add_cdu(index);
  for (int index = 0; index < std::ssize(readings_.shelves); ++index) add_shelf(index);
  for (int index = 0; index < std::ssize(readings_.racks); ++index) add_rack(index);
}

void Redfish::add(const std::string& path, std::string_view type, std::string name,
                  std::function<Json()> properties) {
  resources_[path] = {fmt::format("#{}.{}", type, type.substr(0, type.find('.'))), std::move(name),
                      std::move(properties)};
}

void Redfish::add_collection(const std::string& path, std::string_view of, std::string name) {
  add(path, fmt::format("{}Collection", of), std::move(name), [this, prefix = path + '/'] {
    std::vector<std::string> paths;
    for (auto at = resources_.lower_bound(prefix); at != resources_.end() && at->first.starts_with(prefix);
         ++at) {
      if (at->first.find('/', prefix.size()) == std::string::npos) paths.push_back(at->first);
    }
    std::ranges::stable_sort(paths, {}, &std::string::size);
    Json members = Json::array();
    for (const std::string& member : paths) members.push_back(link(member));
    return Json{{"Members@odata.count", members.size()}, {"Members", members}};
  });
}

void Redfish::add_root() {
  add(kRoot, "ServiceRoot.v1_17_0", "racktwin virtual rack", [] {
    return Json{{"Id", "RootService"},
                {"RedfishVersion", "1.21.0"},
                {"Product", "racktwin"},
                {"Chassis", link(kChassis)},
                {"ThermalEquipment", link(kRoot + "/ThermalEquipment")},
                {"PowerEquipment", link(kRoot + "/PowerEquipment")},
                {"SessionService", link(kRoot + "/SessionService")},
                {"Links", {{"Sessions", link(kSessions)}}}};
  });
  add(kRoot + "/SessionService", "SessionService.v1_1_9", "Session service",
      [] { return Json{{"Sessions", link(kSessions)}}; });
  add_collection(kSessions, "Session", "Sessions");
  add(kSession, "Session.v1_7_2", "The session that all clients share", [] { return Json::object(); });
  add(kRoot + "/ThermalEquipment", "ThermalEquipment.v1_1_2", "Cooling",
      [] { return Json{{"CDUs", link(kCdus)}}; });
  add(kRoot + "/PowerEquipment", "PowerEquipment.v1_2_2", "Power",
      [] { return Json{{"PowerShelves", link(kShelves)}}; });
  add_collection(kCdus, "CoolingUnit", "CDUs");
  add_collection(kShelves, "PowerDistribution", "Power shelves");
  add_collection(kChassis, "Chassis", "Racks");
}

void Redfish::add_cdu(int index) {
  const std::string path = path_in(kCdus, index);
  add(path, "CoolingUnit.v1_5_0", fmt::format("CDU {}", index), [this, path, index] {
    const CduReading& cdu = readings_.cdus[index];
    Json pumps = Json::array();
    for (const PumpReading& pump : cdu.pumps) pumps.push_back(link(path_in(path + "/Pumps", pump.index)));
    const auto working = static_cast<int>(std::ranges::count_if(cdu.pumps, &PumpReading::is_up));
    const int needed = std::max(1, design_.liquid->cdu.pumps - 1);
    return Json{{"EquipmentType", "CDU"},
                {"Status", status(working > 0, working == std::ssize(cdu.pumps))},
                {"CoolingCapacityWatts", std::lround(design_.liquid->cdu.rated_heat.value())},
                {"Coolant",
                 {{"CoolantType", "Water"}, {"AdditiveName", "Propylene glycol"}, {"AdditivePercent", 25}}},
                {"PumpRedundancy", Json::array({redundancy(pumps, working, needed)})},
                {"Pumps", link(path + "/Pumps")},
                {"PrimaryCoolantConnectors", link(path + "/PrimaryCoolantConnectors")},
                {"SecondaryCoolantConnectors", link(path + "/SecondaryCoolantConnectors")},
                {"LeakDetection", link(path + "/LeakDetection")}};
  });
  add_collection(path + "/Pumps", "Pump", "Pumps");
  // NOLINTNEXTLINE(modernize-loop-convert): each resource keeps its index, to look up later readings
  for (std::size_t at = 0; at < readings_.cdus[index].pumps.size(); ++at) {
    const int number = readings_.cdus[index].pumps[at].index;
    add(path_in(path + "/Pumps", number), "Pump.v1_2_0", fmt::format("Pump {}", number), [this, index, at] {
      const PumpReading& pump = readings_.cdus[index].pumps[at];
      return Json{{"PumpType", "Liquid"},
                  {"Status", status(pump.is_up)},
                  {"PumpSpeedPercent", reading(100 * pump.speed)}};
    });
  }
  add_connector(path, index, false);
  add_connector(path, index, true);
  add_leak_detection(path, index);
}

void Redfish::add_connector(const std::string& cdu_path, int index, bool is_rack_side) {
  const std::string path =
      cdu_path + (is_rack_side ? "/SecondaryCoolantConnectors" : "/PrimaryCoolantConnectors");
  add_collection(path, "CoolantConnector", "Coolant connectors");
  add(path + "/0", "CoolantConnector.v1_3_0", is_rack_side ? "Rack side" : "Facility side",
      [this, index, is_rack_side] {
        const CduReading& cdu = readings_.cdus[index];
        const CoolantReading& side = is_rack_side ? cdu.rack_side : cdu.facility_side;
        Json json = {{"CoolantConnectorType", "Pair"},
                     {"Status", status(side.flow > Flow())},
                     {"RatedFlowLitersPerMinute", rounded(design_.liquid->cdu.rated_flow / kLitrePerMinute)},
                     {"FlowLitersPerMinute", reading(side.flow / kLitrePerMinute)},
                     {"SupplyTemperatureCelsius", reading(side.supply.celsius)},
                     {"ReturnTemperatureCelsius", reading(side.coolant_return.celsius)},
                     {"DeltaTemperatureCelsius", reading((side.coolant_return - side.supply).value())},
                     {"HeatRemovedkW", reading(side.heat / kKilowatt)}};
        if (!is_rack_side) return json;
        json["SupplyPressurekPa"] = reading((kReturnPressure + cdu.pressure_drop) / kKilopascal);
        json["ReturnPressurekPa"] = reading(kReturnPressure / kKilopascal);
        json["DeltaPressurekPa"] = reading(cdu.pressure_drop / kKilopascal);
        json["SupplyTemperatureControlCelsius"] = {{"SetPoint", design_.liquid->usual_supply.celsius}};
        return json;
      });
}

void Redfish::add_leak_detection(const std::string& cdu_path, int index) {
  const std::string detectors = cdu_path + "/LeakDetection/LeakDetectors";
  const int trays = design_.liquid->cdu.racks * system_.trays_per_rack;
  const int first = index * trays;
  const int end = std::min(first + trays, static_cast<int>(readings_.tray_leaks.size()));
  const auto state_of = [this](int tray) { return readings_.tray_leaks[tray] ? "Critical" : "OK"; };
  add(cdu_path + "/LeakDetection", "LeakDetection.v1_2_0", "Leak detection", [=, this] {
    Json listed = Json::array();
    bool leaks = false;
    for (int tray = first; tray < end; ++tray) {
      listed.push_back({{"DeviceName", fmt::format("Tray {}", tray)},
                        {"DetectorState", state_of(tray)},
                        {"DataSourceUri", path_in(detectors, tray)}});
      leaks = leaks || readings_.tray_leaks[tray];
    }
    const Json health = {{"State", "Enabled"}, {"Health", leaks ? "Critical" : "OK"}};
    const Json group = {{"GroupName", "Compute trays"}, {"Status", health}, {"Detectors", listed}};
    return Json{
        {"Status", health}, {"LeakDetectorGroups", Json::array({group})}, {"LeakDetectors", link(detectors)}};
  });
  add_collection(detectors, "LeakDetector", "Leak detectors");
  for (int tray = first; tray < end; ++tray) {
    add(path_in(detectors, tray), "LeakDetector.v1_6_0", fmt::format("Tray {}", tray), [=] {
      return Json{{"LeakDetectorType", "Moisture"},
                  {"DetectorState", state_of(tray)},
                  {"Status", {{"State", "Enabled"}, {"Health", state_of(tray)}}},
                  {"CriticalReactionType", "ForceOff"},
                  {"ReactionDelaySeconds", 0}};
    });
  }
}

void Redfish::add_shelf(int index) {
  const std::string path = path_in(kShelves, index);
  add(path, "PowerDistribution.v1_6_0", fmt::format("Power shelf {}", index), [this, path, index] {
    const ShelfReading& shelf = readings_.shelves[index];
    return Json{{"EquipmentType", "PowerShelf"},
                {"Status", status(shelf.is_up)},
                {"Metrics", link(path + "/Metrics")},
                {"Links", {{"Chassis", Json::array({link(rack_path(shelf.rack))})}}}};
  });
  add(path + "/Metrics", "PowerDistributionMetrics.v1_3_2", "Power shelf metrics", [this, index] {
    const ShelfReading& shelf = readings_.shelves[index];
    return Json{{"PowerWatts", reading(shelf.input.value())},
                {"EnergykWh", reading(shelf.energy.value() / kJoulesPerKilowattHour)},
                {"PowerLoadPercent", reading(100 * (shelf.output / design_.power.shelf_rating))}};
  });
}

void Redfish::add_rack(int index) {
  const std::string path = rack_path(index);
  add(path, "Chassis.v1_25_2", fmt::format("Rack {}", index), [this, path, index] {
    const bool is_up = readings_.racks[index].is_up;
    Json json = {{"ChassisType", "Rack"},
                 {"Model", system_.name},
                 {"PowerState", is_up ? "On" : "Off"},
                 {"Status", status(is_up)},
                 {"EnvironmentMetrics", link(path + "/EnvironmentMetrics")}};
    json["Status"]["HealthRollup"] = health_within(readings_, index);
    if (design_.power.shelves > 0) json["PowerSubsystem"] = link(path + "/PowerSubsystem");
    return json;
  });
  add(path + "/EnvironmentMetrics", "EnvironmentMetrics.v1_3_2", "Rack metrics",
      [this, index] { return Json{{"PowerWatts", reading(readings_.racks[index].power.wall().value())}}; });
  const int shelves = design_.power.shelves;
  if (shelves == 0) return;
  add(path + "/PowerSubsystem", "PowerSubsystem.v1_1_3", "Power subsystem", [this, shelves, index] {
    Json group = Json::array();
    int working = 0;
    for (int shelf = index * shelves; shelf < (index + 1) * shelves; ++shelf) {
      group.push_back(link(path_in(kShelves, shelf)));
      working += readings_.shelves[shelf].is_up ? 1 : 0;
    }
    return Json{{"Status", status(working > 0, working == shelves)},
                {"CapacityWatts", (design_.power.shelf_rating * working).value()},
                {"PowerSupplyRedundancy", Json::array({redundancy(group, working, (shelves + 1) / 2)})}};
  });
}

bool Redfish::is_public(const HttpRequest& request) {
  return request.method == "POST" ? request.path == kSessions
                                  : request.path == "/redfish" || request.path == kRoot ||
                                        request.path == kMetadata || request.path == kServiceDocument;
}

HttpResponse Redfish::read(const std::string& path) const {
  const Resource& resource = resources_.at(path);
  Json json = {{"@odata.id", path}, {"@odata.type", resource.type}};
  if (!resource.type.ends_with("Collection")) json["Id"] = path.substr(path.rfind('/') + 1);
  json["Name"] = resource.name;
  json.update(resource.properties());
  return response_of(200, json);
}

// Refers to DMTF's schema of each type that is served, such as #Pump.v1_2_0.Pump.
HttpResponse Redfish::metadata() const {
  std::map<std::string, std::set<std::string>> schemas = {{"Resource", {"Resource", "Resource.v1_0_0"}},
                                                          {"ServiceRoot", {"ServiceRoot.v1_0_0"}}};
  for (const auto& [path, resource] : resources_) {
    const std::string versioned = resource.type.substr(1, resource.type.rfind('.') - 1);
    const std::string name = versioned.substr(0, versioned.find('.'));
    schemas[name].insert({name, versioned});
  }
  std::string references;
  for (const auto& [name, namespaces] : schemas) {
    references +=
        fmt::format("  <edmx:Reference Uri=\"http://redfish.dmtf.org/schemas/v1/{}_v1.xml\">\n", name);
    for (const std::string& each : namespaces)
      references += fmt::format("    <edmx:Include Namespace=\"{}\"/>\n", each);
    references += "  </edmx:Reference>\n";
  }
  constexpr std::string_view kDocument = R"(<?xml version="1.0" encoding="UTF-8"?>
<edmx:Edmx xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx" Version="4.0">
{}  <edmx:Reference Uri="http://redfish.dmtf.org/schemas/v1/RedfishExtensions_v1.xml">
    <edmx:Include Namespace="RedfishExtensions.v1_0_0" Alias="Redfish"/>
  </edmx:Reference>
  <edmx:DataServices>
    <Schema xmlns="http://docs.oasis-open.org/odata/ns/edm" Namespace="Service">
      <EntityContainer Name="Service" Extends="ServiceRoot.v1_0_0.ServiceContainer"/>
    </Schema>
  </edmx:DataServices>
</edmx:Edmx>
)";
  return {200, fmt::format(kDocument, references), "application/xml", {{"OData-Version", "4.0"}}};
}

// The root, and what it links to.
HttpResponse Redfish::service_document() const {
  Json entries = Json::array();
  const auto list = [&](const std::string& name, const std::string& url) {
    entries.push_back({{"name", name}, {"kind", "Singleton"}, {"url", url}});
  };
  list("Service", kRoot + '/');
  const Json root = resources_.at(kRoot).properties();
  for (const auto& [name, value] : root.items()) {
    if (value.contains("@odata.id")) list(name, value["@odata.id"]);
  }
  list("Sessions", kSessions);
  return response_of(200, {{"@odata.context", kMetadata}, {"value", entries}});
}

// A session holds nothing: its token is the API key, which its client has just shown.
HttpResponse Redfish::log_in(const HttpRequest& request) const {
  if (!guard_.accepts(read_password(request.body)))
    return failure(401, "ResourceAtUriUnauthorized", "the password is wrong; give the server's API key");
  HttpResponse response = read(kSession);
  response.status = 201;
  response.headers.emplace_back("Location", kSession);
  response.headers.emplace_back("X-Auth-Token", guard_.api_key.empty() ? "none" : guard_.api_key);
  return response;
}

HttpResponse Redfish::answer(const HttpRequest& request) const {
  if (request.path == "/redfish" && request.method == "GET") return response_of(200, {{"v1", kRoot + '/'}});
  const bool is_document = request.path == kMetadata || request.path == kServiceDocument;
  if (is_document && request.method == "GET")
    return request.path == kMetadata ? metadata() : service_document();
  if (!is_document && !resources_.contains(request.path))
    return failure(404, "InvalidURI",
                   fmt::format("{} does not exist; start from {}", quote(request.path), kRoot));
  if (request.method == "GET") return read(request.path);
  if (request.method == "POST" && request.path == kSessions) return log_in(request);
  if (request.method == "DELETE" && request.path == kSession) return read(kSession);
  HttpResponse refusal =
      failure(405, "OperationNotAllowed", "this service is read only; faults go to /racktwin/v1/faults");
  refusal.headers.emplace_back("Allow", "GET, HEAD");
  return refusal;
}

}  // namespace racktwin::server
