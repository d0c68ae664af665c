#include "racktwin/planner/shapes.hpp"

#include <algorithm>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/planner/limit.hpp"

namespace racktwin {
namespace {

// A deployment beyond this is made of replicas, and one of them is simulated.
constexpr int kLargestReplica = 576;
constexpr int kLargestRoughReplica = 288;
// The most racks that a replica has where a rack's loss is to be survived.
constexpr int kMostRacksApart = 4;
// Replicas of a rack's worth cost little to simulate, and lose little.
constexpr int kUsualReplica = 72;

}  // namespace

Deployment PoolKinds::with(int prefill_workers, int decode_workers, int replicas) const {
  Deployment deployment{{decode->settings}, replicas};
  deployment.decoding().pool.workers = decode_workers;
  if (prefill != nullptr)
    deployment.pools.insert(deployment.pools.begin(), prefill->settings)->pool.workers = prefill_workers;
  if (encoders > 0) deployment.pools.push_back({.pool = {encoders}, .role = WorkerRole::encode});
  return deployment;
}

bool PoolKinds::has_kinds_of(const Deployment& deployment) const {
  const auto settings_of = [](const PoolSettings& each) {
    return std::pair(each.pool.layout, each.max_step_tokens);
  };
  return std::ranges::equal(with(1, 1, 1).pools,
                            std::span(deployment.pools).first(deployment.decoding_place() + 1), {},
                            settings_of, settings_of);
}

double PoolKinds::gpus_for_each(PerSecond WorkerKind::* requests) const {
  return decode->width() / (decode->*requests).value() +
         (prefill != nullptr ? prefill->width() / (prefill->*requests).value() : 0);
}

std::vector<PoolKinds> shapes_of(WorkerKinds& kinds, Among among) {
  std::vector<PoolKinds> shapes;
  const auto add = [&](PoolKinds shape) {
    if (among != Among::untried || !shape.is_tried()) shapes.push_back(shape);
  };
  for (WorkerKind& decode : kinds.decode) {
    if (decode.settings.role == WorkerRole::aggregated) {
      add({&decode});
      continue;
    }

    for (WorkerKind& prefill : kinds.prefill) {
      if (!decode.needs_equal_stages || prefill.settings.pool.layout.pp == decode.settings.pool.layout.pp)
        add({&decode, &prefill});
    }
  }
  return shapes;
}

std::vector<Division> divisions_of(int gpus, const System& system, const PlanQuestion& question,
                                   bool is_rough) {
  std::vector<Division> divisions;
  const auto add = [&](int replicas, int room) {
    if (replicas > 0 && (divisions.empty() || divisions.back().room < room))
      divisions.push_back({replicas, room});
  };
  if (question.survives == Part::rack) {
    for (int racks = 1; racks <= kMostRacksApart; racks *= 2) {
      const int size = racks * system.gpus_per_rack();
      const int replicas = std::max(2, divide_up(gpus, size));
      add(replicas - 1, gpus / replicas);
      if (gpus / size >= 2) add(gpus / size - 1, size);
    }
    return divisions;
  }
  const Workload& load = question.load;
  if (load.recording || load.requests) return {{1, gpus}};
  // A replica that has a domain to itself hands its caches over inside it.
  if (!load.has_arrivals()) {
    add(gpus / system.gpus_per_domain(), system.gpus_per_domain());
    if (gpus >= kUsualReplica) add(gpus / kUsualReplica, gpus / (gpus / kUsualReplica));
  }
  const int replicas = divide_up(gpus, is_rough ? kLargestRoughReplica : kLargestReplica);
  add(replicas, gpus / replicas);
  return divisions;
}

bool fits(const Deployment& core, const System& system, const PlanQuestion& question) {
  return question.usable.empty() ||
         with_spares(core, system, question.survives).can_be_seated(question.usable, system);
}

std::optional<Filling> fill(const PoolKinds& shape, Division division, PerSecond requests, int low, int high,
                            const System& system, const PlanQuestion& question) {
  const int decode_width = shape.decode->width();
  const auto most_that_fit = [&](int most, int fewest, const auto& with) {
    return most - furthest(most - fewest + 1,
                           [&](int less) { return !fits(with(most + 1 - less), system, question); });
  };
  low = std::max(low, shape.decode->fewest_for(requests));
  if (shape.prefill == nullptr) {
    if (low > high) return std::nullopt;
    const int decodes =
        most_that_fit(high, low, [&](int count) { return shape.with(0, count, division.replicas); });
    return decodes >= low ? std::optional(Filling{.decodes = decodes}) : std::nullopt;
  }
  const int fewest_prefills = shape.prefill->fewest_for(requests);
  const auto decodes_beside = [&](int prefills) {
    return (division.room - prefills * shape.prefill->width()) / decode_width;
  };
  for (high = std::min(high, decodes_beside(fewest_prefills)); low <= high;) {
    const int room_for = (division.room - std::midpoint(low, high) * decode_width) / shape.prefill->width();
    const int decodes = std::min(high, decodes_beside(room_for));
    const int prefills = most_that_fit(
        room_for, fewest_prefills, [&](int count) { return shape.with(count, decodes, division.replicas); });
    if (prefills >= fewest_prefills)
      return Filling{prefills, decodes, std::min(decodes - 1, decodes_beside(room_for + 1))};
    high = decodes - 1;
  }
  return std::nullopt;
}

}  // namespace racktwin
