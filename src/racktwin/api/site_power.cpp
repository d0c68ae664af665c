#include "racktwin/api/site_power.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/facility/gpu_power.hpp"

namespace racktwin {
namespace {

// Caps fall in twelfths of the rating.
constexpr int kCapSteps = 12;
constexpr int kMostCaps = 9;
constexpr double kMostCopies = 1e9;

void check_request(const PlanRequest& request) {
  if (request.setup.power_cap) throw InputError("--site-power chooses the cap; remove --power-cap");
  if (!request.setup.faults.empty()) throw InputError("--site-power plans a healthy site; remove --fail");
  if (request.load.concurrency || request.load.rate || !request.trace.path.empty()) {
    throw InputError("--site-power finds the most output; remove --concurrency, --request-rate and --trace");
  }
}

CapChoice fill_site(const System& system, int budget, Watts cap, Watts site_power) {
  const Watts each = wall_power_per_gpu(system, rack_design(system), cap) * budget;
  CapChoice choice{.cap = cap, .copies = static_cast<int>(std::min(site_power / each, kMostCopies))};
  choice.gpus = std::int64_t{choice.copies} * budget;
  choice.racks = divide_up<std::int64_t>(choice.gpus, system.gpus_per_rack());
  choice.provisioned = each * choice.copies;
  return choice;
}

// Adds one system's sweep and its best plan. Stops once two caps in a row have done worse than the best.
void sweep_caps(PlanRequest request, const std::string& name, SitePlanResult& result) {
  const System system = with_origin("--system", [&] { return load_system(name); });
  const int budget = request.setup.budget.on(system).value_or(kDefaultBudget);
  const auto progress = request.progress;
  request.systems = {name};
  CapSweep sweep{.system = system.name};
  PlanResult best;
  for (int step = 0; step < kMostCaps && (sweep.caps.empty() || sweep.caps.size() < sweep.best + 3); ++step) {
    const Watts rating = system.gpu.max_power;
    const Watts cap =
        step == 0 ? rating : Watts(10 * std::round(rating.value() * (kCapSteps - step) / kCapSteps / 10));
    if (cap < least_power_cap(system.gpu)) break;
    CapChoice choice = fill_site(system, budget, cap, result.site_power);
    if (choice.copies == 0) continue;
    if (step > 0) request.setup.power_cap = cap;
    request.progress = [&](double done) { progress((step + done) / (kMostCaps + 1)); };
    PlanResult found = plan(request);
    if (const auto& chosen = found.systems.front().best) {
      choice.output = chosen->output() * choice.copies;
      choice.drawn = chosen->power * choice.copies;
    }
    if (sweep.caps.empty() || choice.output > sweep.caps[sweep.best].output) {
      sweep.best = sweep.caps.size();
      best = std::move(found);
    }
    sweep.caps.push_back(choice);
  }
  if (sweep.caps.empty()) {
    throw Infeasible("{} cannot feed {} GPUs of {} under any cap tried; raise --site-power, or lower --gpus",
                     show(result.site_power), budget, system.name);
  }
  best.systems.insert(best.systems.begin(), result.plans.systems.begin(), result.plans.systems.end());
  result.plans = std::move(best);
  result.sweeps.push_back(std::move(sweep));
}

ResultJson choice_json(const CapChoice& choice) {
  return {{"power_cap_w", choice.cap.value()},
          {"racks", choice.racks},
          {"gpus", choice.gpus},
          {"copies", choice.copies},
          {"provisioned_kw", rounded(choice.provisioned / kKilowatt)},
          {"power_kw", rounded(choice.drawn / kKilowatt)},
          {"output_tok_s", rounded(choice.output.value())}};
}

}  // namespace

SitePlanResult plan_site(const PlanRequest& request, Watts site_power) {
  check_request(request);
  SitePlanResult result{.site_power = site_power};
  for (const std::string& name :
       request.systems.empty() ? std::vector<std::string>{kDefaultSystem} : request.systems) {
    sweep_caps(request, name, result);
  }
  request.progress(1);
  return result;
}

std::string to_json(const SitePlanResult& result) {
  ResultJson json = ResultJson::parse(to_json(result.plans));
  json["site_power_kw"] = rounded(result.site_power / kKilowatt);
  for (std::size_t at = 0; at < result.sweeps.size(); ++at) {
    const CapSweep& sweep = result.sweeps[at];
    ResultJson& site = json["results"][at]["site"];
    if (!result.plans.systems[at].best) continue;
    site = choice_json(sweep.caps[sweep.best]);
    for (const CapChoice& choice : sweep.caps) site["caps"].push_back(choice_json(choice));
  }
  return json_document(json);
}

}  // namespace racktwin
