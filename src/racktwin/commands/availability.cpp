#include "racktwin/commands/availability.hpp"

#include <algorithm>

#include "racktwin/hardware/unvalidated.hpp"
#include "racktwin/placement/placement.hpp"
#include "racktwin/questions/timed_faults.hpp"
#include "racktwin/reliability/start_time.hpp"

namespace racktwin {
namespace {

constexpr int kNarrowWorker = 8;
constexpr const char* kServerSystem = "hgx-b200";

struct Alternative {
  std::string name;
  AvailabilityStudy study;
};

int gpus_needed(const AvailabilityStudy& study) {
  const Deployment& deployment = study.deployment;
  return round_up(gpus_spanned(deployment.shapes(), deployment.replicas, study.system.gpus_per_domain()),
                  study.system.tray.gpus);
}

bool fits(const AvailabilityStudy& study) {
  return copies_that_fit(study.deployment.shapes(), usable_gpus_per_domain(study.system, {}, study.gpus),
                         study.system.gpus_per_domain()) >= study.deployment.replicas;
}

// Only a worker's width bears on its faults.
AvailabilityStudy with_workers(AvailabilityStudy study, int workers, int width) {
  study.deployment = Deployment::aggregated({{workers, Layout{.dp = width, .ep = width}}});
  study.start_times = {study.start_times.back()};
  return study;
}

void add_spare_alternatives(const AvailabilityStudy& asked, std::vector<Alternative>& all) {
  const int domain = asked.system.gpus_per_domain();
  const int needed = gpus_needed(asked);
  // Workers that do not fill their domains leave spares in any cluster.
  if (needed < asked.gpus && needed < asked.deployment.gpus() + asked.system.tray.gpus) {
    all.emplace_back("no spares", asked).study.gpus = needed;
  } else if (asked.gpus + domain <= kMostGpus) {
    all.emplace_back("a spare NVLink domain", asked).study.gpus += domain;
  }
  if (asked.deployment.is_split()) return;
  const Layout& layout = asked.deployment.decoding().pool.layout;
  const int most = copies_that_fit(std::vector{Pool{1, layout}},
                                   usable_gpus_per_domain(asked.system, {}, asked.gpus), domain);
  if (most * layout.gpus() > asked.deployment.gpus()) {
    all.emplace_back("spares put to work", asked).study.deployment = Deployment::aggregated({{most, layout}});
  } else if (needed < asked.gpus && asked.gpus <= domain && asked.gpus % most == 0) {
    all.emplace_back("spares put to work", with_workers(asked, most, asked.gpus / most));
  }
}

void add_width_alternatives(const AvailabilityStudy& asked, std::vector<Alternative>& all) {
  const int gpus = asked.deployment.gpus();
  const int width = asked.deployment.decoding().pool.layout.gpus();
  if (width > kNarrowWorker && gpus % kNarrowWorker == 0)
    all.emplace_back("narrow workers", with_workers(asked, gpus / kNarrowWorker, kNarrowWorker));
  const int widest = std::min(gpus, asked.system.gpus_per_domain());
  if (width < widest && gpus % widest == 0)
    all.emplace_back("wide workers", with_workers(asked, gpus / widest, widest));
}

std::vector<Alternative> alternatives_to(const AvailabilityStudy& asked) {
  std::vector<Alternative> all;
  add_spare_alternatives(asked, all);
  add_width_alternatives(asked, all);
  const bool is_rack = asked.system.nvlink.switch_trays > 0;
  all.emplace_back(is_rack ? "8-GPU servers" : "NVLink racks", asked).study.system =
      load_system(is_rack ? kServerSystem : kDefaultSystem);
  if (is_rack && asked.link_failure == LinkFailure::degrade)
    all.emplace_back("lost links stop work", asked).study.link_failure = LinkFailure::stop;
  return all;
}

AvailabilityCase case_of(std::string name, const AvailabilityStudy& study) {
  return {std::move(name),         study.system.name, to_string(study.deployment),
          study.deployment.gpus(), study.gpus,        simulate_availability(study)};
}

std::vector<std::string> assumptions_of(const AvailabilityRequest& request, const AvailabilityStudy& study) {
  std::vector<std::string> lines = {
      kFailureRateAssumption,
      "faults are independent, spares fail as often as GPUs in use, and no repair waits for another",
      "power, cooling and planned maintenance never stop a worker",
      "an alternative restarts as fast as the deployment asked about; its speed, and whether it holds the "
      "model, are not judged"};
  if (request.setup.model.model.empty())
    lines.emplace_back("loading weights takes no time; give a MODEL to count it");
  if (study.system.nvlink.switch_trays > 0 && study.link_failure == LinkFailure::degrade)
    lines.emplace_back(
        "a lost link or switch tray stops nothing, and its bandwidth is not counted; see --link-failure");
  std::ranges::move(assumed_figures(study.rates, {"gpu.", "host.", "network.", "software.", "link.",
                                                  "switch_tray.", "rack.", "serving.detection",
                                                  "serving.engine_start", "serving.load_bandwidth"}),
                    std::back_inserter(lines));
  return lines;
}

}  // namespace

void declare(Schema& schema, AvailabilityRequest& request) {
  schema.about("Simulate years of failures and repairs, and the worth of spares",
               "racktwin availability deepseek-r1 --workers 2xdep32");
  ServingSetup& setup = request.setup;
  schema.group("Model");
  declare_model_name(schema, setup.model.model);
  declare_formats(schema, setup.model, kPrecisionHelp, {"MODEL"});
  setup.deployment.declare_pools(schema);
  schema.group("Machine");
  declare_system(schema, setup.system);
  declare_budget(schema, setup.machine.budget);
  schema.group("Failures");
  declare_failure_rates(schema, setup.failure_rates);
  declare_link_failure(schema, setup.link_failure);
  schema.count("--years", "Years to simulate (default: enough for about 200,000 faults)", request.years,
               kFewestYears, kMostYears);
  schema.seed(request.seed);
}

AvailabilityResult availability(const AvailabilityRequest& request) {
  const ServingSetup& setup = request.setup;
  const Deployment deployment = setup.deployment.resolve();
  AvailabilityStudy study{.system = system_named(setup.system),
                          .deployment = deployment,
                          .link_failure = setup.link_failure,
                          .rates = resolve_failure_rates(setup.failure_rates),
                          .years = request.years,
                          .seed = request.seed};
  study.gpus = setup.machine.budget.on(study.system).value_or(default_cluster(study.system, deployment));
  study.start_times.assign(deployment.shapes().size(), study.rates.serving.engine_start);
  AvailabilityResult result{.failure_rates = study.rates.name, .assumptions = assumptions_of(request, study)};
  mark_unvalidated(result.assumptions, study.system);
  if (!setup.model.model.empty()) {
    const ServingQuestion question =
        resolve({.model = setup.model, .system = setup.system, .deployment = deployment}, {});
    const PricedDeployment priced(*question.service, deployment, {1, 1});
    priced.require_room_for({1, 1});
    study.start_times = start_times(study.rates.serving, priced);
    result.model = question.service->model.name;
  }
  result.restart = study.rates.serving.detection + std::ranges::max(study.start_times);
  result.asked = case_of("as asked", study);
  for (const auto& [name, other] : alternatives_to(study)) {
    if (fits(other)) result.alternatives.push_back(case_of(name, other));
  }
  return result;
}

}  // namespace racktwin
