#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/facility/billing.hpp"
#include "racktwin/hardware/health.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/options/schema.hpp"

namespace racktwin {

inline constexpr const char* kDefaultSystem = "gb200-nvl72";
inline constexpr int kDefaultBudget = 72;

struct Budget {
  std::optional<int> gpus;
  std::optional<int> racks;

  // In GPUs, if either is given.
  std::optional<int> on(const System& system) const;
};

// For each GPU of a system; of every system, where the name is empty.
struct GivenPrice {
  std::string system;
  DollarsPerSecond per_gpu;
};

// How a system is changed, how much of it there is, and what it costs.
struct MachineChoice {
  Budget budget;
  std::optional<int> per_domain;   // rewires the system into smaller NVLink domains
  std::optional<Watts> power_cap;  // for each GPU
  std::vector<GivenPrice> prices;
  BillingUnit billing = BillingUnit::node;
};

Schema::Option& declare_system(Schema& schema, std::string& system);
void declare_systems(Schema& schema, std::vector<std::string>& systems, const char* usual = kDefaultSystem);
void declare_budget(Schema& schema, Budget& budget);
void declare_prices(Schema& schema, std::vector<GivenPrice>& prices);
void declare_billing(Schema& schema, BillingUnit& billing);
Schema::Option& declare_power_cap(Schema& schema, std::optional<Watts>& cap);
void declare_link_failure(Schema& schema, LinkFailure& policy);
Schema::Option& declare_failure_rates(Schema& schema, std::string& rates);
void declare_machine(Schema& schema, MachineChoice& machine);

// Such as 8, $8, 250k or $3.9M. Unlike in a count, M is a million.
double parse_dollars(std::string_view text);

// The default system, where none is named.
std::vector<std::string> or_default(const std::vector<std::string>& systems);
// With a given price in place of its own. A price may name any built-in system, or one of `others`.
System priced_system(System system, const std::vector<GivenPrice>& prices,
                     const std::vector<std::string>& others = {});
// Priced and rewired. Throws InputError for a power cap that its GPUs do not take.
System resolve_system(System system, const MachineChoice& machine,
                      const std::vector<std::string>& others = {});
System system_named(const std::string& name);

// The answers on several systems, and the reason on each whose answer is no.
template <typename Answer>
struct BySystem {
  std::vector<Answer> answers;  // at least one
  std::vector<std::pair<std::string, std::string>> refusals;

  bool is_comparison() const { return answers.size() + refusals.size() > 1; }
  // Throws Infeasible if the answer is no on every system.
  template <typename Ask>
  void ask_each(const std::vector<std::string>& names, const MachineChoice& machine, Ask ask) {
    for (const std::string& name : names) {
      const System system = resolve_system(system_named(name), machine, names);
      try {
        answers.push_back(ask(system));
      } catch (const Infeasible& refusal) {
        refusals.emplace_back(system.name, refusal.what());
      }
    }
    if (answers.empty()) throw Infeasible("{}", refusals.front().second);
  }
};

}  // namespace racktwin
