#include "racktwin/commands/fleet.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "racktwin/views/serving.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kWidestSparkline = 28;

// Such as 0-7, 12.
std::string show_ranges(const std::set<int>& numbers) {
  constexpr std::size_t kMostRanges = 4;
  std::vector<std::string> ranges;
  for (auto first = numbers.begin(); first != numbers.end();) {
    auto last = first;
    while (std::next(last) != numbers.end() && *std::next(last) == *last + 1) ++last;
    ranges.push_back(first == last ? written(*first) : fmt::format("{}-{}", *first, *last));
    first = std::next(last);
  }
  if (ranges.size() <= kMostRanges) return join(ranges, ", ");
  return join(std::span(ranges).first(kMostRanges - 1), ", ") + ", ...";
}

// Shares near 1 matter in their last digit, and none that misses is rounded up to all.
std::string show_share(double share) {
  return share >= 1 - 1e-9 ? "100%" : fmt::format("{:.1f}%", std::floor(share * 1000) / 10);
}

std::string show_period(int hours) {
  return hours % 24 == 0 ? counted(hours / 24, "day") : counted(hours, "hour");
}

std::string show_million(const std::optional<Dollars>& cost) {
  return cost ? show_dollars(cost->value()) : "-";
}

std::string sparkline_of(const std::vector<double>& hours) {
  const std::size_t each = (hours.size() + kWidestSparkline - 1) / kWidestSparkline;
  std::vector<double> bars((hours.size() + each - 1) / each);
  for (std::size_t hour = 0; hour < hours.size(); ++hour)
    bars[hour / each] = std::max(bars[hour / each], hours[hour]);
  return sparkline(bars);
}

std::string gpus_by_hour(const fleet::Hours& day) {
  std::vector<double> gpus;
  gpus.reserve(day.hours.size());
  for (const fleet::Tally& hour : day.hours) gpus.push_back(hour.gpu_time / kHour);
  return sparkline_of(gpus);
}

void print_fleet_seats(Report& out, const FleetResult& result) {
  const bool is_mixed =
      std::ranges::count_if(result.racks, [](const FleetRacks& each) { return each.count > 0; }) > 1;
  TextTable table("lllrlrrrl");
  table.header({"service", "model", "deployment", "GPUs", "racks", "peak req/s", "TTFT", "TPOT", ""});
  for (std::size_t at = 0; at < result.services.size(); ++at) {
    const FleetService& service = result.services[at];
    if (!service.report) {
      table.row({service.name, service.model, "", "0", "", "", "", "",
                 service.refusal.empty() ? "no room" : "no plan"});
      continue;
    }
    const PlanReport& plan = *service.report;
    std::set<int> racks;
    for (const int gpu : result.floor.services[at].gpus()) racks.insert(result.place_of(gpu).rack);
    const bool is_short = service.falls_short();
    std::string note = to_string(plan.deployment) == service.best ? "" : "in place of " + service.best;
    if (is_short) note = fmt::format("carries {} of its peak", show_percent(service.capacity));
    table.row({service.name, service.model,
               to_string(plan.deployment) + (is_mixed ? " on " + plan.context.system : ""),
               show_count(plan.gpus()), show_ranges(racks), show(service.peak_rate.value()),
               is_short ? "-" : show_mean(plan.measurement.ttft),
               is_short ? "-" : show_mean(plan.measurement.tpot), note});
  }
  out.add(table);
}

std::string worst_hour_of(const fleet::Hours& day) {
  const auto worst = std::ranges::min_element(day.hours, {}, &fleet::Tally::served_share);
  return worst->served_share() > 0.9995
             ? ""
             : fmt::format("{} in hour {}", show_share(worst->served_share()), worst - day.hours.begin());
}

