#include "racktwin/planner/workers.hpp"

#include <algorithm>

#include <utility>
#include "racktwin/core/parallel.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/planner/layouts.hpp"
#include "racktwin/planner/limit.hpp"
#include "racktwin/serving/evidence.hpp"
#include "racktwin/serving/starting.hpp"

namespace racktwin {
namespace {

constexpr int kLargestLaneBatch = 4096;
constexpr int kSmallStepBudget = 2048;
constexpr int kLargeStepBudget = 16'384;

// Times the TPOT target. No point of a frontier is slower.
constexpr double kSlowestTokens = 3.2;

// A wider worker has more room for cached prefixes, and queues otherwise. So layouts are set against one
// another only where they are too many to simulate.
bool beats(const PrefillCurve& a, const PrefillCurve& b, bool across_layouts) {
  const int a_gpus = a.settings.pool.gpus();
  const int b_gpus = b.settings.pool.gpus();
  if (a.capacity() / a_gpus < b.capacity() / b_gpus) return false;
  if (across_layouts) return b_gpus % a_gpus == 0 && a.tail_latency <= b.tail_latency * 1.1;
  return a.settings.pool == b.settings.pool && a.tail_latency <= b.tail_latency &&
         a.points.back().latency <= b.points.back().latency;
}

std::vector<std::optional<int>> step_budgets(std::optional<int> fixed, std::initializer_list<int> others) {
  std::vector budgets = {fixed};
  if (!fixed) budgets.insert(budgets.end(), others.begin(), others.end());
  return budgets;
}

double spare_memory_share() {
  static const double kShare = open_settings("tuning", "table", "default").number("spare_memory_share", 0, 1);
  return kShare;
}

// The curves of one layout.
class CurveMaker {
 public:
  CurveMaker(const Service& service, const PlanQuestion& question, Among among, const Traffic& traffic,
             const Layout& layout)
      : service_(service), question_(question), among_(among), layout_(layout), curves_{traffic} {}

  WorkerCurves make() {
    const FixedLimits& limits = question_.limits;
    for (const auto budget : step_budgets(limits.decode_max_step_tokens, {kSmallStepBudget}))
      add_decode(WorkerRole::aggregated, budget);
    if (traffic().typical.output == 1) return std::move(curves_);
    add_decode(WorkerRole::decode, limits.decode_max_step_tokens);
    for (const auto budget :
         step_budgets(limits.prefill_max_step_tokens, {kSmallStepBudget, kLargeStepBudget})) {
      const PoolSettings settings{{1, layout_}, limits.prefill_max_batch, budget, WorkerRole::prefill};
      if (!is_wanted(settings)) continue;
      const WorkerModel worker = model_of(settings, traffic().typical.input);
      if (holds_longest(worker) && starts(worker, 0))
        curves_.prefill.push_back(prefill_curve(worker, settings, traffic()));
    }
    return std::move(curves_);
  }

 private:
  const Traffic& traffic() const { return curves_.traffic; }
  WorkerModel model_of(const PoolSettings& settings, int typical_tokens) {
    if (last_ && last_->role() == settings.role) return last_->with_limits(settings, typical_tokens);
    return last_.emplace(service_, settings, typical_tokens);
  }
  bool is_wanted(const PoolSettings& settings) const {
    return among_ != Among::tried || std::ranges::count(question_.layouts.as_tried, layout_) > 0 ||
           is_tried(service_, settings);
  }
  bool holds_longest(const WorkerModel& worker) const {
    const auto [input, output] = traffic().longest;
    const Bytes margin =
        among_ == Among::any ? Bytes() : spare_memory_share() * service_.platform.system.gpu.hbm;
    return worker.peak_cache(input, output) + margin <= worker.memory().cache;
  }

  bool starts(const WorkerModel& worker, int batch) const {
    const std::optional<bool> starts =
        check_start(worker, 1.0 * batch / layout_.dp / layout_.pp, layout_.pp).starts();
    return among_ == Among::any ||
           starts.value_or(question_.layouts.takes_untried || service_.platform.engine.start_rules.empty());
  }

