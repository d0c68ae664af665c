#include "racktwin/commands/fleet.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "racktwin/commands/fleet_bill.hpp"
#include "racktwin/commands/fleet_export.hpp"
#include "racktwin/commands/fleet_failure.hpp"
#include "racktwin/commands/system_planner.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/reliability/start_time.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

constexpr double kMostSimulatedRequests = 2e8;
// A shorter trace is a sample of the peak. A longer one has a curve of its own.
constexpr Seconds kShortestTracedDay = 2 * kHour;
constexpr Seconds kTracedWindow = kHour / 6;

std::vector<Given> flags_for_all(const FleetRequest& request) {
  std::vector<Given> flags;
  flags.reserve(request.systems.size() + request.prices.size() + 1);
  for (const std::string& name : request.systems) flags.push_back({"--system", name});
  for (const std::string& price : request.prices) flags.push_back({"--gpu-hour-price", price});
  if (request.seed) flags.push_back({"--seed", written(*request.seed)});
  return flags;
}

bool is_steady(const fleet::Demand& demand) {
  return std::ranges::min(demand.levels.values) == std::ranges::max(demand.levels.values);
}

// The plan, asked again as the fleet has it: without a budget, and billed by the GPU where it shares trays.
PlanReport as_seated(const ServiceEntry& entry, const PlanReport& plan, const Deployment& deployment,
                     bool shares_trays) {
  ServingQuestion question = plan.question;
  question.setup.machine.budget = {};
  question.budget.reset();
  question.usable.clear();
  if (shares_trays) question.setup.machine.billing = BillingUnit::gpu;
  return plan_report(question, entry.request.load, question.load,
                     deployment == plan.deployment
                         ? Plan{deployment, plan.load, plan.measurement}
                         : Trials(*question.service, plan.targets).run(deployment, plan.load));
}

// Where a long trace is the load, its busiest window is the level 1, and the others are its curve.
bool follows_trace(const ServiceEntry& entry, fleet::Sized& sized, fleet::DayService& day, Loader& loader) {
  if (!sized.load.recording || !std::ranges::all_of(day.tenants, is_steady)) return false;
  const std::span<const Arrival> arrivals = sized.load.recording->held();
  if (arrivals.back().time < kShortestTracedDay || arrivals.back().time > kLongestCurve ||
      entry.request.load.rate ||
      std::ranges::any_of(arrivals, [](const Arrival& each) { return each.pause.has_value(); }))
    return false;
  const Curve curve = curve_of(arrivals, kTracedWindow);
  const auto busiest = std::ranges::max_element(curve.values);
  LoadChoice window = entry.request.load;
  window.trace.from +=
      kTracedWindow * window.trace.speedup * static_cast<double>(busiest - curve.values.begin());
  window.trace.until = window.trace.from + kTracedWindow * window.trace.speedup;
  sized.load = resolve_load(window, loader.model(entry.request.setup.model.model), Replays::many_times);
  day.rate = PerSecond(*busiest);
  for (fleet::Demand& tenant : day.tenants) {
    tenant.levels = curve;
    for (double& level : tenant.levels.values) level *= tenant.share / *busiest;
  }
  return true;
}

// The least and the most that its tenants ask for together.
std::pair<double, double> range_of_levels(const fleet::DayService& day, Seconds turn) {
  Seconds period;
  for (const fleet::Demand& each : day.tenants) period = std::max(period, each.levels.period());
  std::pair range(std::numeric_limits<double>::max(), 0.0);
  for (Seconds time; time < period; time += turn) {
    const std::vector<double> levels = day.levels_at(time, turn);
    const double level = std::reduce(levels.begin(), levels.end());
    range = {std::min(range.first, level), std::max(range.second, level)};
  }
  return range;
}

