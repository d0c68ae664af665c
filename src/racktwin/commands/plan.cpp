#include "racktwin/commands/plan.hpp"

#include <cmath>

#include "racktwin/commands/site_power.hpp"
#include "racktwin/commands/system_planner.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/questions/reserves.hpp"

namespace racktwin {

void declare(Schema& schema, PlanRequest& request) {
  schema.about("Find the best way to serve a model, and compare systems",
               "racktwin plan deepseek-r1 --precision fastest --isl 8192 --osl 1024 --ttft 2s --tpot 20ms");
  schema.toggle("--all-layouts", "Let the best plan be one that no measured run or recipe shows",
                request.layouts.takes_untried);
  schema
      .count("--max-pp", "The deepest pipeline to try; 1 for none", request.layouts.most_stages, 1,
             kMostStages)
      .remote();
  schema
      .add("--headroom", "SHARE", "Load to spare, such as 20%", request.headroom, share_within(0, 100),
           written_share)
      .remote();
  schema
      .add("--survive", "PART", "What may fail with the targets still met: tray, rack or none",
           request.survives, parse_failing_part)
      .remote();
  schema.toggle("--details", "Also print the assumptions, and the commands that reproduce the frontier",
                request.shows_details);
  schema.toggle("--brief", "Leave out the frontier", request.is_brief).excludes({"--details"});
  declare_model(schema, request.setup.model);
  declare_load(schema, request.load);
  schema.group("Trace");
  schema.text("--trace", "FILE", "Plan for these requests, in place of a load", request.load.trace.path);
  declare_trace(schema, request.load.trace, {"--trace"});
  declare_targets(schema, request.setup.targets);
  schema.group("Machine");
  declare_systems(schema, request.systems);
  declare_serving_machine(schema, request.setup);
  schema
      .add("--site-power", "POWER", "Find the power cap and rack count that make the most of this IT power",
           request.site_power, parse_positive<Watts>)
      .excludes({"--power-cap", "--fail", "--concurrency", "--sessions", "--request-rate", "--trace"});
  declare_engine(schema, request.setup);
  declare_choices(schema, request.searched, request.left_open);
  declare_serving_export(schema, request.export_to, "the best plan");
}

PlanResult plan(const PlanRequest& request) {
  const std::vector<std::string> names = or_default(request.systems);
  check_export(request.export_to, names);
  Loader loader;
  if (!request.export_to.folder.empty())
    check_exportable(loader.system(names.front()), request.survives == Part::rack);
  for (const std::string& name : names) loader.system(name);
  PlanResult result{request, load_to_plan(request, loader)};
  for (const std::string& name : names) {
    ServingSetup setup = request.setup;
    setup.system = name;
    const auto plan_under = [&](const PlanRequest& asked, std::optional<Watts> cap, double from, double to) {
      setup.machine.power_cap = cap;
      return plan_on_system(asked, setup, result.load, loader, [&](double done) {
        report_progress("Planning", (static_cast<double>(result.systems.size()) + std::lerp(from, to, done)) /
                                        static_cast<double>(names.size()));
      });
    };
    if (!request.site_power) {
      result.systems.push_back(plan_under(request, request.setup.machine.power_cap, 0, 1));
      continue;
    }
    constexpr double kSweepsProgress = 0.9;
    PlanRequest bare = request;
    bare.is_bare = true;
    const System& system = loader.system(name);
    const CapSweep sweep =
        sweep_caps(system, setup.machine.budget.on(system).value_or(kDefaultBudget), *request.site_power,
                   [&](std::optional<Watts> cap, double from, double to) {
                     return plan_under(bare, cap, kSweepsProgress * from, kSweepsProgress * to);
                   });
    const Watts cap = sweep.caps[sweep.best].cap;
    result.systems.push_back(plan_under(
        request, cap < system.gpu.max_power ? std::optional(cap) : std::nullopt, kSweepsProgress, 1));
    result.systems.back().sweep = sweep;
  }
  report_progress("Planning", 1);
  const std::optional<PlanReport>& best = result.systems.front().best;
  if (best && !request.export_to.folder.empty())
    result.exported = export_serving(request.export_to, best->question, *best, best->argv);
  return result;
}

std::vector<PlanComparison> PlanResult::comparisons() const {
  std::vector<const PlanReport*> met;
  for (const SystemPlans& plans : systems) {
    if (plans.best && plans.best->energy_per_token() && plans.best->cost_per_million())
      met.push_back(&*plans.best);
  }
  std::vector<PlanComparison> all;
  for (const PlanReport* plan : met) {
    const PlanReport& base = *met.back();
    if (plan == &base) break;
    all.push_back({plan->context.system, base.context.system,
                   plan->output_per_gpu_paid() / base.output_per_gpu_paid(),
                   *base.energy_per_token() / *plan->energy_per_token()});
    if (plan->cost() > DollarsPerSecond())
      all.back().per_dollar = *base.cost_per_million() / *plan->cost_per_million();
  }
  return all;
}

std::string SystemPlans::refusal() const {
  if (!no_fit.empty()) return no_fit;
  std::string text =
      fmt::format("no plan {}meets the targets on {}", untried ? "with evidence " : "", context.system);
  if (nearest) {
    const std::vector<std::string> objections = nearest->objections();
    text +=
        "; at the nearest, " + (objections.empty() ? "they hold on one seed, but not with the margin, "
                                                     "headroom or spares that a plan needs; raise the budget"
                                                   : join(objections, "; "));
  }
  if (!mend.empty()) text += "; " + mend;
  if (untried)
    text +=
        fmt::format("; {} is untried but does, and --all-layouts accepts it", to_string(untried->deployment));
  return text;
}

Outcome PlanResult::outcome() const {
  Outcome outcome{.is_no = std::ranges::none_of(
                      systems, [](const SystemPlans& plans) { return plans.best.has_value(); })};
  for (const SystemPlans& plans : systems) {
    for (const std::string& loss : plans.losses())
      outcome.losses.push_back(systems.size() > 1 ? plans.context.system + ": " + loss : loss);
  }
  if (!request.export_to.folder.empty() && !exported)
    outcome.warnings = {"nothing was exported, as there is no best plan"};
  if (!outcome.is_no) return outcome;
  for (const SystemPlans& plans : systems) {
    outcome.warnings.push_back(plans.refusal());
  }
  return outcome;
}

}  // namespace racktwin
