#include <algorithm>

#include "cli/commands.hpp"
#include "cli/launch_flags.hpp"
#include "cli/serving_flags.hpp"
#include "cli/serving_report.hpp"
#include "cli/shared_flags.hpp"
#include "cli/site_power_report.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/plan.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {
namespace {

const PlanReport* shown_plan(const SystemPlans& plans) {
  return plans.best ? &*plans.best : (plans.nearest ? &*plans.nearest : nullptr);
}

std::string cost_cell(const PlanReport& plan) {
  return plan.cost_per_million() ? show_dollars(plan.cost_per_million()->value()) : "-";
}

void print_frontier(const SystemPlans& plans) {
  if (plans.frontier.empty()) return;
  TextTable table("lrlrrrrrrr");
  table.header(
      {"", "", "deployment", "GPUs", "clients", "tok/s/user", "TTFT", "tok/s", "tok/s/GPU", "$/M tok"});
  int number = 0;
  for (const PlanReport& plan : plans.frontier) {
    const Histogram& tpot = plan.measurement.tpot;
    table.row({plans.best && plan.argv == plans.best->argv ? "*" : "", std::to_string(++number),
               to_string(plan.deployment), show_count(plan.gpus()),
               plan.concurrency ? show_count(*plan.concurrency) : "-",
               tpot.empty() ? "-" : show(kSecond / tpot.mean()), show_mean(plan.measurement.ttft),
               show(plan.output().value()), show(plan.output().value() / plan.gpus()), cost_cell(plan)});
  }
  print(fmt::format("\n  Frontier of throughput against each user's speed (prefill + decode{})\n",
                    plans.best ? "; * is the best plan" : ""));
  print(table.text());
}

void print_frontier_commands(const SystemPlans& plans) {
  if (plans.frontier.empty()) return;
  int number = 0;
  print("\n");
  for (const PlanReport& plan : plans.frontier)
    print(dim(fmt::format("  {:>2}  {}\n", ++number, shell_command(plan.argv))));
}

void print_system(const SystemPlans& plans) {
  print_heading(describe(plans.context));
  const PlanReport* plan = shown_plan(plans);
  if (plan == nullptr) {
    print(fmt::format("  No plan: {}\n", plans.no_fit));
    return;
  }
  const std::string clients =
      plan->concurrency ? fmt::format(", for {} clients", show_count(*plan->concurrency)) : "";
  print(fmt::format("  {} {}{}\n", bold(plans.best ? "Best plan:" : "No plan meets the targets. Nearest:"),
                    describe(plan->deployment), clients));
  if (!plans.best) print(fmt::format("  Shortfall: {}\n", join(plan->shortfalls(), "; ")));
  print(fmt::format("  TTFT {}, TPOT {} (means); {} candidates screened, {} simulated\n\n",
                    show_mean(plan->measurement.ttft), show_mean(plan->measurement.tpot),
                    show_count(plans.evaluated), plans.simulated));
  print_totals(*plan);
  print(fmt::format("\n  {}\n", shell_command(plan->argv)));
  print_frontier(plans);
  print_list("Not served", plans.losses);
}

// Ratios are against the last system that meets the targets. One that misses them has none.
void print_comparison(const PlanResult& result) {
  const SystemPlans* baseline = nullptr;
  for (const SystemPlans& plans : result.systems) baseline = plans.best ? &plans : baseline;
  TextTable table("lrrrrrrrrl");
  table.header({"", "GPUs", "TTFT", "TPOT", "tok/s", "tok/s/GPU", "kW", "J/token", "$/M tok", ""});
  std::vector<std::string> ratios;
  for (const SystemPlans& plans : result.systems) {
    const PlanReport* plan = shown_plan(plans);
    if (plan == nullptr || plan->output() == PerSecond()) {
      table.row({plans.context.system, "", "", "", "", "", "", "", "", "does not fit"});
      continue;
    }
    const double per_gpu = plan->output().value() / plan->gpus();
    table.row({plans.context.system, show_count(plan->gpus()), show_mean(plan->measurement.ttft),
               show_mean(plan->measurement.tpot), show(plan->output().value()), show(per_gpu),
               show(plan->power / kKilowatt), show(plan->energy_per_token()->value()), cost_cell(*plan),
               plans.best ? "" : "misses the targets"});
    if (!plans.best || &plans == baseline) continue;
    const PlanReport& base = *baseline->best;
    ratios.push_back(fmt::format(
        "  {} against {}: {}x the tokens per GPU paid for, {}x per joule{}\n", plans.context.system,
        baseline->context.system, show(plan->output() / base.output() * base.gpus_paid / plan->gpus_paid),
        show(*base.energy_per_token() / *plan->energy_per_token()),
        plan->cost() > DollarsPerSecond()
            ? ", " + show(*base.cost_per_million() / *plan->cost_per_million()) + "x per dollar"
            : ""));
  }
  print_heading("Side by side");
  print(table.text());
  if (!ratios.empty()) print("\n" + join(ratios, ""));
}

void print_report(const PlanResult& result, const PlanRequest& request, bool with_commands) {
  const std::optional<int> budget = result.systems.front().budget;
  const std::string traffic =
      result.trace ? fmt::format("{}: {} requests", request.trace.path, show_count(result.trace->requests))
                   : describe(*result.load);
  const bool is_one_budget =
      std::ranges::all_of(result.systems, [&](const SystemPlans& plans) { return plans.budget == budget; });
  const std::string scope =
      !budget ? "" : fmt::format(" from {}", is_one_budget ? show_count(*budget) + " GPUs" : "the budget");
  print(fmt::format("{}\n{}; {}\n",
                    bold((result.is_for_cheapest ? "The cheapest deployment" : "The most output") + scope),
                    traffic, describe(result.targets)));
  std::vector<std::string> assumptions;
  std::vector<std::string> hints;
  for (const SystemPlans& plans : result.systems) {
    print_system(plans);
    if (with_commands) print_frontier_commands(plans);
    for (const std::string& hint : plans.hints) add_once(hints, hint);
    if (shown_plan(plans) == nullptr) continue;
    for (const std::string& note : shown_plan(plans)->assumptions) add_once(assumptions, note);
    add_once(assumptions, "prices: " + plans.context.price.basis);
  }
  print_list("Assumptions", assumptions);
  print_list("Hints", hints);
  if (result.systems.size() > 1) print_comparison(result);
}

class PlanCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.toggle("--all-layouts",
                 "Also try rarely measured layouts, and those that the engine is not known to run",
                 request_.layouts.beyond_engine);
    flags.count("--max-pp", "The deepest pipeline to try; 1 for none", request_.layouts.most_stages, 1,
                kMostStages);
    flags.toggle("--brief", "Leave out the commands that reproduce the frontier", is_brief_);
    declare_model(flags, request_.setup.model);
    declare_load(flags, request_.load);
    flags.group("Trace");
    flags.text("--trace", "FILE", "Plan for these requests, in place of a load", request_.trace.path);
    declare_trace(flags, request_.trace);
    declare_targets(flags, request_.setup.targets);
    flags.group("Machine");
    flags.texts("--system", "NAME", "A name or a TOML file; repeat it to compare (default gb200-nvl72)",
                request_.systems);
    declare_machine(flags, request_.setup);
    flags.add("--site-power", "POWER",
              "Find the power cap and rack count that make the most of this IT power",
              [this](const std::string& value) { site_power_ = parse_positive<Watts>(value); });
    engine_.declare(flags, request_.setup);
    launch_.declare_export(flags, "the best plan");
  }

  Exit run(const Common& common) override {
    common.refuse_both("--sessions", "--concurrency");
    if (request_.trace.path.empty()) {
      common.refuse("needs --trace", {"--speedup", "--from", "--until", "--columns", "--time-unit",
                                      "--date-order", "--block-size", "--burstiness", "--spread"});
    } else {
      common.refuse("describes a load, which --trace replaces",
                    {"--isl", "--osl", "--prefix-tokens", "--concurrency", "--requests", "--workload",
                     "--sessions", "--turns", "--turn-tokens", "--turn-delay"});
    }
    launch_.check(common, request_.systems.size());
    request_.limits = engine_.limits();
    request_.load.seed = request_.trace.seed = common.seed;
    request_.trace.request_rate = request_.load.rate;
    request_.progress = [](double done) { show_progress("Planning", done); };
    const SitePlanResult site = site_power_ ? plan_site(request_, *site_power_) : SitePlanResult();
    const PlanResult result = site_power_ ? site.plans : plan(request_);
    const bool fits = std::ranges::any_of(result.systems, shown_plan);
    const std::function<std::string()> json_of = [&] {
      return site_power_ ? to_json(site) : to_json(result);
    };
    if (!site.sweeps.empty())
      request_.setup.power_cap = site.sweeps.front().caps[site.sweeps.front().best].cap;
    launch_.write(request_, result);
    launch_.deliver(common, json_of, [&] {
      if (!fits) return;
      print_report(result, request_, !is_brief_);
      print_site_power(site);
    });
    if (common.wants_json()) {
      for (const std::string& loss : result.systems.front().losses) warn(loss);
    }
    if (result.has_answer()) return Exit::answered;
    for (const SystemPlans& plans : result.systems) {
      warn(plans.nearest ? fmt::format("no plan meets the targets on {}; at the nearest, {}",
                                       plans.context.system, join(plans.nearest->shortfalls(), "; "))
                         : plans.no_fit);
    }
    return Exit::answer_is_no;
  }

 private:
  PlanRequest request_;
  EngineFlags engine_;
  LaunchFlags launch_;
  std::optional<Watts> site_power_;
  bool is_brief_ = false;
};

}  // namespace

const CommandEntry kPlanCommand = {
    "plan", "Find the best way to serve a model, and compare systems",
    "racktwin plan deepseek-r1 --precision fastest --isl 8192 --osl 1024 --ttft 2s --tpot 20ms",
    make_command<PlanCommand>};

}  // namespace racktwin::cli