// Fills in the service, and returns what its day needs.
fleet::DayService prepare_day(const ServiceEntry& entry, const SeatedService& seated, fleet::Seats& seats,
                              const fleet::Rules& rules, bool wants_capacity, Loader& loader,
                              FleetService& service) {
  service = {.name = entry.name,
             .model = entry.request.setup.model.model,
             .priority = entry.priority,
             .best = seated.best,
             .gpus_needed = seated.gpus_needed,
             .refusal = seated.refusal,
             .lost = seated.lost};
  fleet::DayService day{.rate = entry.request.load.rate.value_or(PerSecond(1)),
                        .headroom = entry.request.headroom};
  for (const TenantEntry& tenant : entry.tenants) {
    service.tenants.push_back({tenant});
    day.tenants.push_back(tenant.demand);
  }
  service.peak_rate = day.rate;
  if (!seated.plan) return day;
  const PlanReport& plan = *seated.plan;
  const std::optional<Deployment> own =
      fleet::with_workers(plan.deployment, seats.workers(plan.deployment.pools.size()));
  if (own)
    service.report = as_seated(entry, plan, *own, seats.grain == 1);
  else
    seats.runs.clear();
  fleet::Sized sized = sized_as(service.report.value_or(plan));
  service.model = plan.context.model;
  day.rate =
      plan.load.rate && !plan.load.recording ? *plan.load.rate * plan.load.mean_turns() : plan.requests();
  const bool is_traced = follows_trace(entry, sized, day, loader);
  service.peak_rate = day.rate;

  const bool is_whole = !own || (!seated.is_cut && *own == plan.deployment);
  const auto [lowest, highest] = range_of_levels(day, rules.turn);
  // Spare workers of its own are there to run.
  const bool may_scale = entry.request.survives == Part::none || seated.lost.spares;
  const bool would_scale = lowest < highest || !is_whole || !own;
  // A worker that starts is simulated with a warm cache, and one that stops strands its sessions' prefixes.
  const bool reuses_caches =
      plan.load.has_turns() || (plan.load.trace() != nullptr && plan.measurement.hit_ratio() > 0);
  day.scales = may_scale && entry.scales.value_or(!reuses_caches);
  service.scales = day.scales && would_scale;
  service.keeps_caches = may_scale && would_scale && reuses_caches && !entry.scales;
  double capacity = 1 + entry.request.headroom;
  if (!is_whole || is_traced) {
    capacity = fleet::highest_level(sized, sized.deployment, 1);
  } else if (!fleet::has_large_pool(sized.deployment) &&
             (wants_capacity || lowest < highest || entry.tenants.size() > 1 || highest > capacity)) {
    capacity = std::max(capacity, fleet::rough_level(sized, sized.deployment, capacity));
  }
  service.capacity = !own ? 0 : (is_whole ? std::max(1.0, capacity) : capacity);
  day.start_times =
      start_times(load_failure_rates().serving,
                  PricedDeployment(*sized.service, sized.deployment, typical_lengths(sized.load)));
  service.start_time = std::ranges::max(day.start_times);
  service.asked = highest;
  service.headroom = entry.request.headroom;
  day.drain_time = plan.measurement.overloaded ? rules.turn : plan.measurement.e2e.quantile(0.99);
  day.ladder.emplace(sized, capacity, service.scales ? lowest * (1 + rules.margin) : capacity, highest);
  return day;
}

// Seats were counted for the draw of its plan, but a size that is scaled or borrowed may run hotter.
double seats_drawn(fleet::DayService& day, double highest, const FleetRacks& racks, Watts rack_power) {
  fleet::Ladder& ladder = *day.ladder;
  const Watts idle = ladder.idle_power();
  const Watts each_seat = (rack_power - idle * racks.system.gpus_per_rack()) / racks.kind.seats_per_rack;
  double draw = 1;
  for (int at = 0; const fleet::Rung& rung : ladder.rungs()) {
    const double level = std::min(rung.capacity, highest);
    if (level > 0) {
      const Watts power = ladder.response(at, level, day.tenants.front().limits).power;
      draw = std::max(draw, (power / rung.deployment.gpus() - idle) / each_seat);
    }
    ++at;
  }
  return draw;
}

