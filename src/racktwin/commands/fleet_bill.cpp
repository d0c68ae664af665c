#include "racktwin/commands/fleet_bill.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

constexpr int kYearsShown = 5;
constexpr int kMonthsLookedAhead = 360;

FleetBill bill_for(DollarsPerSecond cost, double idle_share, const fleet::Tally& work, Seconds period) {
  const auto per_million = [&](double tokens) {
    return tokens > 0 ? std::optional(cost * period / tokens * 1e6) : std::nullopt;
  };
  return {cost, idle_share, per_million(work.output), per_million(work.output + work.input)};
}

// A tenant pays for the GPUs that were held by what it was served, and for the idle ones by its share.
void bill_tenants(FleetService& service, Seconds period) {
  const double served = service.day.total().served, idle = service.bill.idle_share;
  for (std::size_t at = 0; at < service.tenants.size(); ++at) {
    FleetTenant& tenant = service.tenants[at];
    const fleet::Tally own = service.day.tenants[at].total();
    const double unused = idle * tenant.demand.share;
    const double part = unused + (1 - idle) * (served > 0 ? own.served / served : tenant.demand.share);
    tenant.bill = bill_for(service.bill.cost * part, part > 0 ? unused / part : 0, own, period);
  }
}

// Each pays for the GPU-hours that it holds. The services divide those that nobody holds by what each leaves
// unused: of its own seats, and of its part of the unseated GPUs.
void divide_cost(int kind, FleetResult& result) {
  const FleetRacks& racks = result.racks[kind];
  const auto held_by = [&](const fleet::Hours& day) { return day.total().gpu_time / result.period(); };
  const DollarsPerSecond price = racks.system.price.per_gpu;
  const int gpus = racks.gpus();
  std::vector<FleetService*> services;
  int unseated = gpus;
  double unheld = gpus;
  for (std::size_t at = 0; at < result.services.size(); ++at) {
    if (result.floor.services[at].option.kind != kind) continue;
    const FleetService& service = *services.emplace_back(&result.services[at]);
    unseated -= service.report ? service.report->gpus_paid : 0;
    unheld -= held_by(service.day);
    result.cost += service.cost();
  }
  result.idle_cost += price * unseated;
  result.cost += price * unseated;
  for (FleetFiller& filler : result.fillers) {
    if (filler.work.shape.kind != kind) continue;
    unheld -= held_by(filler.day);
    filler.bill = bill_for(price * held_by(filler.day), 0, filler.day.total(), result.period());
  }
  const auto unused_by = [&](const FleetService* service) {
    const double own = service->report ? service->report->gpus_paid : 0;
    return std::max(0.0, own - held_by(service->day)) + own * unseated / std::max(1, gpus - unseated) + 1e-9;
  };
  const double unused = std::transform_reduce(services.begin(), services.end(), 0.0, std::plus(), unused_by);
  for (FleetService* service : services) {
    const DollarsPerSecond idle = price * (unheld * unused_by(service) / unused);
    const DollarsPerSecond cost = price * held_by(service->day) + idle +
                                  (service->report ? service->report->tier_cost : DollarsPerSecond());
    service->bill =
        bill_for(cost, idle > DollarsPerSecond() ? idle / cost : 0, service->day.total(), result.period());
    bill_tenants(*service, result.period());
  }
}

RacksAccount account_of(int kind, const FleetResult& result) {
  const FleetRacks& racks = result.racks[kind];
  const int gpus = racks.gpus();
  RacksAccount account;
  fleet::Hours work{std::vector<fleet::Tally>(result.hours)};
  const auto add = [&](const fleet::Hours& day) {
    for (int hour = 0; hour < result.hours; ++hour) work.hours[hour] += day.hours[hour];
  };
  for (std::size_t at = 0; at < result.services.size(); ++at) {
    if (result.floor.services[at].option.kind != kind) continue;
    add(result.services[at].day);
    account.gpus += result.services[at].report ? result.services[at].report->gpus() : 0;
  }
  account.output = work.total().output / result.period();
  account.input = work.total().input / result.period();
  for (const FleetFiller& filler : result.fillers) {
    if (filler.work.shape.kind == kind) add(filler.day);
  }
  const Watts idle = fleet::idle_power_per_gpu(racks.system);
  for (const fleet::Tally& hour : work.hours)
    account.power.push_back(hour.energy / kHour + idle * (gpus - hour.gpu_time / kHour));
  account.mean_power = std::reduce(account.power.begin(), account.power.end()) / result.hours;
  account.used = gpus > 0 ? std::min(1.0, work.total().gpu_time / result.period() / gpus) : 0;
  return account;
}

