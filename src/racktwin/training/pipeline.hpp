#pragma once

#include <span>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/sharding/slices.hpp"
#include "racktwin/training/forward_pass.hpp"

namespace racktwin::training {

// The units of chunk `index`, of `units` that include the embedding and the head. Chunk c is on stage c % pp.
// Layers that divide evenly do so. Otherwise the embedding and the head each count as a layer.
Range chunk_units(int units, int chunks, int index);

// How often each segment runs in chunks `first`, `first + stride` and so on.
std::vector<int> repeats_in(const ForwardPass& forward, int chunks, int first, int stride);

// Stages with the same segments.
struct StageKind {
  int first = 0;  // the earliest, which has the most micro-batches in flight
  int stages = 0;
  std::vector<int> repeats;  // of each segment
};

std::vector<StageKind> cut_stages(const ForwardPass& forward, int pp, int vp);

// The idle time of the slowest stage under 1F1B, given one micro-batch's time on it and on all stages.
// For equal stages of time t it is (pp - 1) t / vp (Narayanan et al., 2021).
inline Seconds bubble(Seconds slowest_stage, Seconds all_stages, int vp) {
  return (all_stages - slowest_stage) / vp;
}

// The forward passes of chunks that a stage runs before its first backward pass, as Megatron schedules them.
int warm_up_chunks(int stage, int pp, int vp, int micro_batches);

struct ChunkTime {
  Seconds forward;
  Seconds backward;
};

struct ScheduledPass {
  int chunk = 0;
  int micro_batch = 0;
  bool is_backward = false;
  Seconds start;
  Seconds end;
};

// Plays 1F1B out, interleaved where there are more chunks than stages.
std::vector<ScheduledPass> play_schedule(std::span<const ChunkTime> chunks, int pp, int micro_batches);

}  // namespace racktwin::training
