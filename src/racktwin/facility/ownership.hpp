#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/facility/rack_power.hpp"

// Owning against renting, for one GPU. Capital becomes a level yearly payment, r / (1 - (1 + r)^-years).
// An owner pays for every hour and a renter only for those in use, so at utilisation u an hour in use costs
//   (fixed + idle energy) / u + the energy above idle.
namespace racktwin {

struct OwnershipTerms {
  Dollars price_per_gpu;
  double years = 5;
  double cost_of_capital = 0.1;
  double maintenance = 0.03;  // of the price, each year
  double retrofit_usd_per_mw = 2e6;
  double retrofit_years = 15;
  double space_usd_per_kw_month = 60;
  double usd_per_kwh = 0.09;
  double pue = 1.2;
  double utilization = 0.8;
};

// Of one GPU with its share of the rack, at the wall.
struct GpuDraws {
  Watts idle, in_use, rated;
};

struct CostItem {
  std::string name;
  DollarsPerSecond per_gpu;  // over the time in use
};

struct Ownership {
  std::vector<CostItem> items;
  DollarsPerSecond own;
  // Above 1 where owning never pays; empty where the energy alone costs more than renting.
  std::optional<double> break_even;
  // At the utility's meter, over the time in use: the idle hours' energy is counted in.
  Watts power;
};

Ownership own_against_rent(const OwnershipTerms& terms, const GpuDraws& draws, DollarsPerSecond rent);

}  // namespace racktwin
