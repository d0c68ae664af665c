// Each kind of part fails as a Poisson process, and a part that is out does not fail again. Repair times are
// exponential; the long-run share of time that a part is out depends only on their mean.
#include "racktwin/reliability/availability.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/event_queue.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/placement/seating.hpp"

namespace racktwin {
namespace {

constexpr double kDefaultFaults = 200'000;
constexpr double kMostFaults = 1e8;
constexpr int kFewestDefaultYears = 30;
constexpr int kMostDefaultYears = 10'000;
// A year starts after this many of the longest repair, so that it does not start with everything mended.
constexpr double kWarmUpRepairs = 10;

// Faults that strike a GPU at random, and take out the aligned block of GPUs around it.
struct Hazard {
  PerSecond rate;  // in the whole cluster
  int block = 1;
  Seconds repair;
};

std::vector<Hazard> hazards_of(const AvailabilityStudy& study) {
  const System& system = study.system;
  const FailureRates& rates = study.rates;
  std::vector<Hazard> hazards;
  const auto add = [&](const FailureMode& mode, double parts_per_gpu, int block) {
    hazards.push_back({parts_per_gpu * study.gpus / mode.mean_time_between, block, mode.repair});
  };
  add({rates.gpu.mean_time_between, rates.gpu_reset}, rates.gpu_reset_share, 1);
  add(rates.gpu, 1 - rates.gpu_reset_share, system.tray.gpus);
  add(rates.host, 1, system.tray.gpus);
  add(rates.software, 1, 1);
  if (uses_scale_out(system, study.deployment)) add(rates.network, 1, 1);
  if (system.nvlink.switch_trays == 0) return hazards;
  add(rates.rack, 1.0 / system.gpus_per_rack(), system.gpus_per_rack());
  if (study.link_failure == LinkFailure::stop) {
    add(rates.link, system.nvlink.links_per_gpu, 1);
    add(rates.switch_tray, 1.0 * system.nvlink.switch_trays / system.gpus_per_domain(),
        system.gpus_per_domain());
  }
  return hazards;
}

struct YearFigures {
  double whole = 0;
  double partial = 0;
  double capacity = 0;
  double stops = 0;
  double worker_stops = 0;
};

class Year {
 public:
  Year(const AvailabilityStudy& study, const std::vector<Hazard>& hazards, Seating seating,
       std::size_t number)
      : study_(study),
        hazards_(hazards),
        seating_(std::move(seating)),
        random_(study.seed, fmt::format("year {}", number)),
        workers_(seating_.workers()),
        pools_(study.start_times.size()) {
    for (int worker = 0; worker < seating_.workers(); ++worker) ++pools_[seating_.pool_of(worker)].workers;
    const Seconds longest = std::ranges::max(hazards, {}, &Hazard::repair).repair;
    start_ = Instant() + std::min(kWarmUpRepairs * longest, kYear);
    end_ = start_ + kYear;
  }

  YearFigures run() {
    for (int hazard = 0; hazard < std::ssize(hazards_); ++hazard) schedule_fault(hazard);
    while (!events_.empty()) {
      check_interrupt();
      advance_to(events_.next_time());
      handle(events_.take());
    }
    advance_to(end_);
    return figures_;
  }

 private:
  struct Event {
    enum class Kind { fault, repair, ready };

    Kind kind;
    int subject;     // a hazard, or for `ready` a worker
    int detail = 0;  // the first GPU of a repair, or the start that is ready
  };
  struct WorkerState {
    bool is_serving = true;
    int stops = 0;  // voids a start that was under way
    Instant noticed;
  };
  struct PoolState {
    int workers = 0;
    int stopped = 0;
  };

  void schedule(Seconds delay, const Event& event) {
    if (delay < end_ - now_) events_.schedule(now_ + delay, event);
  }

  void schedule_fault(int hazard) {
    if (hazards_[hazard].rate > PerSecond())
      schedule(random_.exponential() / hazards_[hazard].rate, {Event::Kind::fault, hazard});
  }

  void advance_to(Instant time) {
    const double share = (std::max(time, start_) - std::max(now_, start_)) / kYear;
    double capacity = 1;
    for (const PoolState& pool : pools_) capacity = std::min(capacity, 1 - 1.0 * pool.stopped / pool.workers);
    figures_.whole += capacity == 1 ? share : 0;
    figures_.partial += capacity > 0 ? share : 0;
    figures_.capacity += capacity * share;
    now_ = time;
  }

  int end_of_block(int first, int hazard) const {
    return std::min(first + hazards_[hazard].block, study_.gpus);
  }

