#include "racktwin/planner/training_campaign.hpp"

#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/facility/gpu_power.hpp"
#include "racktwin/facility/rack_power.hpp"
#include "racktwin/reliability/checkpointing.hpp"

namespace racktwin::training {
namespace {

constexpr Bytes kTokenBytes{4};
// An assumption: the barrier and the metadata of a checkpoint, however small.
constexpr Seconds kCheckpointFloor = 5 * kSecond;
// Below this the run is said not to advance.
constexpr double kLeastEffective = 1e-3;

// The step without the time that a GPU spends waiting for others, which a lower clock stretches in
// proportion.
StepTime busy_part(const Times& times) {
  StepTime busy{.host = times[Part::host],
                .memory_bound = times.memory_bound,
                .arithmetic_bound = times.arithmetic_bound,
                .wire_bound = times.wire_bound};
  busy[Work::projections] = times[Part::products] + times[Part::recompute];
  busy[Work::experts] = times[Part::experts];
  busy[Work::attention] = times[Part::attention];
  busy[Work::pointwise] = times[Part::pointwise] + times[Part::routing] + times[Part::optimizer];
  for (const Part part :
       {Part::tensor, Part::context, Part::exchange, Part::pipeline, Part::data, Part::offload})
    busy[Work::communication] += times[part];
  return busy;
}

// A fault that needs a repair takes a spare tray. Erlang's loss formula gives the chance that none is free,
// and then the job waits for the first of the repairs in hand.
Seconds mean_wait_for_repair(const FailureRates& rates, int gpus, int spares) {
  const PerSecond gpu_faults = gpus * (1 - rates.gpu_reset_share) / rates.gpu.mean_time_between;
  const PerSecond host_faults = gpus / rates.host.mean_time_between;
  const double in_repair = gpu_faults * rates.gpu.repair + host_faults * rates.host.repair;
  double none_free = 1;
  for (int spare = 1; spare <= spares; ++spare)
    none_free = in_repair * none_free / (spare + in_repair * none_free);
  return mean_time_between_stops(rates, gpus) * (in_repair * none_free / (spares + 1));
}

Campaign with_spares(const System& system, const FailureRates& rates, const PoweredStep& powered,
                     const CampaignBasis& basis, const CampaignChoice& choice, int spares) {
  const Step& step = powered.step;
  const int gpus = step.split.gpus();
  Campaign run{.steps = std::ceil(choice.tokens / basis.tokens_per_step),
               .mean_time_between_stops = mean_time_between_stops(rates, gpus),
               .checkpoint = basis.checkpoint,
               .storage_bandwidth = choice.storage_bandwidth.value_or(kStoragePerGpu * gpus),
               .data_bandwidth = kTokenBytes * basis.tokens_per_step / step.time,
               .spare_trays = spares,
               .gpus_paid = std::max(basis.gpus_paid, gpus + spares * system.tray.gpus)};
  if (run.data_bandwidth > run.storage_bandwidth) {
    throw Infeasible("the run reads {} of tokens, and storage gives {}; raise --storage-bandwidth",
                     show(run.data_bandwidth), show(run.storage_bandwidth));
  }
  const Seconds transfer = basis.checkpoint / run.storage_bandwidth;
  run.checkpoint_time = choice.checkpoint_time.value_or(kCheckpointFloor + transfer);
  run.restart_time =
      choice.restart_time.value_or(rates.job_restart + transfer) + mean_wait_for_repair(rates, gpus, spares);
  const CheckpointCosts costs{run.mean_time_between_stops, run.checkpoint_time, run.restart_time};
  // One checkpoint is written before the next is taken.
  run.checkpoint_interval = choice.checkpoint_interval.value_or(
      std::max({best_checkpoint_interval(costs), transfer - run.checkpoint_time, step.time}));
  run.effective_time_ratio = effective_time_ratio(costs, run.checkpoint_interval);
  run.duration = step.time * run.steps / run.effective_time_ratio;
  run.stops = run.duration / run.mean_time_between_stops;

  // Work that is lost draws full power. Restarts and checkpoints leave the GPUs idle.
  const double running = std::exp(-(run.restart_time / run.mean_time_between_stops)) *
                         (run.checkpoint_interval / (run.checkpoint_interval + run.checkpoint_time));
  const RackDesign design = rack_design(system);
  const Watts idle = wall_power_per_gpu(system, design, system.gpu.idle_power);
  run.energy = (idle * run.gpus_paid +
                (wall_power_per_gpu(system, design, powered.gpu_power) - idle) * (gpus * running)) *
               run.duration;
  run.cost = basis.price * run.gpus_paid * run.duration;
  return run;
}

}  // namespace

PoweredStep with_power(const System& system, Step step, std::optional<Watts> cap) {
  const StepTime busy = busy_part(step.times);
  const double clock = cap ? clock_under_cap(system.gpu, *cap, busy) : 1;
  const StepTime capped = clock < 1 ? slowed(busy, clock) : busy;
  step.times[Part::power_cap] = step.time * (capped.total() / busy.total() - 1);
  step.time = step.times.total();
  const Watts above_idle = gpu_power(system.gpu, gpu_use(capped), clock) - system.gpu.idle_power;
  return {step, clock, system.gpu.idle_power + above_idle * (capped.total() / step.time)};
}

Campaign plan_campaign(const System& system, const FailureRates& rates, const PoweredStep& powered,
                       const CampaignBasis& basis, const CampaignChoice& choice) {
  const auto with = [&](int spares) { return with_spares(system, rates, powered, basis, choice, spares); };
  const int gpus = powered.step.split.gpus();
  Campaign best = with(choice.spare_trays.value_or((basis.gpus_paid - gpus) / system.tray.gpus));
  while (!choice.spare_trays && best.spare_trays * system.tray.gpus < gpus) {
    const Campaign next = with(best.spare_trays + 1);
    if (!(next.duration * next.gpus_paid < best.duration * best.gpus_paid)) break;
    best = next;
  }
  if (!(best.effective_time_ratio >= kLeastEffective)) {
    throw Infeasible(
        "the run would hardly advance: it stops every {}, restarts in {} and pauses {} for a "
        "checkpoint every {}; shorten those, or use fewer GPUs",
        show(best.mean_time_between_stops), show(best.restart_time), show(best.checkpoint_time),
        show(best.checkpoint_interval));
  }
  return best;
}

}  // namespace racktwin::training
