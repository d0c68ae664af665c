#pragma once

#include "racktwin/questions/serving_setup.hpp"

namespace racktwin {

// The settings that `plan` chooses.
struct Searched {
  bool engine = false;
  bool spec_tokens = false;
  bool router = false;
  bool cache_tiers = false;
};

// The settings that were left at their defaults.
struct LeftOpen : Searched {
  bool precision = false;
};

// After the engine's options, which it lets take `best`.
void declare_choices(Schema& schema, Searched& searched, LeftOpen& open);

// Whether the checkpoint has a draft layer, or a separate draft model is named.
bool can_draft(const ServingSetup& setup, Loader& loader);

// What is searched of the tiers and the routers, each with the one that finds the most first and the plainest
// last. Those that were left open are searched where the load shares prefixes.
struct Routings {
  std::vector<CacheTiers> tiers;
  std::vector<std::string> routers;
};
Routings routings_for(const ServingSetup& setup, const Searched& searched, const LeftOpen& open,
                      const Workload& load, Loader& loader);

// Every combination of the other searched settings, the likeliest winner first, each with the first routing.
std::vector<ServingSetup> setups_to_search(const ServingSetup& setup, const Searched& searched,
                                           const Routings& routings, Loader& loader);

struct OtherChoice {
  std::string option, value;
  ServingSetup setup;
};

// Each differs from `chosen` in one setting that was left open.
std::vector<OtherChoice> alternatives_to(const ServingSetup& chosen, const LeftOpen& open, Loader& loader);

}  // namespace racktwin
