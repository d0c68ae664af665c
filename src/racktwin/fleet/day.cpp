#include "racktwin/fleet/day.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/parallel.hpp"

namespace racktwin::fleet {
namespace {

double sum_of(std::span<const double> values) {
  return std::reduce(values.begin(), values.end());
}

// What one turn leaves a service with.
struct Turn {
  int rung = kNoRung;
  int gpus_held = 0;
  int gpus_let_go = 0;
};

// Sizes depend on the arrivals and on each other, but on no simulation.
class Sizing {
 public:
  Sizing(const Floor& floor, std::span<const DayService> services, std::span<const DayFiller> fillers,
         const Rules& rules, bool scales)
      : services_(services),
        fillers_(fillers),
        rules_(rules),
        lender_(lender_of(floor)),
        wishes_(services.size(), kNoRung) {
    for (const DayService& each : services) {
      scalers_.push_back(each.ladder ? std::optional(each.autoscaler(rules, scales)) : std::nullopt);
      chances_.emplace_back(each.ladder ? each.ladder->sized().load.seed + chances_.size() : 0, "turns");
    }
    loans_.filled.assign(fillers.size(), std::vector<int>(floor.domains.size()));
  }

  std::vector<std::vector<Turn>> run(int turns, Day& day) {
    std::vector<std::vector<Turn>> sizes(services_.size());
    std::vector<Seconds> owed(fillers_.size());
    NoSimulation nothing;
    for (int turn = 0; turn < turns; ++turn) {
      check_interrupt();
      const Seconds time = rules_.turn * turn;
      const std::vector<std::vector<int>> filled = loans_.filled;
      if (has_new_wishes(std::max(Seconds(), time - rules_.turn)) || turn == 0)
        loans_ = lender_.lend(wishes_);
      int held = 0;
      for (std::size_t at = 0; at < scalers_.size(); ++at) {
        std::optional<Autoscaler>& scaler = scalers_[at];
        if (!scaler) continue;
        scaler->allow(loans_.rungs[at]);
        scaler->take_turn(nothing, Instant() + time);
        sizes[at].push_back({scaler->serving(), scaler->gpus_held(), scaler->gpus_let_go()});
        held += scaler->gpus_held();
        day.services[at].starts = scaler->starts();
      }
      day.most_gpus = std::max(day.most_gpus, held);
      for (std::size_t at = 0; at < fillers_.size(); ++at)
        day.fillers[at].hours[static_cast<std::size_t>(time / kHour)] += filler_turn(
            fillers_[at], turn == 0 ? loans_.filled[at] : filled[at], loans_.filled[at], owed[at]);
    }
    return sizes;
  }

 private:
  Lender lender_of(const Floor& floor) const {
    std::vector<const Ladder*> ladders(services_.size());
    std::ranges::transform(services_, ladders.begin(),
                           [](const DayService& each) { return each.ladder ? &*each.ladder : nullptr; });
    std::vector<FillerShape> shapes(fillers_.size());
    std::ranges::transform(fillers_, shapes.begin(), &DayFiller::shape);
    return {floor, ladders, shapes};
  }

  // A turn's count of Poisson arrivals wanders by its root.
  bool has_new_wishes(Seconds last_turn) {
    bool has_changed = false;
    for (std::size_t at = 0; at < scalers_.size(); ++at) {
      if (!scalers_[at]) continue;
      const double level = sum_of(services_[at].levels_at(last_turn, rules_.turn));
      scalers_[at]->note(level +
                         std::sqrt(level / (services_[at].rate * rules_.turn)) * chances_[at].normal());
      const int wish = scalers_[at]->wish();
      has_changed = std::exchange(wishes_[at], wish) != wish || has_changed;
    }
    return has_changed;
  }

  // A copy with a run that is new to its domain starts afresh, and `owed` is the time that such starts still
  // take.
  Tally filler_turn(const DayFiller& filler, std::span<const int> before, std::span<const int> now,
                    Seconds& owed) const {
    const int each = divide_up(filler.shape.gpus, filler.shape.run);
    const int copies = std::reduce(now.begin(), now.end()) / each;
    const int fresh =
        std::transform_reduce(now.begin(), now.end(), before.begin(), 0, std::plus(),
                              [](int runs, int earlier) { return std::max(0, runs - earlier); });
    owed = std::min(owed + filler.lost * std::min(fresh, copies), filler.lost * copies);
    const Seconds held = rules_.turn * copies, starting = std::min(owed, held);
    owed -= starting;
    return {.output = filler.tokens * (held - starting),
            .gpu_time = held * filler.shape.gpus,
            .energy = filler.power * held};
  }