  void handle(const Event& event) {
    if (event.kind == Event::Kind::ready) {
      if (workers_[event.subject].stops != event.detail) return;
      workers_[event.subject].is_serving = true;
      --pools_[seating_.pool_of(event.subject)].stopped;
      return;
    }
    if (event.kind == Event::Kind::fault) {
      strike(event.subject);
      schedule_fault(event.subject);
    } else {
      for (int gpu = event.detail; gpu < end_of_block(event.detail, event.subject); ++gpu)
        seating_.put_back(gpu);
    }
    for (const int worker : seating_.seat_waiting()) {
      const Seconds unnoticed = std::max(workers_[worker].noticed, now_) - now_;
      schedule(unnoticed + study_.start_times[seating_.pool_of(worker)],
               {Event::Kind::ready, worker, workers_[worker].stops});
    }
  }

  void strike(int hazard) {
    const int struck = random_.between(0, study_.gpus - 1);
    if (seating_.is_out(struck)) return;
    const int first = struck - struck % hazards_[hazard].block;
    int stopped = 0;
    for (int gpu = first; gpu < end_of_block(first, hazard); ++gpu) {
      const int worker = seating_.take_out(gpu);
      if (worker == kNoWorker) continue;
      WorkerState& state = workers_[worker];
      stopped += state.is_serving ? 1 : 0;
      pools_[seating_.pool_of(worker)].stopped += state.is_serving ? 1 : 0;
      state = {false, state.stops + 1, now_ + study_.rates.serving.detection};
    }
    schedule(random_.exponential() * hazards_[hazard].repair, {Event::Kind::repair, hazard, first});
    if (now_ < start_) return;
    figures_.stops += stopped > 0 ? 1 : 0;
    figures_.worker_stops += stopped;
  }

  const AvailabilityStudy& study_;
  const std::vector<Hazard>& hazards_;
  Seating seating_;
  Random random_;
  std::vector<WorkerState> workers_;
  std::vector<PoolState> pools_;
  EventQueue<Event> events_;
  Instant now_, start_, end_;
  YearFigures figures_;
};

int years_to_run(const AvailabilityStudy& study, const std::vector<Hazard>& hazards) {
  double faults = 0;
  for (const Hazard& hazard : hazards) faults += hazard.rate * kYear;
  const int years = study.years.value_or(
      static_cast<int>(std::clamp<double>(kDefaultFaults / faults, kFewestDefaultYears, kMostDefaultYears)));
  // Seating a year's workers costs about a fault for each hundred GPUs.
  if ((faults + study.gpus / 100.0) * years > kMostFaults) {
    throw InputError(
        "{} years at {} faults a year are too many to simulate; lower --years or the failure rates",
        show_count(years), show(faults));
  }
  return years;
}

Estimate estimate_of(const std::vector<YearFigures>& years, double YearFigures::* figure) {
  const auto count = static_cast<double>(years.size());
  double sum = 0;
  for (const YearFigures& year : years) sum += year.*figure;
  const double mean = sum / count;
  double squares = 0;
  for (const YearFigures& year : years) squares += (year.*figure - mean) * (year.*figure - mean);
  // Student's t at 97.5%, to the first two terms in 1 / degrees of freedom.
  const double freedom = std::max(1.0, count - 1);
  const double t = 1.96 + 2.372 / freedom + 2.823 / (freedom * freedom);
  return {mean, t * std::sqrt(squares / freedom / count)};
}

}  // namespace

bool uses_scale_out(const System& system, const Deployment& deployment) {
  const int joined =
      deployment.is_split() ? deployment.gpus_per_replica() : deployment.decoding().pool.layout.gpus();
  return joined > system.gpus_per_domain();
}

Availability simulate_availability(const AvailabilityStudy& study) {
  const Seating seating(study.deployment.shapes(), study.deployment.replicas, to_string(study.deployment),
                        study.system.gpus_per_domain(), std::vector<bool>(study.gpus, true),
                        study.deployment.rack_if_apart(study.system));
  const std::vector<Hazard> hazards = hazards_of(study);
  std::vector<YearFigures> years(years_to_run(study, hazards));
  parallel_for(years.size(),
               [&](std::size_t year) { years[year] = Year(study, hazards, seating, year).run(); });
  return {.years = static_cast<int>(years.size()),
          .whole = estimate_of(years, &YearFigures::whole),
          .partial = estimate_of(years, &YearFigures::partial),
          .capacity = estimate_of(years, &YearFigures::capacity),
          .stops_per_year = estimate_of(years, &YearFigures::stops),
          .worker_stops_per_year = estimate_of(years, &YearFigures::worker_stops)};
}

}  // namespace racktwin
