#include "racktwin/commands/plan.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/serving.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

Json plan_json(const PlanReport& plan) {
  Json json = serving_json(plan);
  json["concurrency"] = plan.load.concurrency;
  json["argv"] = plan.argv;
  return json;
}

Json choice_json(const CapChoice& choice) {
  return {{"power_cap_w", choice.cap.value()},
          {"racks", choice.racks},
          {"gpus", choice.gpus},
          {"copies", choice.copies},
          {"provisioned_kw", rounded(choice.provisioned / kKilowatt)},
          {"power_kw", rounded(choice.drawn / kKilowatt)},
          {"output_tok_s", rounded(choice.output.value())}};
}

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
    out.add(
        dim("  Copies of the plan above, provisioned for every GPU at its cap. Cooling and brief peaks are "
            "extra;\n  `racktwin site` counts them. More racks cost more: this is the most output, not the "
            "cheapest.\n"));
  }
}

std::string cost_cell(const PlanReport& plan) {
  return plan.cost_per_million() ? show_dollars(plan.cost_per_million()->value()) : "-";
}

void print_frontier(Report& out, const SystemPlans& plans) {
  if (plans.frontier.empty()) return;
  TextTable table("lrlrrrrrrr");
  table.header(
      {"", "", "deployment", "GPUs", "clients", "tok/s/user", "TTFT", "tok/s", "tok/s/GPU", "$/M tok"});
  int number = 0;
  for (const PlanReport& plan : plans.frontier) {
    table.row({plans.best && plan.argv == plans.best->argv ? "*" : "", std::to_string(++number),
               to_string(plan.deployment), show_count(plan.gpus()),
               plan.load.concurrency ? show_count(*plan.load.concurrency) : "-",
               plan.output_per_user() ? show(plan.output_per_user()->value()) : "-",
               show_mean(plan.measurement.ttft), show(plan.output().value()),
               show(plan.output_per_gpu().value()), cost_cell(plan)});
  }
  out.format("\n  Frontier of throughput against each user's speed (prefill + decode{})\n",
             plans.best ? "; * is the best plan" : "");
  out.add(table);
}

void print_frontier_commands(Report& out, const SystemPlans& plans) {
  if (plans.frontier.empty()) return;
  int number = 0;
  out.add("\n");
  for (const PlanReport& plan : plans.frontier)
    out.add(dim(fmt::format("  {:>2}  {}\n", ++number, shell_command(plan.argv))));
}

void print_system(Report& out, const SystemPlans& plans) {
  out.heading(describe(plans.context));
  const PlanReport* plan = plans.chosen();
  if (plan == nullptr) {
    out.format("  No plan: {}\n", plans.no_fit);
    return;
  }
  const std::string clients =
      plan->load.concurrency ? fmt::format(", for {} clients", show_count(*plan->load.concurrency)) : "";
  out.format("  {} {}{}\n", bold(plans.best ? "Best plan:" : "No plan meets the targets. Nearest:"),
             describe(plan->deployment), clients);
  if (!plans.best) out.format("  Shortfall: {}\n", join(plan->shortfalls(), "; "));
  out.format("  TTFT {}, TPOT {} (means); {} candidates screened, {} simulated\n\n",
             show_mean(plan->measurement.ttft), show_mean(plan->measurement.tpot),
             show_count(plans.evaluated), plans.simulated);
  print_totals(out, *plan);
  out.format("\n  {}\n", shell_command(plan->argv));
  print_frontier(out, plans);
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

Json to_json(const PlanResult& result) {
  Json results = Json::array();
  for (const SystemPlans& plans : result.systems) {
    Json& json = results.emplace_back(Json{{"system", plans.context.system},
                                           {"evaluated", plans.evaluated},
                                           {"simulated", plans.simulated},
                                           {"exhaustive", plans.exhaustive},
                                           {"best", plans.best ? plan_json(*plans.best) : Json()},
                                           {"nearest", plans.nearest ? plan_json(*plans.nearest) : Json()},
                                           {"frontier", Json::array()},
                                           {"error", or_null(plans.no_fit)},
                                           {"losses", plans.losses()},
                                           {"ties", plans.ties},
                                           {"hints", plans.hints}});
    for (const PlanReport& each : plans.frontier) json["frontier"].push_back(plan_json(each));
    if (!plans.sweep) continue;
    Json& site = json["site"];
    if (!plans.best) continue;
    site = choice_json(plans.sweep->caps[plans.sweep->best]);
    for (const CapChoice& choice : plans.sweep->caps) site["caps"].push_back(choice_json(choice));
  }
  Json json = {{"objective", result.is_for_cheapest() ? "cheapest" : "most_output"},
               {"model", result.systems.front().context.model},
               {"load", result.load.recording ? Json() : load_json(result.load)},
               {"targets", targets_json(result.request.setup.targets)},
               {"results", results},
               {"comparisons", Json::array()}};
  for (const PlanComparison& each : result.comparisons()) {
    json["comparisons"].push_back({{"system", each.system},
                                   {"baseline", each.baseline},
                                   {"tokens_per_gpu_paid_ratio", rounded(each.per_gpu_paid)},
                                   {"tokens_per_joule_ratio", rounded(each.per_joule)},
                                   {"tokens_per_usd_ratio", rounded(each.per_dollar)}});
  }
  if (result.request.site_power) json["site_power_kw"] = in_units(result.request.site_power, kKilowatt);
  add_export(json, result.exported);
  return json;
}

void print_report(Report& out, const PlanResult& result) {
  if (std::ranges::none_of(result.systems, &SystemPlans::chosen)) return;
  const std::optional<int> budget = result.systems.front().budget;
  const std::string traffic = result.load.recording
                                  ? fmt::format("{}: {} requests", result.request.load.trace.path,
                                                show_count(result.load.recording->summary().requests))
                                  : describe(result.load);
  const bool is_one_budget =
      std::ranges::all_of(result.systems, [&](const SystemPlans& plans) { return plans.budget == budget; });
  const std::string scope =
      !budget ? "" : fmt::format(" from {}", is_one_budget ? show_count(*budget) + " GPUs" : "the budget");
  out.format("{}\n{}; {}\n",
             bold((result.is_for_cheapest() ? "The cheapest deployment" : "The most output") + scope),
             traffic, describe(result.request.setup.targets));
  std::vector<std::string> assumptions;
  std::vector<std::string> hints;
  for (const SystemPlans& plans : result.systems) {
    print_system(out, plans);
    if (!result.request.is_brief) print_frontier_commands(out, plans);
    for (const std::string& hint : plans.hints) add_once(hints, hint);
    if (plans.chosen() == nullptr) continue;
    for (const std::string& note : plans.chosen()->assumptions) add_once(assumptions, note);
    add_once(assumptions, "prices: " + plans.context.price.basis);
  }
  out.list("Assumptions", assumptions);
  out.list("Hints", hints);
  if (result.systems.size() > 1) print_comparison(out, result);
  if (result.request.site_power) print_site_power(out, result);
  print_export(out, result.exported);
}

}  // namespace racktwin
