#pragma once

#include <deque>
#include <vector>

#include "racktwin/serving/cache/prefix_cache.hpp"
#include "racktwin/serving/request.hpp"
#include "racktwin/serving/worker/model.hpp"

namespace racktwin {

// One attention-DP rank of a worker, with the tensor, context and pipeline ranks that follow it.
struct Lane {
  int running = 0;  // admitted: being filled, prefilled or decoded
  std::vector<RequestId> prefilling;
  std::vector<RequestId> decoding;
  double decode_context = 0;
  double gain = 0;                   // tokens that a decode step adds to that
  std::int64_t growth = 0;           // and bytes of cache
  std::int64_t prefill_backlog = 0;  // prompt tokens queued for this lane, or admitted and not yet computed

  // The step being planned.
  int tokens_left = 0;
  Batch prefill;

  // The cache of one rank, in whole bytes so that what is taken is exactly what is given back.
  std::int64_t capacity = 0;
  std::int64_t held = 0;      // by requests, privately
  std::int64_t promised = 0;  // what decoding requests have yet to write
  PrefixCache prefix;
  // Those behind it that are not pooled with other lanes'.
  PrefixCache host, ssd;
  const PrefixCache* pool = nullptr;  // of CPU memory, in place of its own

  AdapterSlots adapters;
  Seconds adapter_loading;  // that the step being planned waits for

  // When the links that carry its cache are next free.
  Instant fabric_free;
  Instant host_link_free;
  Instant nic_free;
  Instant ssd_free;

  // Requests that a router sent to this lane, for the prefix that it holds.
  std::deque<RequestId> queue;

  // Idle prefix blocks count as free: they make way.
  std::int64_t free_bytes() const { return capacity - held - prefix.pinned_bytes(); }
};

}  // namespace racktwin
