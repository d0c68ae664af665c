#include "racktwin/commands/plan.hpp"

#include <cmath>

#include "racktwin/views/json.hpp"
#include "racktwin/views/serving.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

void print_site_power(Report& out, const PlanResult& result) {
  for (const SystemPlans& plans : result.systems) {
    const CapSweep& sweep = *plans.sweep;
    const CapChoice& best = sweep.caps[sweep.best];
    if (best.output == PerSecond()) continue;
    out.heading(fmt::format("{} of {}: {} racks capped at {:.0f} W give {} tok/s",
                            show(*result.request.site_power), plans.context.system, show_count(best.racks),
                            best.cap.value(), show(best.output.value())));
    TextTable table("lrrrrrrr");
    table.header({"", "cap", "racks", "GPUs", "at the cap", "mean draw", "tok/s/GPU", "tok/s"});
    for (const CapChoice& choice : sweep.caps) {
      const bool has_plan = choice.output > PerSecond();
      table.row({&choice == &best ? "*" : "", fmt::format("{:.0f} W", choice.cap.value()),
                 show_count(choice.racks), show_count(choice.gpus), show(choice.provisioned),
                 has_plan ? show(choice.drawn) : "",
                 has_plan ? show(choice.output.value() / static_cast<double>(choice.gpus)) : "",
                 has_plan ? show(choice.output.value()) : "no plan"});
    }
    out.add(table);
    out.add(dim(
        "  Copies of the plan above, provisioned for every GPU at its cap and for the scale-out switches, "
        "whose power\n  is assumed. Cooling and brief peaks are extra; `racktwin site` counts them. More "
        "racks cost more: this is\n  the most output, not the cheapest. No cap is tried beyond those that "
        "measurements of this GPU's family cover.\n"));
  }
}

std::string cost_cell(const PlanReport& plan) {
  return plan.cost_per_million() ? show_dollars(plan.cost_per_million()->value()) : "-";
}

void print_frontier(Report& out, const SystemPlans& plans) {
  if (plans.frontier.empty()) return;
  TextTable table("lrlrrrrrrr");
  table.header(
      {"", "", "deployment", "GPUs", "requests/s", "tok/s/user", "TTFT", "tok/s", "tok/s/GPU", "$/M tok"});
  int number = 0;
  for (const PlanReport& plan : plans.frontier) {
    table.row({plans.best && plan.argv == plans.best->argv ? "*" : "", std::to_string(++number),
               to_string(plan.deployment), show_count(plan.gpus()), show(plan.requests().value()),
               plan.output_per_user() ? show(plan.output_per_user()->value()) : "-",
               show_mean(plan.measurement.ttft), show(plan.output().value()),
               show(plan.output_per_gpu().value()), cost_cell(plan)});
  }
  out.format("\n  Throughput against each user's speed{}\n",
             plans.best ? "; only *, the best plan, is confirmed" : "");
  out.add(table);
}

void print_cliff(Report& out, const SystemPlans& plans) {
  if (plans.cliff.empty()) return;
  const auto& longest = std::ranges::max_element(plans.cliff, {}, [](const CliffCurve& curve) {
                          return curve.points.size();
                        })->points;
  std::vector<std::string> header = {"sessions"};
  for (const CliffCurve::Point& point : longest) header.push_back(show_count(point.sessions));
  TextTable table("l" + std::string(longest.size(), 'r'));
  table.header(header);
  for (const CliffCurve& curve : plans.cliff) {
    std::vector row = {to_string(curve.tiers)};
    for (const CliffCurve::Point& point : curve.points)
      row.push_back(
          fmt::format("{}{} ({:.0f}%)", point.holds ? "" : "!", show(point.ttft), 100 * point.hit_ratio));
    row.resize(header.size());
    table.row(std::move(row));
  }
  out.add(
      "\n  Mean TTFT (and prefix hits) on these GPUs for each --cache-tiers, roughly; ! misses a target\n");
  out.add(table);
}

void print_frontier_commands(Report& out, const SystemPlans& plans) {
  if (plans.frontier.empty()) return;
  int number = 0;
  out.add("\n");
  for (const PlanReport& plan : plans.frontier)
    out.add(dim(fmt::format("  {:>2}  {}\n", ++number, shell_command(plan.argv))));
}

std::string show_gain(double ratio, bool is_for_cheapest) {
  if (ratio == 0) return "no plan";
  const double change = is_for_cheapest ? 1 / ratio - 1 : ratio - 1;
  if (std::abs(change) < 0.005) return "the same";
  return fmt::format("{:+.0f}% {}", 100 * change, is_for_cheapest ? "GPUs" : "output");
}