  // The batch limit takes memory, so the largest that is tried gives way where the weights leave little.
  void add_decode(WorkerRole role, std::optional<int> step_tokens) {
    const std::optional<int>& fixed = question_.limits.decode_max_batch;
    const auto [input, output] = traffic().typical;
    PoolSettings settings{{1, layout_}, fixed, step_tokens, role};
    if (!is_wanted(settings)) return;
    std::optional<WorkerModel> roomiest;
    for (int lane_batch = kLargestLaneBatch; lane_batch >= 1; lane_batch /= 4) {
      PoolSettings smaller = settings;
      smaller.max_batch = fixed.value_or(lane_batch * layout_.dp);
      WorkerModel worker = model_of(smaller, input + output);
      if (roomiest && worker.most_running(input, output) < roomiest->most_running(input, output)) break;
      const bool is_last =
          fixed || (holds_longest(worker) && 4 * worker.most_running(input, output) > *smaller.max_batch);
      if (holds_longest(worker)) {
        roomiest = std::move(worker);
        settings = smaller;
      }
      if (is_last) break;
    }
    if (!roomiest || !starts(*roomiest, 0)) return;
    const int most =
        starts(*roomiest, roomiest->max_batch())
            ? roomiest->max_batch()
            : furthest(roomiest->max_batch(), [&](int batch) { return starts(*roomiest, batch); });
    const std::optional<Target>& tpot = question_.targets.tpot;
    DecodeCurve curve =
        decode_curve(*roomiest, settings, traffic(), most,
                     tpot && output > 1 ? std::optional(kSlowestTokens * tpot->limit) : std::nullopt);
    // Only a pipeline cares how the prefill pool is split.
    if (role == WorkerRole::decode && layout_.pp > 1 && among_ != Among::any &&
        !check_start(*roomiest, 0, layout_.pp + 1).refusals.empty())
      curves_.needs_equal_stages.push_back(layout_);
    if (!curve.points.empty()) curves_.decode.push_back(std::move(curve));
  }

  const Service& service_;
  const PlanQuestion& question_;
  Among among_;
  Layout layout_;
  WorkerCurves curves_;
  std::optional<WorkerModel> last_;
};

}  // namespace

bool is_tried(const Service& service, const PoolSettings& pool) {
  return packs_onto_trays(pool.pool.layout, service.platform.system) &&
         evidence_for(service, pool.role, pool.pool.layout) != Evidence::untried;
}

WorkerCurves worker_curves(const Service& service, const PlanQuestion& question, Among among) {
  WorkerCurves all{traffic_of(question.load, question.targets, service.model.max_context)};
  if (question.encodes_apart) {
    const WorkerModel encoder(service, {.role = WorkerRole::encode}, 1);
    all.encoder_capacity = encoder_capacity(encoder, std::exchange(all.traffic.visual, {}));
  }
  std::vector<Layout> layouts =
      candidate_layouts(service, question.budget(), all.traffic.longest.input, question.layouts);
  const Bytes least_weights = weight_bytes(service.model);
  std::erase_if(layouts, [&](const Layout& layout) {
    return least_weights >
           layout.gpus() * (service.platform.system.gpu.hbm + service.options.offloaded_weights);
  });
  std::vector<WorkerCurves> each(layouts.size());
  parallel_for(layouts.size(), [&](std::size_t at) {
    each[at] = CurveMaker(service, question, among, all.traffic, layouts[at]).make();
  });
  std::vector<PrefillCurve> prefill;
  for (WorkerCurves& curves : each) {
    std::ranges::move(curves.decode, std::back_inserter(all.decode));
    std::ranges::move(curves.prefill, std::back_inserter(prefill));
    std::ranges::move(curves.needs_equal_stages, std::back_inserter(all.needs_equal_stages));
  }
  std::ranges::stable_sort(prefill, {}, [](const PrefillCurve& curve) {
    return std::pair(curve.settings.pool.gpus(), -curve.capacity().value());
  });
  for (PrefillCurve& curve : prefill) {
    const bool across_layouts = !is_tried(service, curve.settings);
    if (std::ranges::none_of(all.prefill,
                             [&](const PrefillCurve& other) { return beats(other, curve, across_layouts); }))
      all.prefill.push_back(std::move(curve));
  }
  return all;
}

}  // namespace racktwin