  std::span<const DayService> services_;
  std::span<const DayFiller> fillers_;
  const Rules& rules_;
  Lender lender_;
  std::vector<int> wishes_;
  std::vector<std::optional<Autoscaler>> scalers_;
  std::vector<Random> chances_;
  Loans loans_;
};

void serve_turns(DayService& service, std::span<const Turn> sizes, const Rules& rules, int turns,
                 ServiceDay& day) {
  Admission admission = service.admission(rules);
  const Watts idle = service.ladder ? service.ladder->idle_power() : Watts();
  std::vector<double> last = service.levels_at(Seconds(), rules.turn);
  for (int turn = 0; turn < turns; ++turn) {
    const auto hour = static_cast<std::size_t>(rules.turn * turn / kHour);
    const auto [rung, held, let_go] = service.ladder ? sizes[turn] : Turn();
    const std::vector<double> levels = service.levels_at(rules.turn * turn, rules.turn);
    admission.note(std::exchange(last, levels), rung == kNoRung ? 0 : service.ladder->rungs()[rung].capacity);
    const std::vector<double> admitted = admission.admitted(levels);
    const double level = sum_of(admitted), requests = service.rate * rules.turn;
    const Seconds gpu_time = rules.turn * held + service.drain_time * let_go;
    day.hours[hour] += {.gpu_time = gpu_time, .energy = idle * gpu_time};
    for (std::size_t at = 0; at < levels.size(); ++at) {
      Tally tally{.offered = levels[at] * requests, .served = admitted[at] * requests};
      if (admitted[at] > 0) {
        const Response response = service.ladder->response(rung, level, service.tenants[at].limits);
        const Seconds own = rules.turn * (admitted[at] / level);
        tally.within = tally.served * response.within;
        tally.output = response.output * own;
        tally.input = response.input * own;
        tally.energy = (response.power - idle * service.ladder->rungs()[rung].deployment.gpus()) * own;
      }
      day.tenants[at].hours[hour] += tally;
      day.hours[hour] += tally;
    }
  }
}

}  // namespace

std::vector<double> DayService::levels_at(Seconds time, Seconds turn) const {
  std::vector<double> levels(tenants.size());
  std::ranges::transform(tenants, levels.begin(),
                         [&](const Demand& each) { return each.levels.mean(time, turn); });
  return levels;
}

Autoscaler DayService::autoscaler(Rules rules, bool may_scale) const {
  rules.margin = std::max(rules.margin, headroom);
  const std::span<const Rung> rungs = ladder->rungs();
  if (may_scale && scales) return {rungs, start_times, rules, 0};
  return {rungs.first(ladder->home() + 1), start_times, rules, ladder->home()};
}

Admission DayService::admission(const Rules& rules) const {
  std::vector<double> shares(tenants.size());
  std::ranges::transform(tenants, shares.begin(), &Demand::share);
  if (!ladder) return {shares, 0, rate, rules};
  return {shares, ladder->rungs()[ladder->home()].capacity, rate, rules, std::ranges::max(start_times)};
}

Tally& Tally::operator+=(const Tally& other) {
  return *this = {offered + other.offered, served + other.served, within + other.within,
                  output + other.output,   input + other.input,   gpu_time + other.gpu_time,
                  energy + other.energy};
}

Tally Hours::total() const {
  Tally sum;
  for (const Tally& hour : hours) sum += hour;
  return sum;
}

Day run_day(const Floor& floor, std::span<DayService> services, std::span<const DayFiller> fillers,
            const Rules& rules, int hours, bool scales) {
  const Hours empty{std::vector<Tally>(hours)};
  Day day{.fillers = std::vector(fillers.size(), empty)};
  for (const DayService& each : services)
    day.services.push_back({empty, std::vector(each.tenants.size(), empty)});
  const auto turns = static_cast<int>(std::lround(hours * kHour / rules.turn));
  const std::vector<std::vector<Turn>> sizes =
      Sizing(floor, services, fillers, rules, scales).run(turns, day);
  parallel_for(services.size(),
               [&](std::size_t at) { serve_turns(services[at], sizes[at], rules, turns, day.services[at]); });
  return day;
}

Burst burst_of(DayService& service, std::size_t tenant, double times, const Rules& rules, int hours) {
  std::vector<double> peak;
  for (Seconds time; time < hours * kHour; time += rules.turn) {
    if (std::vector<double> levels = service.levels_at(time, rules.turn); sum_of(levels) >= sum_of(peak))
      peak = std::move(levels);
  }
  Ladder& ladder = *service.ladder;
  const double capacity = ladder.rungs()[ladder.home()].capacity;
  const Admission admission = service.admission(rules);
  const auto of_others = [&](std::span<const double> levels) {
    const std::vector<double> admitted = admission.admitted(levels);
    Tally others;
    for (std::size_t at = 0; at < levels.size(); ++at) {
      if (at == tenant || levels[at] == 0) continue;
      const double within =
          ladder.response(ladder.home(), sum_of(admitted), service.tenants[at].limits, true).within;
      others += {.offered = levels[at], .served = admitted[at], .within = admitted[at] * within};
    }
    return others;
  };
  std::vector<double> levels = peak;
  levels[tenant] = times * std::ranges::max(service.tenants[tenant].levels.values);
  const Tally during = of_others(levels);
  return {admission.admitted(levels)[tenant] / levels[tenant], during.served_share(),
          of_others(peak).attainment(), during.attainment(), sum_of(levels) > capacity};
}

}  // namespace racktwin::fleet