void print_fleet_day(Report& out, const FleetResult& result) {
  const fleet::Tally scaled = result.total(), fixed = result.total(false);
  const bool scales = std::ranges::any_of(result.services, &FleetService::scales);
  out.heading(fmt::format("Through {}", show_period(result.hours)));
  TextTable table("llrrrrl");
  table.header({"", "GPUs held", "GPU-hours", "saved", "served", "in limits", "least served"});
  const auto add = [&](const std::string& name, const fleet::Hours& day, const fleet::Tally* unscaled) {
    const fleet::Tally all = day.total();
    const bool holds_gpus = unscaled != nullptr && all.gpu_time > Seconds();
    table.row({name, holds_gpus ? gpus_by_hour(day) : "", holds_gpus ? show(all.gpu_time / kHour) : "",
               holds_gpus && all.gpu_time < unscaled->gpu_time
                   ? show_percent(1 - all.gpu_time / unscaled->gpu_time)
                   : "",
               show_share(all.served_share()), show_share(all.attainment()), worst_hour_of(day)});
  };
  for (const FleetService& service : result.services) {
    add(service.name, service.day, &service.unscaled);
    for (std::size_t at = 0; service.has_tenants() && at < service.tenants.size(); ++at)
      add("  " + service.tenants[at].name, service.day.tenants[at], nullptr);
  }
  for (const FleetFiller& filler : result.fillers) {
    const fleet::Tally all = filler.day.total();
    table.row({filler.name, gpus_by_hour(filler.day), show(all.gpu_time / kHour), "", "", "",
               fmt::format("filler: {} million tokens {}", show(all.output / 1e6),
                           filler.trains ? "trained on" : "out")});
  }
  out.add(table);
  out.add(
      dim("  What is served meets its targets. In limits: requests that are themselves within both; under "
          "a\n  target for the mean, up to half are not.\n"));
  if (std::ranges::any_of(result.services, &FleetService::keeps_caches))
    out.add(
        dim("  Services that reuse cached prefixes keep their GPUs, unless they have autoscale = true.\n"));
  if (scales && fixed.gpu_time > scaled.gpu_time) {
    out.format(
        "\n  Autoscaling saves {} of {} GPU-hours. It serves {} of requests, with {} in limits;\n  sized for "
        "the peak, {} and {}. At most {} GPUs run at once.\n",
        show_percent(1 - scaled.gpu_time / fixed.gpu_time), show(fixed.gpu_time / kHour),
        show_share(scaled.served_share()), show_share(scaled.attainment()), show_share(fixed.served_share()),
        show_share(fixed.attainment()), show_count(result.most_gpus_at_once));
  }
}

void print_fleet_bursts(Report& out, const FleetResult& result) {
  TextTable table("lrrrl");
  table.header({"", "it is served", "the others are", "theirs in limits", ""});
  bool has_rows = false;
  for (const FleetService& service : result.services) {
    for (const FleetTenant& tenant : service.tenants) {
      if (!tenant.burst) continue;
      has_rows = true;
      table.row({service.name + ": " + tenant.name, show_share(tenant.burst->served_share),
                 show_share(tenant.burst->others_served_share),
                 show_share(tenant.burst->others_attainment_before) + " to " +
                     show_share(tenant.burst->others_attainment),
                 tenant.burst->overloads_without_admission ? "without admission, all would queue" : ""});
    }
  }
  if (!has_rows) return;
  out.heading(fmt::format("If one tenant sends {} times its peak, at its service's peak", kBurstTimes));
  out.add(table);
}

void print_fleet_failure(Report& out, const FleetResult& result, const FleetFailure& failure) {
  constexpr std::size_t kMostMoves = 12;
  out.heading(fmt::format(
      "{} {}{}", failure.is_example ? "If, for example," : "Once", join(failure.parts, ", "),
      failure.is_example ? " fails" : (failure.parts.size() > 1 ? " have failed" : " has failed")));
  if (failure.moves.empty()) return out.add("  No service has a GPU there.\n");
  TextTable table("ll");
  for (const FleetLoss& loss : failure.losses) {
    const std::string at_once = fmt::format("carries {} of its peak", show_percent(loss.carried_at_once));
    table.row(
        {result.services[loss.service].name,
         loss.carried > loss.carried_at_once
             ? fmt::format("{} for {}, and then {}", at_once, show(loss.restart), show_percent(loss.carried))
             : at_once});
    std::size_t count = 0;
    for (const fleet::Move& move : failure.moves) {
      if (move.service != loss.service || ++count > kMostMoves) continue;
      const auto gpus = [](const std::vector<int>& ids) {
        return (ids.size() > 1 ? "GPUs " : "GPU ") + show_ranges({ids.begin(), ids.end()});
      };
      table.row({"", fmt::format("{} worker {} {} {}, and {}", name_of(move.role), move.worker,
                                 move.has_given_way ? "gives up" : "leaves", gpus(move.from),
                                 move.to.empty() ? "finds no room" : "restarts on " + gpus(move.to))});
    }
    if (count > kMostMoves)
      table.row({"", fmt::format("and {} more, which --json lists", count - kMostMoves)});
  }
  out.add(table);
}

