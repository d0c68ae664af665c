#include "racktwin/live/outlook.hpp"

#include <algorithm>
#include <array>

#include "racktwin/reliability/start_time.hpp"

namespace racktwin {

const char* name_of(RackPhase phase) {
  constexpr std::array kNames = {"up", "throttled", "overheated", "cooling", "unpowered", "booting"};
  return kNames.at(static_cast<std::size_t>(phase));
}

const char* name_of(WorkerPhase phase) {
  constexpr std::array kNames = {"serving", "loading", "waiting"};
  return kNames.at(static_cast<std::size_t>(phase));
}

Lookout::Lookout(const PricedDeployment& priced, const FaultScenario& scenario, const Partition& partition,
                 const FaultController& controller, const Plant& plant, const Sensors& sensors)
    : system_(priced.service().platform.system),
      scenario_(scenario),
      partition_(partition),
      controller_(controller),
      plant_(plant),
      sensors_(sensors),
      stopped_(controller.seating().workers()) {
  const std::vector<Seconds> starts = start_times(scenario.rates.serving, priced);
  const Seating& seating = controller.seating();
  for (int worker = 0; worker < seating.workers(); ++worker)
    workers_.push_back({.start_time = starts[seating.pool_of(worker)], .gpus = seating.gpus_of(worker)});
}

void Lookout::note(Instant now, std::span<const FaultEvent> news) {
  now_ = now;
  for (const FaultEvent& event : news) {
    const Instant time = Instant() + event.time;
    const std::vector<Fault> faults = event.kind == "stopped" ? own_faults() : std::vector<Fault>();
    for (const int index : event.workers) {
      WorkerOutlook& worker = workers_[index];
      if (event.kind == "stopped") {
        if (worker.phase == WorkerPhase::serving) stopped_[index] = time;
        worker = {WorkerPhase::waiting, causes_for(worker.gpus, faults), {}, worker.start_time, worker.gpus};
      } else if (event.kind == "seated") {
        worker.phase = WorkerPhase::loading;
        worker.back = std::max(time, stopped_[index] + scenario_.rates.serving.detection) + worker.start_time;
        if (const auto& gpus = controller_.seating().gpus_of(index); !gpus.empty()) worker.gpus = gpus;
      } else if (event.kind == "resumed") {
        worker = {.start_time = worker.start_time, .gpus = worker.gpus};
      }
    }
  }
}

std::vector<Fault> Lookout::own_faults() const {
  std::vector<Fault> faults;
  for (const auto& [fault, since] : controller_.active_faults()) {
    if (fault.kind != FaultKind::gpu || partition_.has_gpu(fault.index)) faults.push_back(fault);
  }
  return faults;
}

RackPhase Lookout::phase_of(int rack, const Health& health) const {
  if (const RackLimit limit = plant_.limit(rack); limit.is_up)
    return limit.clock < 1 ? RackPhase::throttled : RackPhase::up;
  const RackDesign& design = sensors_.design();
  if (plant_.thermal(rack).is_shut_down()) {
    const CoolingState cooling = cooling_state(design, health, rack);
    const bool is_cooled =
        !design.liquid || (!cooling.cdu_failed && cooling.failed_pumps < design.liquid->cdu.pumps);
    return is_cooled ? RackPhase::cooling : RackPhase::overheated;
  }
  return plant_.booted(rack) ? RackPhase::booting : RackPhase::unpowered;
}

bool Lookout::serves(const Fault& fault, int rack) const {
  return fault.is_in_facility() &&
         sharing_of(fault.kind, system_, sensors_.design()).count_serving(rack, {fault.index}) > 0;
}

std::vector<Fault> Lookout::causes_for(std::span<const int> gpus, std::span<const Fault> faults) const {
  std::vector<Fault> causes;
  for (const Fault& fault : faults) {
    const auto is_kept_out = [&](int gpu) {
      const GpuReading& reading = sensors_.readings().gpus[gpu];
      switch (fault.kind) {
        case FaultKind::gpu:
          return fault.index == gpu;
        case FaultKind::tray:
        case FaultKind::leak:
          return fault.index == reading.tray;
        case FaultKind::link:
        case FaultKind::switch_tray: {
          const bool is_wired = fault.kind == FaultKind::link ? fault.index == gpu
                                                              : fault.index / system_.nvlink.switch_trays ==
                                                                    gpu / system_.gpus_per_domain();
          if (!is_wired || reading.state != GpuState::failed) return false;
          Health wiring = health_after({faults.begin(), faults.end()}, scenario_.link_failure);
          wiring.gpus.clear();
          return !is_usable(system_, wiring, gpu);
        }
        default:
          return !plant_.limit(reading.rack).is_up && serves(fault, reading.rack);
      }
    };
    if (std::ranges::any_of(gpus, is_kept_out)) causes.push_back(fault);
  }
  return causes;
}

std::optional<Instant> Lookout::repair_of(const Fault& fault) const {
  if (!fault.at) return std::nullopt;
  const Instant time =
      Instant() + *fault.at + fault.repair.value_or(repair_time(scenario_.rates, fault.kind));
  return std::max(time, now_);
}

std::optional<Instant> Lookout::working_again(std::span<const int> gpus, const Outlook& outlook) const {
  std::optional<Instant> last;
  for (const int gpu : gpus) {
    const RackOutlook& rack = outlook.racks[gpu / system_.gpus_per_rack()];
    if (rack.phase > RackPhase::throttled && !rack.back) return std::nullopt;
    last = std::max(last, rack.back);
    for (const Fault& cause : outlook.gpus[gpu].causes) {
      if (cause.is_in_facility()) continue;
      if (!repair_of(cause)) return std::nullopt;
      last = std::max(last, repair_of(cause));
    }
  }
  return last;
}

Outlook Lookout::outlook() const {
  const std::vector<Fault> faults = own_faults();
  const Health health = controller_.health();
  Outlook outlook{.boot_time = scenario_.rates.gpu_reset, .workers = workers_};
  for (const int rack : plant_.racks()) {
    outlook.racks.push_back({phase_of(rack, health), {}, {}, plant_.limit(rack).power_cap});
    if (const std::optional<Seconds> booted = plant_.booted(rack))
      outlook.racks.back().back = Instant() + *booted;
    std::ranges::copy_if(faults, std::back_inserter(outlook.racks.back().causes),
                         [&](const Fault& fault) { return serves(fault, rack); });
  }
  for (int gpu = 0; gpu < scenario_.gpus; ++gpu) outlook.gpus.push_back({causes_for({&gpu, 1}, faults)});
  for (int index = 0; index < std::ssize(workers_); ++index) {
    WorkerOutlook& worker = outlook.workers[index];
    if (worker.phase != WorkerPhase::waiting) continue;
    worker.causes = causes_for(worker.gpus, faults);
    if (const std::optional<Instant> working = working_again(worker.gpus, outlook))
      worker.back =
          std::max(*working, stopped_[index] + scenario_.rates.serving.detection) + worker.start_time;
    for (const int gpu : worker.gpus) {
      if (controller_.seating().worker_on(gpu) == kNoWorker) outlook.gpus[gpu].awaited_by = index;
    }
  }
  return outlook;
}

}  // namespace racktwin
