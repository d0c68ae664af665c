#include "racktwin/commands/plan_choices.hpp"

#include <algorithm>

#include "racktwin/model/tensors.hpp"
#include "racktwin/planner/cliff.hpp"
#include "racktwin/serving/evidence.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

// No published run says how many of any further drafts are accepted.
constexpr int kMostSearchedDrafts = 3;

// Replaces each setup by one for each value.
template <typename Value, typename Field>
void vary(std::vector<ServingSetup>& setups, const std::vector<Value>& values, Field field_of) {
  std::vector<ServingSetup> varied;
  for (const ServingSetup& setup : setups) {
    for (const Value& value : values) field_of(varied.emplace_back(setup)) = value;
  }
  setups = std::move(varied);
}

// Those that have been run on its kind of GPU.
std::vector<std::string> engines_of(const System& system) {
  std::vector<std::string> names = engine_names();
  std::erase_if(names, [&](const std::string& name) {
    return !evidence_record(system.gpu.software).pools.contains(name);
  });
  return names;
}

}  // namespace

bool can_draft(const ServingSetup& setup, Loader& loader) {
  return !loader.model(setup.model.model).draft_blocks.empty() || !setup.options.spec_draft_model.empty();
}

void declare_choices(Schema& schema, Searched& searched, LeftOpen& open) {
  schema.allow_word("--engine", "best", searched.engine);
  schema.allow_word("--spec-tokens", "best", searched.spec_tokens);
  schema.allow_word("--router", "best", searched.router);
  schema.allow_word("--cache-tiers", "best", searched.cache_tiers);
  schema.then([&] {
    if (searched.spec_tokens && schema.was_given("--spec-accept-length"))
      throw InputError(
          "--spec-accept-length holds for one number of drafts; give that number in place of --spec-tokens "
          "best");
    const auto is_open = [&](const char* name) { return !schema.was_given(name); };
    open = {{is_open("--engine"), is_open("--spec-tokens"), is_open("--router"), is_open("--cache-tiers")},
            is_open("--precision")};
  });
}

std::vector<ServingSetup> setups_to_search(const ServingSetup& setup, const Searched& searched,
                                           const Routings& routings, Loader& loader) {
  std::vector setups = {setup};
  if (same_name(setup.model.precision, "fastest")) {
    vary(setups, fast_precisions(loader.model(setup.model.model), loader.system(setup.system).gpu),
         [](ServingSetup& each) -> auto& { return each.model.precision; });
  }
  if (searched.spec_tokens && can_draft(setup, loader)) {
    std::vector<int> drafts;
    for (int count = kMostSearchedDrafts; count >= 0; --count) drafts.push_back(count);
    vary(setups, drafts, [](ServingSetup& each) -> auto& { return each.options.spec_tokens; });
  }
  if (searched.engine)
    vary(setups, engines_of(loader.system(setup.system)),
         [](ServingSetup& each) -> auto& { return each.engine; });

  for (ServingSetup& each : setups) {
    each.options.tiers = routings.tiers.front();
    each.options.router = routings.routers.front();
  }
  return setups;
}

Routings routings_for(const ServingSetup& setup, const Searched& searched, const LeftOpen& open,
                      const Workload& load, Loader& loader) {
  // One prefix that all requests share stays in HBM. Histories outgrow it.
  const bool has_histories =
      load.recording ? std::ranges::any_of(load.recording->held(),
                                           [](const Arrival& each) { return !each.blocks.empty(); })
                     : load.has_turns();
  Routings routings{{setup.options.tiers}, {setup.options.router}};
  if (has_histories && (searched.cache_tiers || open.cache_tiers)) {
    routings.tiers = tier_ladder(loader.system(setup.system));
    // The others need a cache service beside the engine, which an export does not start.
    if (!searched.cache_tiers) routings.tiers.resize(2);
    std::ranges::reverse(routings.tiers);
  }
  if (searched.router) routings.routers.insert(routings.routers.begin(), "round-robin");

  if ((has_histories || load.prefix_tokens > 0) && (searched.router || open.router))
    routings.routers.insert(routings.routers.begin(), "cache-aware");
  // Where nothing is shared, the plain router is the likeliest to win.
  if (routings.routers.front() == "round-robin") std::ranges::reverse(routings.routers);
  return routings;
}

std::vector<OtherChoice> alternatives_to(const ServingSetup& chosen, const LeftOpen& open, Loader& loader) {
  std::vector<OtherChoice> all;
  const auto add = [&](const char* option, const std::string& value) -> ServingSetup& {
    return all.emplace_back(OtherChoice{option, value, chosen}).setup;
  };
  const System& system = loader.system(chosen.system);
  for (const std::string& engine : open.engine ? engines_of(system) : std::vector<std::string>()) {
    if (engine != engine_on(system, chosen.engine)) add("--engine", engine).engine = engine;
  }
  if (open.spec_tokens && can_draft(chosen, loader)) {
    const int drafts = kMostSearchedDrafts;
    add("--spec-tokens", written(drafts)).options.spec_tokens = drafts;
  }
  const Model& checkpoint = loader.model(chosen.model.model);
  const Format fastest = fastest_format(checkpoint, system.gpu);
  if (open.precision && traits(fastest).element_bits < traits(main_format(checkpoint)).element_bits)
    add("--precision", written(fastest)).model.precision = written(fastest);
  return all;
}

}  // namespace racktwin
