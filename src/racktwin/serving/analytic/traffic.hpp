#pragma once

#include <optional>

#include "racktwin/serving/targets.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// A load, as its means.
struct Traffic {
  Lengths typical;
  Lengths longest;
  int cached = 0;       // of the typical prompt, if the prefix cache never lost a block
  int shared = 0;       // of those, the ones that all requests share
  double answered = 0;  // the share of `cached` that the last answer wrote
  double written = 0;   // of its answer, by the mean request that is decoding
  int tail_input = 0;   // the new tokens of a prompt at the TTFT target's statistic
  Visual visual;        // that a worker encodes for the typical request
  Seconds pause;        // between a client's requests
  std::optional<PerSecond> rate;
  std::optional<Seconds> span;  // of a trace's arrivals
  std::optional<int> clients;
  // Clients that start together stay together, since every answer takes as many steps.
  bool is_bunched = false;

  // Where sessions' prompts differ: the tokens before the new ones, in a prompt that costs as much as their
  // mean.
  std::optional<int> depth;
  std::shared_ptr<const Sessions> sessions;

  // As a worker sees it that serves `requests`, and has room for so many tokens of idle histories. By Che's
  // approximation, least recently used ones are all dropped at one age.
  Traffic in_cache(double tokens, PerSecond requests) const;
  // As a prefill worker sees it, which never holds an answer until it has come back in a prompt.
  Traffic without_answers() const;
};

// Any recording is held in memory, and its requests of over `max_context` tokens are left out.
Traffic traffic_of(const Workload& load, const Targets& targets, int max_context);

}  // namespace racktwin