std::string describe_loss(const AfterLoss& loss) {
  const std::string mend = fmt::format("; --survive {} sizes for that", name_of(loss.part));
  if (!loss.left) return "nothing serves until its workers restart" + mend;
  const std::string left = to_string(loss.left->deployment) + " is left, and ";
  const bool has_targets = loss.left->targets != Targets();
  if (loss.holds) return left + (has_targets ? "meets the targets" : "carries this load");
  if (loss.left->meets_targets())
    return left + (has_targets ? "may miss the targets" : "may not carry this load") + mend;
  return left + (has_targets ? "misses the targets" : "cannot carry this load") + mend;
}

std::string describe_spread(const SystemPlans& plans) {
  if (plans.fails_when_spread) return "long requests would miss the targets at any rate";
  const PlanReport& spread = *plans.spread;
  const std::string carried = show(spread.requests().value()) + " requests a second";
  return spread.meets_targets() ? carried
                                : fmt::format("{}, but {}", carried, join(spread.shortfalls(), "; "));
}

std::string describe_limit(const PlanReport& plan) {
  constexpr double kBinding = 0.7;
  const double first_token = target_ratio(plan.measurement, {.ttft = plan.targets.ttft});
  const double token = target_ratio(plan.measurement, {.tpot = plan.targets.tpot});
  if (std::max(first_token, token) < kBinding) return plan.bottleneck.reason;
  return fmt::format("the {} target; {}", token > first_token ? "TPOT" : "TTFT", plan.bottleneck.reason);
}

std::string describe_size(const PlanReport& plan) {
  const std::string sessions =
      plan.sessions() ? counted(std::llround(*plan.sessions()), "open session") + ", " : "";
  return fmt::format("{}, {}: {}{} requests and {} output tokens a second, for {} an hour",
                     counted(plan.racks, "rack"), counted(plan.gpus(), "GPU"), sessions,
                     show(plan.requests().value()), show(plan.output().value()),
                     show_dollars(plan.cost() / kDollarPerHour));
}

std::string describe_settings(const PlanReport& plan) {
  const ServingOptions& options = plan.question.service->options;
  std::vector<std::string> parts = {plan.context.engine,
                                    fmt::format("{} weights", name_of(plan.context.weights)),
                                    fmt::format("{} cache", name_of(plan.context.cache))};
  if (options.spec_tokens > 0)
    parts.push_back(fmt::format("{}, assumed to gain {} tokens a step", counted(options.spec_tokens, "draft"),
                                show(options.accept_length())));
  if (plan.measurement.blocks > 0)
    parts.push_back(fmt::format("{} routing, prefixes in {}", options.router, to_string(options.tiers)));
  return join(parts, ", ");
}

void print_answer(Report& out, const PlanResult& result, const SystemPlans& plans) {
  const PlanReport& plan = *plans.chosen();
  TextTable table("ll");
  if (!plans.best) table.row({"Nearest", describe_size(plan)});
  table.row({"Deployment", in_words(plan.deployment)});
  table.row({"Settings", describe_settings(plan)});
  table.row({"Evidence", describe_evidence(plan)});
  table.row({"Latency", describe_latency(plan)});
  if (plan.cost_per_million()) {
    table.row({"Cost and power",
               fmt::format("{} per million output tokens, for {} at {} an hour; {}", cost_cell(plan),
                           counted(plan.gpus_paid, "GPU"),
                           show_dollars(plan.context.price.per_gpu / kDollarPerHour), show(plan.power))});
  }
  if (plans.capacity)
    table.row(
        {"Holds up to",
         fmt::format("{} requests a second, under Poisson arrivals, on seeds that the search did not use",
                     show(plans.capacity->value()))});
  if (plans.spread || plans.fails_when_spread) table.row({"With lengths spread", describe_spread(plans)});
  for (const AfterLoss& loss : plans.after_loss) {
    if (loss.part == Part::tray || plan.racks > 1)
      table.row({fmt::format("If a {} fails", name_of(loss.part)), describe_loss(loss)});
  }
  if (plans.recovers_from_cold)
    table.row({"After an outage", *plans.recovers_from_cold
                                      ? "the caches fill again under the whole load"
                                      : "cache misses sustain themselves; readmit sessions gradually, or add "
                                        "a tier that holds them all"});
  table.row({"Limited by", describe_limit(plan)});
  std::vector<std::string> gains;
  gains.reserve(plans.gains.size());
  for (const Gain& gain : plans.gains)
    gains.push_back(
        fmt::format("{} {}: {}", gain.option, gain.value, show_gain(gain.ratio, result.is_for_cheapest())));
  if (!gains.empty()) table.row({"Other choices, roughly", join(gains, "; ")});
  if (plans.untried) {
    table.row({"Untried", fmt::format("{}: {}", to_string(plans.untried->deployment),
                                      plans.best ? show_gain(plans.untried_gain, result.is_for_cheapest()) +
                                                       ", but nothing shows that it runs so"
                                                 : describe_size(*plans.untried))});
  }
  out.add(table);
  out.format("\n  {}\n", shell_command(plan.argv));
}

