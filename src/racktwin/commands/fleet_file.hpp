#pragma once

#include <variant>

#include "racktwin/commands/cost.hpp"
#include "racktwin/commands/plan.hpp"
#include "racktwin/commands/train.hpp"
#include "racktwin/fleet/day.hpp"

namespace racktwin {

// Of the only system, where the name is empty.
struct GivenRacks {
  std::string system;
  int racks = 0;
};

// What is asked of the whole fleet, by flags or at the top of its file.
struct FleetChoice {
  std::vector<GivenRacks> racks;
  std::optional<Watts> rack_power;
  std::optional<Part> survives;
  std::vector<std::string> faults;
  std::optional<double> scale_margin, growth;
  std::optional<std::string> site;
};
void declare_fleet_choice(Schema& schema, FleetChoice& choice);

struct TenantEntry {
  std::string name;  // empty for the one that stands for a service without tenants
  std::string key;   // that its clients show to `up`; never in a result
  fleet::Demand demand;
};

struct ServiceEntry {
  std::string name;
  std::string origin;  // for messages
  PlanRequest request;
  int priority = 0;
  std::optional<bool> scales;        // empty where the file does not say
  std::vector<TenantEntry> tenants;  // at least one
};

struct FillerEntry {
  std::string name;
  std::string origin;
  std::variant<PlanRequest, TrainRequest> request;
};

struct FleetFile {
  FleetChoice choice;
  std::vector<ServiceEntry> services;
  std::vector<FillerEntry> fillers;
  CostRequest cost;
};

// What `flags` and `for_all` give replaces the top of the file. A path in it is relative to the file.
FleetFile read_fleet(const std::string& path, const FleetChoice& flags, const std::vector<Given>& for_all);

// The service's tenants and their loads. It completes the request: its rate, its strictest targets and its
// adapters.
std::vector<TenantEntry> read_tenants(const Settings& table, const Settings& top, PlanRequest& request,
                                      const std::function<std::string(const std::string&)>& located);

// A name that is not empty, and not yet among `taken`.
std::string read_new_name(const Settings& table, std::vector<std::string>& taken);

}  // namespace racktwin
