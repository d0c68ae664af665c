#include "racktwin/planner/rates.hpp"

#include <cmath>

namespace racktwin {

PerSecond rate_on_rung(int rung, int replicas) {
  const double exact = std::pow(kRung, rung);
  const double decimals = 2 - std::floor(std::log10(exact));
  const double digits = std::round(exact * std::pow(10, decimals)) * replicas;
  // Dividing by a whole power of ten gives the double that the digits would be read as.
  return PerSecond(decimals > 0 ? digits / std::pow(10, decimals) : digits * std::pow(10, -decimals));
}

int rung_of(PerSecond rate, int replicas) {
  int rung = static_cast<int>(std::floor(std::log(rate.value() / replicas) / std::log(kRung))) - 1;
  while (rate_on_rung(rung, replicas) < rate) ++rung;
  return rung;
}

Workload at_rate(Workload load, PerSecond rate) {
  load.rate = rate;
  return load;
}

}  // namespace racktwin