void print_system(Report& out, const PlanResult& result, const SystemPlans& plans) {
  const std::string subject = fmt::format("{} on {}", plans.context.model, plans.context.system);
  out.heading(plans.best ? fmt::format("{}: {}", subject, describe_size(*plans.best))
                         : fmt::format("{}: {}", plans.context.model, plans.refusal()));
  if (plans.chosen() == nullptr) {
    if (plans.untried) out.format("  {}\n", shell_command(plans.untried->argv));
    return;
  }
  print_answer(out, result, plans);
  if (!result.request.is_brief) print_frontier(out, plans);
  if (!result.request.is_brief) print_cliff(out, plans);
  if (result.request.shows_details) {
    print_frontier_commands(out, plans);
    out.format("\n  {} candidates screened, {} simulated\n\n", show_count(plans.evaluated), plans.simulated);
    print_totals(out, *plans.chosen());
  }
  out.list("Not served", plans.losses());
}

void print_comparison(Report& out, const PlanResult& result) {
  TextTable table("lrrrrrrrrl");
  table.header({"", "GPUs", "TTFT", "TPOT", "tok/s", "tok/s/GPU", "kW", "J/token", "$/M tok", ""});

  for (const SystemPlans& plans : result.systems) {
    const PlanReport* plan = plans.chosen();
    if (plan == nullptr || plan->output() == PerSecond()) {
      table.row({plans.context.system, "", "", "", "", "", "", "", "", "does not fit"});
      continue;
    }

    table.row({plans.context.system, show_count(plan->gpus()), show_mean(plan->measurement.ttft),
               show_mean(plan->measurement.tpot), show(plan->output().value()),
               show(plan->output_per_gpu().value()), show(plan->power / kKilowatt),
               show(plan->energy_per_token()->value()), cost_cell(*plan),
               plans.best ? "" : "misses the targets"});
  }
  out.heading("Side by side");
  out.add(table);
  const std::vector<PlanComparison> comparisons = result.comparisons();
  if (!comparisons.empty()) out.add("\n");
  for (const PlanComparison& each : comparisons) {
    out.format("  {} against {}: {}x the tokens per GPU paid for, {}x per joule{}\n", each.system,
               each.baseline, show(each.per_gpu_paid), show(each.per_joule),
               each.per_dollar ? ", " + show(*each.per_dollar) + "x per dollar" : "");
  }
}

}  // namespace

void print_report(Report& out, const PlanResult& result) {
  if (std::ranges::none_of(result.systems, [](const SystemPlans& plans) { return plans.no_fit.empty(); }))
    return;
  const std::optional<int> budget = result.systems.front().budget;
  const std::int64_t skipped = result.load.recording ? result.load.recording->summary().skipped_rows() : 0;
  const std::string traffic =
      result.load.recording
          ? fmt::format("{}: {} requests", result.request.load.trace.path,
                        show_count(result.load.recording->summary().requests)) +
                (skipped > 0 ? fmt::format(", beside {} skipped", counted(skipped, "row")) : "")
          : describe(result.load);
  const bool is_one_budget =
      std::ranges::all_of(result.systems, [&](const SystemPlans& plans) { return plans.budget == budget; });
  const std::string scope =
      !budget ? "" : fmt::format(" from {}", is_one_budget ? counted(*budget, "GPU") : "the budget");
  out.format(
      "{} for {}; {}\n", ((result.is_for_cheapest() ? "The cheapest deployment" : "The most output") + scope),
      traffic,
      describe(result.request.setup.targets) +
          (result.request.headroom > 0 ? fmt::format("; {} to spare", show_percent(result.request.headroom))
                                       : ""));
  std::vector<std::string> assumptions;
  std::vector<std::string> hints;
  for (const SystemPlans& plans : result.systems) {
    print_system(out, result, plans);
    for (const std::string& hint : plans.hints) add_once(hints, hint);
    if (plans.chosen() == nullptr) continue;
    for (const std::string& note : plans.chosen()->assumptions) add_once(assumptions, note);
    add_once(assumptions, "prices: " + plans.context.price.basis);
  }
  if (result.request.shows_details) {
    out.list("Assumptions", assumptions);
  } else if (!assumptions.empty()) {
    hints.push_back(fmt::format("this rests on {}, prices among them; --details lists them",
                                counted(std::ssize(assumptions), "assumption")));
  }
  out.list("Hints", hints);
  if (result.systems.size() > 1) print_comparison(out, result);
  if (result.request.site_power) print_site_power(out, result);
  print_export(out, result.exported);
}

}  // namespace racktwin
