#pragma once

#include "racktwin/planner/kinds.hpp"

namespace racktwin {

// Kinds of worker that make a deployment: an aggregated one, or a decode and a prefill one.
struct PoolKinds {
  WorkerKind* decode = nullptr;
  WorkerKind* prefill = nullptr;
  int encoders = 0;  // of one GPU each

  Deployment with(int prefill_workers, int decode_workers, int replicas) const;
  bool has_kinds_of(const Deployment& deployment) const;
  bool is_tried() const { return decode->is_tried && (prefill == nullptr || prefill->is_tried); }
  // Null for encoders.
  const WorkerKind* kind_of(WorkerRole role) const {
    return role == WorkerRole::encode ? nullptr : (role == WorkerRole::prefill ? prefill : decode);
  }
  // That one request a second takes, by the given estimate of each kind.
  double gpus_for_each(PerSecond WorkerKind::* requests) const;
};

// The pairs that start together. They point into `kinds`.
std::vector<PoolKinds> shapes_of(WorkerKinds& kinds, Among among);

// A number of GPUs, shared among replicas.
struct Division {
  int replicas = 1;  // without a spare one
  int room = 0;      // GPUs for each
};

// The ways of dividing `gpus` that a search tries, with the smallest replicas first.
std::vector<Division> divisions_of(int gpus, const System& system, const PlanQuestion& question,
                                   bool is_rough);

// Whether it can be seated within the question's budget, with its spares.
bool fits(const Deployment& core, const System& system, const PlanQuestion& question);

// The workers of one replica that fill its room.
struct Filling {
  int prefills = 0;
  int decodes = 0;
  int next_fewer = 0;  // the most decode workers that leave room for another prefill worker
};

// The middle one of those that can be seated, have from `low` to `high` decode workers, and are not known to
// be too small for so many requests.
std::optional<Filling> fill(const PoolKinds& shape, Division division, PerSecond requests, int low, int high,
                            const System& system, const PlanQuestion& question);

}  // namespace racktwin
