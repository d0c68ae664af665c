#include "racktwin/planner/question.hpp"

#include <algorithm>
#include <numeric>

#include "racktwin/serving/serve.hpp"

namespace racktwin {

int PlanQuestion::budget() const {
  return usable.empty() ? kMostGpus : std::reduce(usable.begin(), usable.end());
}

Plan Trials::run(const Deployment& deployment, const Workload& load, const Hopeless& is_hopeless) {
  const PricedDeployment priced(service_, deployment, typical_lengths(load));
  Plan plan{deployment, load, serve(priced, load, targets_, {}, is_hopeless)};
  ++count_;
  requests_ += plan.measurement.simulated;
  return plan;
}

std::vector<Plan> pareto_frontier(std::vector<Plan> plans,
                                  const std::function<double(const Plan&)>& throughput_of) {
  std::ranges::stable_sort(
      plans, {}, [&](const Plan& plan) { return std::pair(-throughput_of(plan), plan.token_time()); });
  std::vector<Plan> frontier;
  for (Plan& plan : plans) {
    if (frontier.empty() || plan.token_time() < frontier.back().token_time())
      frontier.push_back(std::move(plan));
  }
  return frontier;
}

}  // namespace racktwin