void print_fleet_bill(Report& out, const FleetResult& result) {
  out.heading("The bill, at the rent");
  TextTable table("lrrrrr");
  table.header({"", "seats, $/h", "billed, $/h", "idle share", "$/M out", "$/M in and out"});
  const auto add = [&](const std::string& name, const std::string& own, const FleetBill& bill) {
    table.row({name, own, show_dollars(bill.cost / kDollarPerHour), show_percent(bill.idle_share),
               show_million(bill.per_million_output), show_million(bill.per_million_tokens)});
  };
  for (const FleetService& service : result.services) {
    add(service.name, show_dollars(service.cost() / kDollarPerHour), service.bill);
    for (const FleetTenant& tenant : service.tenants) {
      if (service.has_tenants()) add("  " + tenant.name, "", tenant.bill);
    }
  }
  for (const FleetFiller& filler : result.fillers)
    table.row({filler.name, "", show_dollars(filler.bill.cost / kDollarPerHour), "",
               show_million(filler.bill.per_million_output), ""});
  table.row({"unseated GPUs", show_dollars(result.idle_cost / kDollarPerHour), "", "", "", ""});
  table.row({"all", show_dollars(result.cost / kDollarPerHour), show_dollars(result.cost / kDollarPerHour),
             "", "", ""});
  out.add(table);
}

std::string describe_hall(const FleetResult& result, const FleetRacks& racks, const SiteSheet& sheet) {
  std::vector<std::string> failed;
  for (const SiteCheck& check : sheet.checks) {
    if (check.status == CheckStatus::fail) failed.push_back(check.name);
  }
  std::string text = "ready";
  if (!sheet.is_ready())
    text = fmt::format("nothing fails, but {} unknown", counted(sheet.count(CheckStatus::unknown), "check"));
  const auto fails = [](const RacksAccount& each) {
    return each.hall && each.hall->sheet.is_ready() == false;
  };
  if (result.hall_share > 1 + 1e-9 && std::ranges::none_of(result.accounts, fails))
    text = "would take these alone, but not beside the others";
  if (!failed.empty()) text = "fails on " + join(failed, ", ");
  if (sheet.most_racks)
    text += fmt::format("; it takes {} of {}, limited by {}", counted(*sheet.most_racks, "rack"),
                        racks.system.name, sheet.limited_by);
  return text;
}

std::string describe_gain(Dollars npv) {
  return fmt::format("{} {}", npv >= Dollars() ? "gains" : "loses", show_dollars(std::abs(npv.value())));
}

std::string show_wait(const std::optional<double>& years) {
  if (!years) return "not in 30 years";
  return *years == 0
             ? "now"
             : "in " + (*years < 2 ? counted(std::llround(*years * 12), "month") : show(*years) + " years");
}

