#include "racktwin/planner/question.hpp"

#include <algorithm>

namespace racktwin {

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
