#include "racktwin/training/pipeline.hpp"

#include <stdexcept>

#include "racktwin/core/interrupt.hpp"

namespace racktwin::training {
namespace {

// One stage's passes in order. Micro-batches go through its chunks in groups of pp.
std::vector<ScheduledPass> order_on(int stage, int pp, int vp, int micro_batches) {
  std::vector<ScheduledPass> forward;
  std::vector<ScheduledPass> backward;
  for (int first = 0; first < micro_batches; first += pp) {
    for (int turn = 0; turn < vp; ++turn) {
      for (int batch = first; batch < std::min(first + pp, micro_batches); ++batch) {
        forward.push_back({turn * pp + stage, batch, false});
        backward.push_back({(vp - 1 - turn) * pp + stage, batch, true});
      }
    }
  }
  const std::size_t ahead = warm_up_chunks(stage, pp, vp, micro_batches);
  std::vector<ScheduledPass> order;
  for (std::size_t at = 0; at < forward.size() + ahead; ++at) {
    if (at < forward.size()) order.push_back(forward[at]);
    if (at >= ahead) order.push_back(backward[at - ahead]);
  }
  return order;
}

}  // namespace

Range chunk_units(int units, int chunks, int index) {
  const int layers = units - 2;
  if (layers % chunks != 0) return share_of(units, chunks, index);
  const int each = layers / chunks;
  return {index == 0 ? 0 : 1 + index * each, index == chunks - 1 ? units : 1 + (index + 1) * each};
}

std::vector<int> repeats_in(const ForwardPass& forward, int chunks, int first, int stride) {
  std::vector<int> repeats(forward.segments());
  for (int chunk = first; chunk < chunks; chunk += stride) {
    const Range units = chunk_units(static_cast<int>(forward.units().size()), chunks, chunk);
    for (int unit = units.begin; unit < units.end; ++unit) {
      for (const int segment : forward.units()[unit]) ++repeats[segment];
    }
  }
  return repeats;
}

std::vector<StageKind> cut_stages(const ForwardPass& forward, int pp, int vp) {
  std::vector<StageKind> kinds;
  for (int stage = 0; stage < pp; ++stage) {
    std::vector<int> repeats = repeats_in(forward, pp * vp, stage, pp);
    if (const auto twin = std::ranges::find(kinds, repeats, &StageKind::repeats); twin != kinds.end()) {
      ++twin->stages;
    } else {
      kinds.push_back({stage, 1, std::move(repeats)});
    }
  }
  return kinds;
}

int warm_up_chunks(int stage, int pp, int vp, int micro_batches) {
  const int later = pp - stage - 1;
  return std::min(vp == 1 ? later : 2 * later + (vp - 1) * pp, micro_batches * vp);
}

std::vector<ScheduledPass> play_schedule(std::span<const ChunkTime> chunks, int pp, int micro_batches) {
  const int count = static_cast<int>(chunks.size());
  std::vector<std::vector<ScheduledPass>> orders(pp);
  for (int stage = 0; stage < pp; ++stage) orders[stage] = order_on(stage, pp, count / pp, micro_batches);

  // A micro-batch's passes form one chain: forward through the chunks, and back.
  std::vector<int> passes_done(micro_batches);
  std::vector<Seconds> ready(micro_batches);
  std::vector<std::size_t> next(pp);
  std::vector<Seconds> free_at(pp);
  std::vector<ScheduledPass> played;
  while (played.size() < orders.front().size() * pp) {
    check_interrupt();
    const std::size_t before = played.size();
    for (int stage = 0; stage < pp; ++stage) {
      for (; next[stage] < orders[stage].size(); ++next[stage]) {
        ScheduledPass pass = orders[stage][next[stage]];
        const int place = pass.is_backward ? 2 * count - 1 - pass.chunk : pass.chunk;
        if (passes_done[pass.micro_batch] != place) break;
        pass.start = std::max(free_at[stage], ready[pass.micro_batch]);
        pass.end = pass.start + (pass.is_backward ? chunks[pass.chunk].backward : chunks[pass.chunk].forward);
        free_at[stage] = ready[pass.micro_batch] = pass.end;
        ++passes_done[pass.micro_batch];
        played.push_back(pass);
      }
    }
    if (played.size() == before) throw std::logic_error("the pipeline's schedule waits for itself");
  }
  return played;
}

}  // namespace racktwin::training
