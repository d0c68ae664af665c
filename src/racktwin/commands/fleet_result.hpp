#pragma once

#include "racktwin/commands/fleet_seating.hpp"
#include "racktwin/commands/site.hpp"

namespace racktwin {

inline constexpr double kBurstTimes = 3;

// What is paid over the period, with a part of the fleet's idle cost.
struct FleetBill {
  DollarsPerSecond cost;
  double idle_share = 0;  // of that, for GPUs that it did not hold
  std::optional<Dollars> per_million_output, per_million_tokens;
};

struct FleetTenant : TenantEntry {
  FleetBill bill;
  std::optional<fleet::Burst> burst;
};

struct FleetService {
  std::string name, model;
  int priority = 0;
  std::optional<PlanReport> report;  // at its peak, on the GPUs that it has; empty if it has none
  std::string best;                  // `plan`'s own deployment
  int gpus_needed = 0;
  std::string refusal;  // why there is no plan
  Reserves lost;        // for want of room
  double capacity = 0;  // of its own GPUs, over its peak; 1 where nothing asked for more
  double asked = 0;     // the most that its tenants send together, likewise
  double headroom = 0;
  PerSecond peak_rate;  // of requests
  bool scales = false;
  bool keeps_caches = false;  // and for that reason does not scale
  bool is_every_request_simulated = false;
  Seconds start_time;
  fleet::ServiceDay day;
  fleet::Tally unscaled;  // had it kept all its GPUs
  std::vector<FleetTenant> tenants;
  FleetBill bill;

  bool falls_short() const { return !report || capacity < 1; }
  bool has_tenants() const { return !tenants.front().name.empty(); }
  DollarsPerSecond cost() const { return report ? report->cost() : DollarsPerSecond(); }
};

struct FleetFiller {
  std::string name;
  bool trains = false;
  fleet::DayFiller work;
  fleet::Hours day;
  FleetBill bill;
};

struct FleetLoss {
  int service = 0;
  // Of its peak: before any worker restarts, and after all have.
  double carried_at_once = 0, carried = 0;
  Seconds restart;
};

struct FleetFailure {
  std::vector<std::string> parts;
  bool is_example = false;  // of what the spares are for; the rest of the result is of a healthy fleet
  std::vector<int> gpus;
  std::vector<fleet::Move> moves;
  std::vector<FleetLoss> losses;
};

// The racks of one kind, through the period.
struct RacksAccount {
  int gpus = 0;              // that are seated
  std::vector<Watts> power;  // in each hour
  Watts mean_power;
  PerSecond output, input;
  double used = 0;  // of their GPU-hours, by services and fillers
  std::optional<SiteResult> hall;
  std::optional<CostResult> ownership;
  std::optional<Dollars> npv_against_hours_used;  // where a renter pays for no more
};

struct FleetGrowth {
  double yearly = 0;
  // From now. Empty for never.
  std::optional<double> next_rack_years, hall_full_years;
  std::vector<int> racks_by_year;
};

struct FleetResult {
  std::vector<FleetRacks> racks;
  std::vector<RacksAccount> accounts;  // likewise
  fleet::Floor floor;
  Part survives = Part::none;
  bool is_exhaustive = true;
  int hours = 0;
  std::vector<FleetService> services;
  std::vector<FleetFiller> fillers;
  int most_gpus_at_once = 0;
  std::optional<FleetFailure> failure;
  DollarsPerSecond cost, idle_cost;
  std::optional<double> hall_share;  // of what the hall takes, where that is known
  std::optional<FleetGrowth> growth;
  std::vector<std::string> assumptions;
  std::optional<ExportResult> exported;
  bool shows_details = false;

  Seconds period() const { return hours * kHour; }
  int sum(int FleetRacks::* count) const;
  int gpus() const;
  int gpus_paid() const;
  // Of all services, with the autoscaler or without.
  fleet::Tally total(bool is_scaled = true) const;
  Watts power_in(int hour) const;
  // Empty without a site, or while nothing fails and something is unknown.
  std::optional<bool> is_hall_ready() const;
  // Racks are numbered across the fleet, and trays within their rack.
  struct Place {
    std::size_t kind = 0;
    int rack = 0, tray = 0;
  };
  Place place_of(int gpu) const;
  std::vector<std::string> shortfalls() const;
  // Where tenants send more than their service is sized for.
  std::vector<std::string> excesses() const;
  Outcome outcome() const;
};

}  // namespace racktwin