void print_fleet_building(Report& out, const FleetResult& result) {
  out.heading("The building and the money");
  TextTable table("ll");
  std::vector<double> power(result.hours);
  for (int hour = 0; hour < result.hours; ++hour) power[hour] = result.power_in(hour).value();
  const std::string least = show(Watts(std::ranges::min(power))), most = show(Watts(std::ranges::max(power)));
  table.row({"Power", least == most ? most + " at the wall"
                                    : fmt::format("{} to {} at the wall, by the hour  {}", least, most,
                                                  sparkline_of(power))});
  for (std::size_t kind = 0; kind < result.racks.size(); ++kind) {
    const RacksAccount& account = result.accounts[kind];
    if (account.hall) table.row({"Hall", describe_hall(result, result.racks[kind], account.hall->sheet)});
    if (!account.ownership) continue;
    const CostResult& cost = *account.ownership;
    table.row({"Owning", fmt::format("{} for {}; over {:g} years it {} against renting the racks,",
                                     show_dollars(cost.capital().value()), cost.system, cost.terms.years,
                                     describe_gain(cost.ownership.npv))});
    table.row(
        {"", fmt::format("and {} against renting only the {} of their hours that are used (present values)",
                         describe_gain(*account.npv_against_hours_used), show_percent(account.used))});
  }
  if (const std::optional<FleetGrowth>& growth = result.growth) {
    std::vector<std::string> racks;
    for (const int count : growth->racks_by_year) racks.push_back(show_count(count));
    table.row({"Growth",
               fmt::format("at {} a year the next rack is due {}{}", show_percent(growth->yearly),
                           show_wait(growth->next_rack_years),
                           result.hall_share ? ", and the hall runs out " + show_wait(growth->hall_full_years)
                                             : "")});
    table.row({"", "racks, year by year: " + join(racks, "; ")});
  }
  out.add(table);
}

void print_fleet_details(Report& out, const FleetResult& result) {
  std::vector<std::string> assumptions = result.assumptions;
  for (const FleetService& service : result.services) {
    for (const std::string& line : service.report ? service.report->assumptions : std::vector<std::string>())
      add_once(assumptions, line);
  }
  for (const RacksAccount& account : result.accounts) {
    for (const std::string& line : account.hall ? account.hall->assumptions : std::vector<std::string>())
      add_once(assumptions, line);
    for (const std::string& line :
         account.ownership ? account.ownership->assumptions : std::vector<std::string>())
      add_once(assumptions, line);
  }
  if (!result.shows_details) {
    out.add(dim(fmt::format(
        "\nThis rests on {}, prices among them; --details lists them, with each service's command.\n",
        counted(std::ssize(assumptions), "assumption"))));
    return;
  }
  out.heading("Each service at its peak");
  for (const FleetService& service : result.services) {
    if (service.report)
      out.format("  {}: {}\n    {}\n", service.name, describe_latency(*service.report),
                 shell_command(service.report->argv));
  }
  out.list("Assumptions", assumptions);
}

}  // namespace

void print_report(Report& out, const FleetResult& result) {
  std::vector<std::string> racks;
  for (const FleetRacks& each : result.racks) {
    if (each.count > 0)
      racks.push_back(fmt::format("{} of {}", counted(each.count, "rack"), each.system.name));
  }
  if (racks.empty()) return;
  const int needed = result.sum(&FleetRacks::needed);
  out.format("{}\n", bold(fmt::format("{} on {}: {} of {} GPUs at the peak, for {} an hour",
                                      counted(std::ssize(result.services), "service"), join(racks, " and "),
                                      show_count(result.gpus()), show_count(result.gpus_paid()),
                                      show_dollars(result.cost / kDollarPerHour))));
  if (needed != result.sum(&FleetRacks::count))
    out.format("All services {} {}.\n", needed < result.sum(&FleetRacks::count) ? "would fit" : "need",
               counted(needed, "rack"));
  if (result.survives != Part::none)
    out.format("There are spares for the loss of any one {}.\n", name_of(result.survives));
  out.add("\n");
  print_fleet_seats(out, result);
  out.list("Falls short", result.shortfalls());
  out.list("Not served", result.outcome().losses);
  if (result.failure) print_fleet_failure(out, result, *result.failure);
  print_fleet_day(out, result);
  print_fleet_bursts(out, result);
  print_fleet_bill(out, result);
  print_fleet_building(out, result);
  print_fleet_details(out, result);
  print_export(out, result.exported);
}

}  // namespace racktwin
