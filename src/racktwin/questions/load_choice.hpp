#pragma once

#include "racktwin/options/schema.hpp"
#include "racktwin/questions/media_choice.hpp"
#include "racktwin/serving/targets.hpp"
#include "racktwin/workload/trace/trace.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// A workload's lengths and turns under whatever is given beside it, or a trace.
struct LoadChoice {
  std::string workload;
  std::optional<LengthRange> input, output, turns, turn_tokens;
  std::optional<int> prefix_tokens, concurrency, requests;
  std::optional<Pause> turn_delay;

  std::optional<PerSecond> rate;
  std::uint64_t seed = 0;
  TraceOptions trace;  // if it has a path
  MediaChoice media;
};

// All but the trace, which none of the others but the rate and the seed can go with.
void declare_load(Schema& schema, LoadChoice& load);
// All but the path, which each of them `needs`, if that is an option.
void declare_trace(Schema& schema, TraceOptions& trace, const Schema::Names& needs = {});
void declare_targets(Schema& schema, Targets& targets);

enum class Replays { once, many_times };
// Images and clips become the tokens that this model makes of them.
Workload resolve_load(const LoadChoice& choice, const Model& model, Replays replays = Replays::once);

}  // namespace racktwin
