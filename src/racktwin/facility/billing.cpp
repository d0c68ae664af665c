#include "racktwin/facility/billing.hpp"

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

// In the order of BillingUnit.
std::vector<std::string> unit_names() {
  return {"gpu", "node", "rack"};
}

}  // namespace

BillingUnit parse_billing_unit(std::string_view name) {
  return static_cast<BillingUnit>(find_name("billing unit", name, unit_names()));
}

std::string to_string(BillingUnit unit) {
  return unit_names()[static_cast<std::size_t>(unit)];
}

int billed_gpus(const System& system, BillingUnit unit, int gpus) {
  if (unit == BillingUnit::gpu) return gpus;
  return round_up(gpus, unit == BillingUnit::node ? system.tray.gpus : system.gpus_per_rack());
}

}  // namespace racktwin