bool can_simulate_every_request(const FleetService& service, const fleet::DayService& day) {
  if (service.falls_short()) return false;
  const Workload& load = day.ladder->sized().load;
  return load.rate && !load.concurrency && !load.recording && !load.has_turns();
}

void run_days(const FleetRequest& request, const FleetSeating& seating, std::span<fleet::DayService> days,
              const fleet::Rules& rules, FleetResult& result) {
  Seconds period = kDay;
  for (const fleet::DayService& day : days) {
    for (const fleet::Demand& tenant : day.tenants) period = std::max(period, tenant.levels.period());
  }
  result.hours = static_cast<int>(std::ceil(period / kHour - 1e-9));
  fleet::Day day = fleet::run_day(result.floor, days, seating.fillers, rules, result.hours, true);
  report_progress(kFleetProgress, 0.9);
  const fleet::Day unscaled = fleet::run_day(result.floor, days, {}, rules, result.hours, false);
  result.most_gpus_at_once = day.most_gpus;
  for (std::size_t at = 0; at < day.fillers.size(); ++at) result.fillers[at].day = day.fillers[at];
  double requests = 0;
  for (std::size_t at = 0; at < days.size(); ++at) {
    FleetService& service = result.services[at];
    service.day = std::move(day.services[at]);
    service.unscaled = unscaled.services[at].total();
    service.is_every_request_simulated =
        request.simulates_every_request && can_simulate_every_request(service, days[at]);
    requests += service.is_every_request_simulated ? service.day.total().offered : 0;
  }
  if (requests > kMostSimulatedRequests)
    throw InputError(
        "--every-request: the period has {} requests, and {} can be simulated; shorten the curves, or leave "
        "it out",
        show(requests), show(kMostSimulatedRequests));
  parallel_for(days.size(), [&](std::size_t at) {
    FleetService& service = result.services[at];
    if (service.is_every_request_simulated) fleet::run_every_request(days[at], rules, service.day);
    for (std::size_t tenant = 0;
         service.report && service.tenants.size() > 1 && tenant < service.tenants.size(); ++tenant)
      service.tenants[tenant].burst = fleet::burst_of(days[at], tenant, kBurstTimes, rules, result.hours);
  });
}

void add_fleet_assumptions(const FleetRequest& request, const FleetFile& file, const fleet::Rules& rules,
                           FleetResult& result) {
  std::vector<std::string>& lines = result.assumptions;
  const auto any_service = [&](auto test) { return std::ranges::any_of(result.services, test); };
  const bool scales = any_service([](const FleetService& each) { return each.scales; });
  lines.emplace_back(
      "a gateway turns away what the running workers cannot serve within their targets, and such requests "
      "count as missed");
  if (scales)
    lines.emplace_back(
        "arrivals are Poisson within each minute, and workers that start find their caches as warm as the "
        "others'");
  if (any_service([](const FleetService& each) { return each.keeps_caches; }))
    lines.emplace_back(
        "services that reuse cached prefixes keep their GPUs, unless they have autoscale = true");
  for (const Figure& figure : rules.figures) {
    const bool is_used = figure.key.starts_with("scaling")
                             ? scales && !(file.choice.scale_margin && figure.key.ends_with("margin"))
                         : figure.key.starts_with("admission")
                             ? request.simulates_every_request
                             : std::ranges::any_of(result.fillers, &FleetFiller::trains);
    if (is_used) add_once(lines, assumption_line(figure));
  }
  if (scales || result.failure) {
    for (const std::string& line :
         assumed_figures(load_failure_rates(), {"serving.engine_start", "serving.load_bandwidth"}))
      add_once(lines, line);
  }
  if (any_service([](const FleetService& each) { return each.falls_short() && each.scales; }))
    lines.emplace_back("a worker on borrowed GPUs runs on for as long as any domain has room for it");
  if (request.simulates_every_request &&
      any_service([](const FleetService& each) { return !each.is_every_request_simulated; }))
    lines.emplace_back(
        "services that fall short, or whose load is not single requests at a rate, keep their "
        "minute-by-minute figures");
  if (file.choice.rack_power)
    lines.emplace_back(
        "--rack-power bounds the mean draw at the peak; brief swings are extra, and --site checks them");
  if (result.growth)
    lines.emplace_back(
        "once a service outgrows its GPUs, they grow in proportion to its load, and pack without gaps");
  for (const FleetRacks& each : result.racks)
    add_once(lines, each.count > 0 ? "prices: " + each.system.price.basis : "");
}

}  // namespace

