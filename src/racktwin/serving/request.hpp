#pragma once

#include <array>
#include <cstdint>

#include <cmath>
#include "racktwin/core/event_queue.hpp"
#include "racktwin/serving/adapters.hpp"
#include "racktwin/serving/cache/prefix_cache.hpp"
#include "racktwin/serving/cache/tiers.hpp"
#include "racktwin/workload/arrival.hpp"

namespace racktwin {

// A request as a client hands it over.
struct Submission {
  Arrival arrival;
  Instant sent;  // when the client's clock started
  int session = 0;
  int head_start = 0;  // tokens that it had been given when the run began
};

using RequestId = int;
inline constexpr int kAnywhere = -1;

// Where a request is, and its cache there: private bytes, and leading blocks that it shares in the prefix
// cache.
struct Holding {
  int worker = kAnywhere;
  int lane = kAnywhere;
  std::int64_t held = 0;
  PrefixCache::Pinned pinned;
};

struct Request : Submission, Holding {
  std::int64_t number = 0;  // in order of submission
  Instant first_token;
  int generated = 0;
  int preemptions = 0;
  int retries = 0;
  double accept_length = 1;  // tokens that it gains in a decode step
  int adapter = kNoAdapter;
  int adapter_loads = 0;
  bool is_encoded = false;
  int expected_hit = 0;  // tokens that are left out of its lane's backlog until it is admitted
  int hit_blocks = 0;
  std::array<int, kTiers> hit_tokens{};

  int computed = 0;  // tokens whose cache is here, or on its way
  int chunk = 0;     // tokens that the current step prefills
  bool arrives_prefilled = false;

  // While it decodes: the worker's step counts when it joined and when it will finish, and its place in the
  // lane's list.
  std::int64_t joined_step = 0;
  std::int64_t finish_step = 0;
  int place = 0;
  // Changes whenever it stops decoding, which voids the finish that was foreseen.
  std::uint32_t ticket = 0;

  bool needs_encoding() const { return arrival.visual.patches > 0 && !is_encoded && head_start == 0; }
  // That it takes to write so many tokens.
  std::int64_t decode_steps(int tokens) const {
    return static_cast<std::int64_t>(std::ceil(tokens / accept_length));
  }
  // Tokens that need a cache entry before the next can be sampled.
  int context() const { return arrival.input + generated; }
};

}  // namespace racktwin