void add_hall_and_ownership(const FleetFile& file, const FleetRacks& racks, RacksAccount& account) {
  if (file.choice.site)
    account.hall = assess_site({.path = *file.choice.site, .system = racks.name, .racks = racks.count});
  if (account.gpus == 0) return;
  CostRequest request = file.cost;
  request.system = racks.name;
  request.site = file.choice.site.value_or("");
  request.work = {.gpus = account.gpus,
                  .gpus_paid = racks.gpus(),
                  .is_mean = true,
                  .power = account.mean_power,
                  .output = account.output,
                  .input = account.input,
                  .gpu_rent = racks.system.price.per_gpu};
  with_origin("[cost]", [&] {
    account.ownership = compare_costs(request);
    *request.work->gpu_rent *= account.used;
    request.committed_years.reset();
    request.committed_price.reset();
    account.npv_against_hours_used = compare_costs(request).ownership.npv;
  });
}

// Each kind of rack takes its part of the hall's tightest limit.
std::optional<double> hall_share_of(const FleetResult& result, std::span<const int> racks) {
  std::optional<double> share;
  for (std::size_t kind = 0; kind < racks.size(); ++kind) {
    const std::optional<SiteResult>& hall = result.accounts[kind].hall;
    if (!hall || !hall->sheet.most_racks) continue;
    share =
        share.value_or(0) + (*hall->sheet.most_racks > 0 ? 1.0 * racks[kind] / *hall->sheet.most_racks : 1e9);
  }
  return share;
}

std::vector<int> racks_when(const FleetResult& result, double load) {
  std::vector<double> gpus(result.racks.size());
  std::vector<std::vector<int>> blocks(result.racks.size());
  for (std::size_t at = 0; at < result.services.size(); ++at) {
    const FleetService& service = result.services[at];
    const fleet::Option& option = result.floor.services[at].option;
    std::ranges::copy(option.blocks, std::back_inserter(blocks[option.kind]));
    gpus[option.kind] +=
        service.falls_short() || service.lost.any()
            ? service.gpus_needed * load
            : service.report->gpus() * std::max(1.0, load * (1 + service.headroom) / service.capacity);
  }
  std::vector<int> racks;
  for (const auto& [name, system, kind, present, needed] : result.racks) {
    const std::size_t at = racks.size();
    double fewest = gpus[at] > 0 ? kMostGpus : 0;
    for (const fleet::Spares& spares : fleet::ways_to_spare(kind, blocks[at])) {
      const double seats =
          1.0 * kind.seats_per_rack * (kind.seats_per_domain - spares.in_each_domain) / kind.seats_per_domain;
      fewest = std::min(fewest, std::ceil((gpus[at] + spares.together) / seats) + spares.racks);
    }
    racks.push_back(std::max({present, needed, static_cast<int>(fewest)}));
  }
  return racks;
}

FleetGrowth growth_of(const FleetResult& result, double yearly) {
  FleetGrowth growth{yearly};
  for (int month = 0; month <= kMonthsLookedAhead; ++month) {
    // A rack is due in the last month that does without it.
    const double years = month / 12.0, due = std::max(0, month - 1) / 12.0;
    const std::vector<int> racks = racks_when(result, std::pow(1 + yearly, years));
    const int all = std::reduce(racks.begin(), racks.end());
    if (!growth.next_rack_years && all > result.sum(&FleetRacks::count)) growth.next_rack_years = due;
    if (!growth.hall_full_years && hall_share_of(result, racks) > 1 + 1e-9) growth.hall_full_years = due;
    if (month % 12 == 0 && years <= kYearsShown) growth.racks_by_year.push_back(all);
  }
  return growth;
}

}  // namespace

void bill_fleet(const FleetFile& file, FleetResult& result) {
  std::vector<int> racks(result.racks.size());
  std::ranges::transform(result.racks, racks.begin(), &FleetRacks::count);
  if (file.cost.rack_price && std::ssize(racks) - std::ranges::count(racks, 0) > 1)
    throw InputError(
        "[cost]: rack_price is of one system, and the fleet has several; leave it out, and ask `cost` for "
        "each");
  for (int kind = 0; kind < std::ssize(result.racks); ++kind) {
    divide_cost(kind, result);
    RacksAccount& account = result.accounts.emplace_back(account_of(kind, result));
    if (racks[kind] > 0) add_hall_and_ownership(file, result.racks[kind], account);
  }
  result.hall_share = hall_share_of(result, racks);
  if (file.choice.growth) result.growth = growth_of(result, *file.choice.growth);
}

}  // namespace racktwin