void declare(Schema& schema, FleetRequest& request) {
  schema.about("Seat many models and tenants on shared racks, through a day, with one bill",
               "racktwin fleet examples/fleets/startup.toml");
  schema.text("FILE", "", "The fleet, in TOML", request.path).required();
  schema.toggle("--every-request",
                "Simulate each request of the period, which takes about a second a million",
                request.simulates_every_request);
  schema.toggle("--details", "Also print each service's command, and the assumptions", request.shows_details);
  schema.group("In place of the top of the file");
  declare_fleet_choice(schema, request.choice);
  schema
      .text("--system", "NAME", "A name or a TOML file; repeat it to let each service take any of them",
            request.systems)
      .names("systems");
  schema.text("--gpu-hour-price", "[SYSTEM=]USD", "Rental price; repeatable", request.prices);
  schema.add("--seed", "N", "Seed of all random draws", request.seed, [](const std::string& text) {
    return parse_count(text, 0, std::numeric_limits<std::uint32_t>::max());
  });
  declare_serving_export(schema, request.export_to, "every service");
}

FleetResult plan_fleet(const FleetRequest& request) {
  FleetFile file = read_fleet(request.path, request.choice, flags_for_all(request));
  const Part survives = file.choice.survives.value_or(Part::none);
  // A lone service has none to share spares with, so it keeps them running, as in `plan`.
  const bool is_lone = file.services.size() == 1;
  if (is_lone && survives != Part::none)
    file.services.front().request.survives = *std::exchange(file.choice.survives, std::nullopt);

  fleet::Rules rules = fleet::load_rules();
  rules.margin = file.choice.scale_margin.value_or(rules.margin);
  Loader loader;
  FleetSeating seating = seat_fleet(file, rules, loader);
  FleetResult result{.racks = seating.racks,
                     .survives = is_lone && seating.services.front().lost.spares ? Part::none : survives,
                     .is_exhaustive = seating.is_exhaustive,
                     .shows_details = request.shows_details};
  for (std::size_t at = 0; at < file.fillers.size(); ++at)
    result.fillers.push_back({file.fillers[at].name,
                              std::holds_alternative<TrainRequest>(file.fillers[at].request),
                              seating.fillers[at]});
  fail_fleet(file, seating, result);
  result.floor = std::move(seating.floor);

  result.services.resize(file.services.size());
  std::vector<fleet::DayService> days(file.services.size());
  parallel_for(days.size(), [&](std::size_t at) {
    if (request.only_seats) file.services[at].scales = false;
    fleet::Seats& seats = result.floor.services[at];
    FleetService& service = result.services[at];
    days[at] = prepare_day(file.services[at], seating.services[at], seats, rules,
                           file.choice.growth || request.only_seats, loader, service);
    if (const std::optional<Watts>& power = file.choice.rack_power; power && days[at].ladder)
      seats.draw = seats_drawn(days[at], service.asked, result.racks[seats.option.kind], *power);
  });
  report_progress(kFleetProgress, 0.8);
  if (!request.only_seats) {
    run_days(request, seating, days, rules, result);
    bill_fleet(file, result);
    add_fleet_assumptions(request, file, rules, result);
  }
  report_progress(kFleetProgress, 1);
  if (!request.export_to.folder.empty() && result.gpus() > 0)
    result.exported = export_fleet(request.export_to, result);
  return result;
}

}  // namespace racktwin
