#include "racktwin/facility/ownership.hpp"

#include <cmath>

namespace racktwin {
namespace {

constexpr Seconds kYear = 8760 * kHour;

PerSecond level_payment(double rate, double years) {
  return (rate > 0 ? -rate / std::expm1(-years * std::log1p(rate)) : 1 / years) / kYear;
}

}  // namespace

Ownership own_against_rent(const OwnershipTerms& terms, const GpuDraws& draws, DollarsPerSecond rent) {
  const double rated_kw = draws.rated / kKilowatt;
  const auto bill = [&](Watts power) {
    return power / kKilowatt * terms.pue * terms.usd_per_kwh * kDollarPerHour;
  };
  const DollarsPerSecond depreciation = terms.price_per_gpu / (terms.years * kYear);
  Ownership result{
      .items = {{"depreciation", depreciation},
                {"cost_of_capital", terms.price_per_gpu * (level_payment(terms.cost_of_capital, terms.years) -
                                                           level_payment(0, terms.years))},
                {"maintenance", terms.price_per_gpu * terms.maintenance / kYear},
                {"retrofit", Dollars(terms.retrofit_usd_per_mw * rated_kw / 1e3) *
                                 level_payment(terms.cost_of_capital, terms.retrofit_years)},
                {"space", Dollars(terms.space_usd_per_kw_month * rated_kw * 12) / kYear}}};
  DollarsPerSecond standing = bill(draws.idle);
  for (CostItem& item : result.items) {
    standing += item.per_gpu;
    item.per_gpu *= 1 / terms.utilization;
  }
  const Watts above_idle = draws.in_use - draws.idle;
  const Watts drawn = draws.idle / terms.utilization + above_idle;
  result.items.push_back({"energy", bill(drawn)});
  result.power = drawn * terms.pue;
  result.own = standing / terms.utilization + bill(above_idle);
  if (rent > bill(above_idle)) result.break_even = standing / (rent - bill(above_idle));
  return result;
}

}  // namespace racktwin
