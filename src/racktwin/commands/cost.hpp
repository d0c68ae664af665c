#pragma once

#include "racktwin/facility/ownership.hpp"
#include "racktwin/options/schema.hpp"
#include "racktwin/questions/machine.hpp"

namespace racktwin {

// What is empty takes a default, which the result lists.
struct CostRequest {
  std::string system;
  Budget budget;
  std::vector<GivenPrice> rents;
  std::optional<double> rack_price, years, cost_of_capital, maintenance, retrofit_per_mw, space_per_kw_month;
  std::optional<double> usd_per_kwh, pue, grams_per_kwh, utilization, load;
  std::optional<Watts> power_cap;
  std::string site;      // a site file, for its PUE
  std::string estimate;  // the JSON of an estimate or a replay, for its tokens and power
  std::optional<double> output_per_gpu;
};
void declare(Schema& schema, CostRequest& request);

struct TokenCosts {
  PerSecond output_per_gpu;
  // For a million output tokens.
  Dollars own, rent;
  Joules energy;
  double carbon_grams = 0;
};

struct CostResult {
  std::string system;
  int gpus = 0;
  OwnershipTerms terms;
  Dollars capital;  // the racks and the retrofit
  Price rent;
  Ownership ownership;
  std::optional<TokenCosts> tokens;
  std::vector<std::string> assumptions;

  bool can_owning_win() const { return ownership.break_even.value_or(2) <= 1; }
  Dollars yearly(DollarsPerSecond per_gpu) const {
    return per_gpu * (8760 * kHour) * terms.utilization * gpus;
  }
};

inline constexpr const char* kCostNotice = "These are planning estimates, not a quotation.";

CostResult compare_costs(const CostRequest& request);

}  // namespace racktwin
