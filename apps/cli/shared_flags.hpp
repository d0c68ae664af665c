#pragma once

#include <map>

#include "cli/command.hpp"
#include "racktwin/api/budget.hpp"
#include "racktwin/api/subject.hpp"
#include "racktwin/api/table.hpp"
#include "racktwin/facility/billing.hpp"

// Flags that mean the same in several commands.
namespace racktwin::cli {

inline constexpr int kMostTokens = 100'000'000;

void declare_system(Flags& flags, std::string& system);
void declare_budget(Flags& flags, Budget& budget);
// --gpu-hour-price, by system name or under "" for every system, and --billing-unit.
void declare_prices(Flags& flags, std::map<std::string, DollarsPerSecond>& prices, BillingUnit& billing);
// MODEL, --precision, --kv-cache-dtype and --max-model-len.
void declare_model(Flags& flags, ModelChoice& choice, bool required = true);
// The same, with CHECKPOINT for MODEL.
void declare_checkpoint(Flags& flags, ModelChoice& choice, std::string precision_help);

// As CSV or JSON, with a warning if any row has no answer.
Exit print_table(const AnsweredTable& table, const Common& common);

}  // namespace racktwin::cli
