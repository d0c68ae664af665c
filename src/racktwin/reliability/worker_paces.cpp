#include "racktwin/reliability/worker_paces.hpp"

#include <algorithm>
#include <utility>

namespace racktwin {

DegradedFleets::Priced::Priced(Service damaged, const Deployment& deployment, Lengths typical)
    : service(std::move(damaged)), fleet(service, deployment, typical) {
  if (fleet.prefill()) pricers.emplace_back(*fleet.prefill());
  pricers.emplace_back(fleet.decode());
}

RoundPricer& DegradedFleets::pricer(int pool, const Health& health) {
  std::unique_ptr<Priced>& priced = priced_[{health.links, health.switch_trays}];
  if (!priced) {
    Service service = fleet_.service();
    service.platform.fabric = Fabric(service.platform.system, health);
    if (!keeps_power_cap_) service.options.power_cap.reset();
    priced = std::make_unique<Priced>(std::move(service), fleet_.deployment(), typical_);
  }
  return priced->pricers[pool];
}

void DegradedFleets::keep_only(std::span<const RoundPricer* const> in_use) {
  std::erase_if(priced_, [&](const auto& entry) {
    return std::ranges::none_of(entry.second->pricers, [&](const RoundPricer& pricer) {
      return std::ranges::find(in_use, &pricer) != in_use.end();
    });
  });
}

WorkerPace::WorkerPace(RoundPricer& pricer, const Plant* plant, const Instant& now)
    : pricer_(&pricer), plant_(plant), now_(&now) {
  rest();
}

Round WorkerPace::price(const Batch& batch) {
  const Round round = pricer_->price(batch);
  if (plant_ == nullptr) return round;
  const PoweredRound powered = plant_->run(round, pricer_->model().layout().pp, limit_);
  draw(powered.gpu_power);
  clock_ = powered.clock;
  return powered.round;
}

bool WorkerPace::use(RoundPricer& pricer) {
  return std::exchange(pricer_, &pricer) != &pricer;
}

bool WorkerPace::obey(const RackLimit& limit) {
  return std::exchange(limit_, limit) != limit;
}

void WorkerPace::rest() {
  draw(pricer_->model().service().platform.system.gpu.idle_power);
}

Joules WorkerPace::take_energy() {
  draw(power_);
  return energy_ - std::exchange(taken_, energy_);
}

void WorkerPace::draw(Watts power) {
  energy_ += power_ * (*now_ - since_);
  since_ = *now_;
  power_ = power;
}

}  // namespace racktwin
