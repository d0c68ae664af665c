#include "racktwin/planner/workers.hpp"

#include <algorithm>

#include "racktwin/core/parallel.hpp"
#include "racktwin/planner/layouts.hpp"

namespace racktwin {
namespace {

constexpr int kLargestLaneBatch = 4096;
constexpr int kSmallStepBudget = 2048;
constexpr int kLargeStepBudget = 16'384;

bool beats(const PrefillCurve& a, const PrefillCurve& b) {
  const int a_gpus = a.settings.pool.gpus();
  const int b_gpus = b.settings.pool.gpus();
  return b_gpus % a_gpus == 0 && a.capacity() / a_gpus >= b.capacity() / b_gpus &&
         a.tail_latency <= b.tail_latency * 1.1;
}

std::vector<std::optional<int>> step_budgets(std::optional<int> fixed, std::initializer_list<int> others) {
  std::vector budgets = {fixed};
  if (!fixed) budgets.insert(budgets.end(), others.begin(), others.end());
  return budgets;
}

WorkerKinds kinds_of(const Service& service, const FixedLimits& limits, const Traffic& traffic,
                     const Layout& layout) {
  WorkerKinds kinds;
  const int length = traffic.typical.input + traffic.typical.output;
  const auto holds_longest = [&](const WorkerModel& worker) {
    return worker.most_running(traffic.longest.input, traffic.longest.output) > 0;
  };
  const auto add_decode = [&](WorkerRole role, std::optional<int> step_tokens) {
    // The batch limit takes memory, so the largest that is tried gives way where the weights leave little.
    for (const int lane_batch : {kLargestLaneBatch, 256, 16}) {
      const PoolSettings settings{
          {1, layout}, limits.decode_max_batch.value_or(lane_batch * layout.dp), step_tokens, role};
      const WorkerModel worker(service, settings, length);
      if (!holds_longest(worker)) continue;
      DecodeCurve curve = decode_curve(worker, settings, traffic);
      if (!curve.points.empty()) kinds.decode.push_back(std::move(curve));
      return;
    }
  };
  for (const auto budget : step_budgets(limits.decode_max_step_tokens, {kSmallStepBudget}))
    add_decode(WorkerRole::aggregated, budget);
  if (traffic.typical.output == 1) return kinds;
  add_decode(WorkerRole::decode, limits.decode_max_step_tokens);
  for (const auto budget :
       step_budgets(limits.prefill_max_step_tokens, {kSmallStepBudget, kLargeStepBudget})) {
    const PoolSettings settings{{1, layout}, limits.prefill_max_batch, budget, WorkerRole::prefill};
    const WorkerModel worker(service, settings, traffic.typical.input);
    if (holds_longest(worker)) kinds.prefill.push_back(prefill_curve(worker, settings, traffic));
  }
  return kinds;
}

}  // namespace

WorkerKinds worker_kinds(const Service& service, const PlanQuestion& question) {
  const Traffic traffic = traffic_of(question.load, question.targets, service.model.max_context);
  const std::vector<Layout> layouts =
      candidate_layouts(service, question.budget(), traffic.longest.input, question.layouts);
  std::vector<WorkerKinds> each(layouts.size());
  parallel_for(layouts.size(),
               [&](std::size_t at) { each[at] = kinds_of(service, question.limits, traffic, layouts[at]); });
  WorkerKinds all{traffic};
  for (WorkerKinds& kinds : each) {
    std::ranges::move(kinds.decode, std::back_inserter(all.decode));
    std::ranges::move(kinds.prefill, std::back_inserter(all.prefill));
  }
  std::ranges::stable_sort(all.prefill, {}, [](const PrefillCurve& curve) {
    return std::pair(curve.settings.pool.gpus(), -curve.capacity().value());
  });
  std::vector<PrefillCurve> kept;
  for (PrefillCurve& curve : all.prefill) {
    if (std::ranges::none_of(kept, [&](const PrefillCurve& other) { return beats(other, curve); }))
      kept.push_back(std::move(curve));
  }
  all.prefill = std::move(kept);
  return all;
}

}  // namespace racktwin
