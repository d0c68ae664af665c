#include "racktwin/questions/machine.hpp"

#include <algorithm>

#include "racktwin/core/text.hpp"
#include "racktwin/facility/gpu_power.hpp"

namespace racktwin {
namespace {

// Of one question to the server.
constexpr int kMostRemoteGpus = 1152;

GivenPrice parse_price(const std::string& text) {
  const std::size_t start = text.rfind('=') + 1;
  return {text.substr(0, std::max<std::size_t>(start, 1) - 1),
          number_within(0, 1e6, parse_dollars)(text.substr(start)) * kDollarPerHour};
}

}  // namespace

std::optional<int> Budget::on(const System& system) const {
  if (gpus && racks) throw InputError("--gpus and --racks both set the budget; give one");
  if (!racks) return gpus;
  const int most_racks = kMostGpus / system.gpus_per_rack();
  if (*racks > most_racks) throw InputError("--racks: {} is out of range; give 1 to {}", *racks, most_racks);
  return *racks * system.gpus_per_rack();
}

Schema::Option& declare_system(Schema& schema, std::string& system) {
  return schema.text("--system", "NAME", "A name from `racktwin list` or a TOML file", system)
      .names("systems");
}

void declare_systems(Schema& schema, std::vector<std::string>& systems, const char* usual) {
  schema
      .text("--system", "NAME",
            fmt::format("A name or a TOML file; repeat it to compare (default {})", usual), systems)
      .names("systems")
      .remote();
}

void declare_budget(Schema& schema, Budget& budget) {
  schema.count("--gpus", "The budget, in GPUs", budget.gpus, 1, kMostGpus).remote_up_to(kMostRemoteGpus);
  schema.count("--racks", "The budget, in racks", budget.racks, 1, kMostGpus)
      .remote_up_to(kMostRemoteGpus / kDefaultBudget);
}

void declare_prices(Schema& schema, std::vector<GivenPrice>& prices) {
  const auto write = [](const GivenPrice& price) {
    return fmt::format("{}{}{:.12g}", price.system, price.system.empty() ? "" : "=",
                       price.per_gpu / kDollarPerHour);
  };
  schema
      .add("--gpu-hour-price", "[SYSTEM=]USD", "Rental price; repeatable (default: the system's)", prices,
           parse_price, write)
      .remote();
}

void declare_billing(Schema& schema, BillingUnit& billing) {
  schema.add("--billing-unit", "UNIT", "gpu, node or rack", billing, parse_billing_unit);
}

Schema::Option& declare_power_cap(Schema& schema, std::optional<Watts>& cap) {
  return schema.add("--power-cap", "POWER", "For each GPU, such as 1000W", cap, parse_positive<Watts>)
      .remote();
}

void declare_link_failure(Schema& schema, LinkFailure& policy) {
  schema.add("--link-failure", "POLICY", "After a lost link or switch tray: degrade or stop", policy,
             parse_link_failure,
             [](LinkFailure value) { return std::string(value == LinkFailure::stop ? "stop" : "degrade"); });
}

Schema::Option& declare_failure_rates(Schema& schema, std::string& rates) {
  return schema.text("--failure-rates", "FILE", "Your own failure rates, repair times and retries, in TOML",
                     rates);
}

void declare_machine(Schema& schema, MachineChoice& machine) {
  declare_budget(schema, machine.budget);
  schema.count("--per-domain", "Rewire the system into NVLink domains of this many GPUs", machine.per_domain,
               1, kMostGpus);
  declare_power_cap(schema, machine.power_cap);
  declare_prices(schema, machine.prices);
  declare_billing(schema, machine.billing);
}

double parse_dollars(std::string_view text) {
  std::string_view digits = trim(text);
  if (digits.starts_with('$')) digits.remove_prefix(1);
  const std::string suffix = lower_case(digits.substr(digits.empty() ? 0 : digits.size() - 1));
  double scale = 1;
  if (suffix == "k" || suffix == "m") {
    scale = suffix == "k" ? 1e3 : 1e6;
    digits.remove_suffix(1);
  }
  return parse_number(digits) * scale;
}

std::vector<std::string> or_default(const std::vector<std::string>& systems) {
  return systems.empty() ? std::vector<std::string>{kDefaultSystem} : systems;
}

System system_named(const std::string& name) {
  return with_origin("--system", [&] { return load_system(name); });
}

System priced_system(System system, const std::vector<GivenPrice>& prices,
                     const std::vector<std::string>& others) {
  if (prices.empty()) return system;
  std::vector<std::string> known = system_names();
  add_once(known, system.name);
  for (const std::string& other : others) add_once(known, system_named(other).name);
  const auto is_its_own = [&](const GivenPrice& price) {
    return known[with_origin("--gpu-hour-price", [&] { return find_name("system", price.system, known); })] ==
           system.name;
  };
  bool has_its_own = false;
  for (const GivenPrice& price : prices) {
    if (price.system.empty() ? has_its_own : !is_its_own(price)) continue;
    has_its_own = !price.system.empty();
    system.price = {price.per_gpu, "given by --gpu-hour-price"};
  }
  return system;
}

System resolve_system(System system, const MachineChoice& machine, const std::vector<std::string>& others) {
  if (machine.per_domain)
    system = with_origin("--per-domain", [&] { return with_domain(system, *machine.per_domain); });
  if (machine.power_cap) with_origin("--power-cap", [&] { check_power_cap(system.gpu, *machine.power_cap); });
  return priced_system(std::move(system), machine.prices, others);
}

}  // namespace racktwin
