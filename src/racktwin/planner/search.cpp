#include "racktwin/planner/search.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "racktwin/planner/forecast.hpp"
#include "racktwin/planner/limit.hpp"
#include "racktwin/planner/rates.hpp"

namespace racktwin {
// Both objectives ask one thing again and again: can some shape carry this load in this many GPUs? A yes
// raises the rate or lowers the GPUs, until every shape has said no. Closed forms answer most of the noes,
// and so does each pool that was simulated and fell short. Shapes are compared by glances, and only the
// winner is confirmed.
namespace {

// What a search of each Depth may cost, as Trials counts it, before it settles for the most promising shapes.
// A sketch that has no plan by then gives up.
struct Effort {
  double usual, without_a_plan;
  double refining;  // beyond which a deployment that holds is pushed no further
};
constexpr std::array<Effort, 4> kEfforts = {
    {{0, 70e3, 0}, {40e3, 1e6, 600e3}, {80e3, 1e6, 600e3}, {700e3, 3e6, 6e6}}};
constexpr double kCheapEffort = 2;
// While there is no plan, each round asks less than the last, and by more.
constexpr double kEasing = 1.15;
constexpr double kFurtherEasing = 0.06;
// Of the closed forms. Easing usually ends well before, once idle workers have missed the targets.
constexpr double kMostOptimism = 1e4;
constexpr int kMostGrowths = 12;
// Closed forms rank better among aggregated shapes, or among split ones, than between the two.
constexpr double kDoubtAcrossSorts = 0.85;
// Where its confirmation takes this much from the winner, the others are tried again.
constexpr double kNotableLoss = 0.05;

// An exact search rules a pool out only where it misses by this much.
constexpr double kClearMiss = 1.05;
// A sketch is of some speed near the one that was asked for.
constexpr double kSketchSlack = 1.3;
// Trials that cost this much on average take longer strides.
constexpr double kLongTrial = 35e3;
constexpr int kRoughStride = 4;

Targets judged_by(const SearchOrder& order) {
  Targets targets = order.targets;
  if (targets.tpot && order.depth == Depth::sketch) targets.tpot->limit *= kSketchSlack;
  return targets;
}

class Search {
 public:
  Search(const Service& service, const PlanQuestion& question, const WorkerCurves& curves, Among among,
         const SearchOrder& order)
      : system_(service.platform.system),
        question_(question),
        order_(order),
        forecast_(system_, question, curves),
        trials_(service, judged_by(order),
                order.depth == Depth::sketch ? Trials::Glances::whole : Trials::Glances::wary,
                question.targets),
        kinds_(kinds_within(service, curves, order.targets, question.limits)),
        shapes_(shapes_of(kinds_, among)),
        load_(question.load.times(1 + question.headroom)) {
    std::erase_if(shapes_, [&](const PoolKinds& shape) {
      return (order.like != nullptr && !shape.has_kinds_of(*order.like)) ||
             (order.only_aggregates && shape.prefill != nullptr);
    });
  }

  SearchResult run() {
    if (shapes_.empty()) return result_;
    divisions_ = is_for_cheapest() ? std::vector<Division>(1) : forecast_.divisions(shapes_, is_rough());
    for (const Division division : divisions_) {
      for (const PoolKinds& shape : shapes_)
        result_.forecast = std::max(result_.forecast, forecast_.merit(shape, division));
    }
    if (result_.forecast == 0) return result_;
    improve();
    if (best_ && order_.depth == Depth::confirmed) confirm();
    result_.simulated = trials_.count();
    if (best_) result_.plan = finished();
    return std::move(result_);
  }

 private:
  double merit() const { return !best_ ? 0 : (is_for_cheapest() ? 1.0 / gpus_of(*best_) : rate_.value()); }
  bool is_for_cheapest() const { return question_.load.has_arrivals(); }
  bool is_rough() const { return order_.depth <= Depth::rough; }
  bool is_hurried() const {
    return trials_.cost() >= effort().usual * (trials_.are_cheap() ? kCheapEffort : 1);
  }
  Effort effort() const { return kEfforts[static_cast<std::size_t>(order_.depth)]; }
  // In rungs, or in hundredths of a pool.
  int stride() const {
    const bool is_long = trials_.cost() > kLongTrial * trials_.count();
    if (is_rough()) return is_long ? 3 * kRoughStride : kRoughStride;
    return is_long || load_.has_turns() ? 2 : 1;
  }
  int gpus_of(const Deployment& core) const { return with_spares(core, system_, question_.survives).gpus(); }
  Workload best_load() const { return is_for_cheapest() ? load_ : at_rate(load_, rate_); }

  // The leaders find about what can be had, so that the others are tried only near that.
  void improve() {
    double asked = result_.forecast / order_.optimism / (order_.depth == Depth::sketch ? 1 : kLuckyRate);
    const double least = std::max(order_.least_merit, is_for_cheapest() ? 1.0 / question_.budget() : 0.0);
    for (int round = 0;
         !best_ && asked > std::max(least, result_.forecast / kMostOptimism) && order_.least_merit == 0;
         ++round) {
      nearest_miss_ = kMostGpus;
      sweep(asked, 1 + round / (load_.has_turns() ? 3 : 2));
      asked /= std::clamp(nearest_miss_ * nearest_miss_, 1.04, kEasing) + kFurtherEasing * round;
    }
    if (order_.depth == Depth::sketch && best_) return;
    if (best_ || least > 0) sweep(least, kMostGpus);
    if (!best_ || is_rough()) return;
    if (!is_for_cheapest() && !is_hurried()) best_ = shrunk(*best_shape_, *best_, best_load());
    if (order_.depth == Depth::confirmed && !is_hurried()) choose_easiest_limits();
  }

  // Tries the shapes, the most promising first, for more than the best has, or else for the `asked` merit.
  void sweep(double asked, int most_of_a_sort) {
    for (const Division division : divisions_) {
      std::vector<std::pair<double, const PoolKinds*>> ranked;
      for (const PoolKinds& shape : shapes_) {
        // A plan without evidence has to be better, and not only as good.
        if (is_worth_dividing(shape, division))
          ranked.emplace_back(forecast_.merit(shape, division) / (shape.is_tried() ? 1 : kRung), &shape);
      }
      std::ranges::stable_sort(ranked, std::greater(), [](const auto& each) { return each.first; });
      std::array<int, 2> simulated{};
      for (const auto& [promise, shape] : ranked) {
        const bool splits = shape->prefill != nullptr;
        int& of_its_sort = simulated[splits ? 1 : 0];
        const bool is_eased = confirms_each_ && best_ && shape == best_shape_ && !trials_.are_cheap();
        if (of_its_sort >= most_of_a_sort || is_eased || (best_ && order_.depth == Depth::sketch)) continue;
        const int before = trials_.count();
        is_looking_only_ = passes_over(promise, splits, of_its_sort > 0);
        while (is_for_cheapest() ? lower_gpus(*shape, asked) : raise_rate(*shape, division, asked)) {
          best_shape_ = shape;
          // Pools that have been taken as far as they go seldom gain from another ratio.
          if (is_hurried() || (order_.like != nullptr && !trials_.are_cheap())) break;
        }
        of_its_sort += trials_.count() > before ? 1 : 0;
      }
    }
    is_looking_only_ = false;
  }

  // Whether a shape is not worth simulating, for what the search has spent.
  bool passes_over(double promise, bool splits, bool has_tried_its_sort) const {
    const double to_beat = best_ ? merit() : order_.least_merit;
    if (to_beat == 0)
      return trials_.cost() > effort().without_a_plan &&
             (has_tried_its_sort || order_.depth == Depth::sketch);
    if (is_hurried() && has_tried_its_sort) return true;
    const bool is_like_best = best_ && splits == best_->is_split();
    if (is_rough() && is_like_best && stride() > kRoughStride) return true;
    const double needed = to_beat * std::pow(kRung, 2 * stride()) * (is_like_best ? 1 : kDoubtAcrossSorts);
    return (is_hurried() || is_rough()) && promise / order_.optimism < needed;
  }

  // Aggregated workers hand nothing over, so small domains are no reason to divide them.
  bool is_worth_dividing(const PoolKinds& shape, Division division) const {
    return shape.prefill != nullptr || division.replicas == 1 || question_.survives == Part::rack ||
           division.room != system_.gpus_per_domain() || division.room >= system_.gpus_per_rack();
  }

  // Whether the shape beats the best so far, or else has the `asked` merit. If so, it is taken as far as it
  // goes.
  bool raise_rate(const PoolKinds& shape, Division division, double asked) {
    const PerSecond least = best_ ? rate_ * std::pow(kRung, stride() - 0.5) : PerSecond(asked);
    const PerSecond rate = rate_on_rung(rung_of(least, division.replicas), division.replicas);
    return find(shape, division, at_rate(load_, rate), [&](const Deployment& found) {
      PerSecond most = forecast_.most_rate(shape, found);
      if (const auto failed = trials_.failed_rate(found))
        most = std::min(most, *failed / std::pow(kRung, stride() / 2));
      const Slope slope = slope_of_rates(found, load_, rate, most, stride());
      const std::optional<int> step = last_step(slope);
      if (!step) return false;
      rate_ = *slope.at(*step).second.rate;
      best_ = found;
      if (is_rough()) foresee_slow_tokens(shape, division);
      return true;
    });
  }

  // Where a further stride would surely miss the TPOT target, only more decode workers are worth a trial.
  void foresee_slow_tokens(const PoolKinds& shape, Division division) {
    const double further = std::pow(kRung, stride() - 0.5);
    if (trials_.glance(*best_, best_load()).token_miss * std::pow(further, kUsualElasticity) <= 1) return;
    shape.decode->fell_short(best_->decoding().pool.workers,
                             forecast_.demand(shape, best_load()) * further / division.replicas, 0);
  }

  bool lower_gpus(const PoolKinds& shape, double asked) {
    const int spares = gpus_of(shape.with(0, 0, 1));
    const int ceiling = best_
                            ? gpus_of(*best_) - std::max(1, gpus_of(*best_) * stride() / 100)
                            : static_cast<int>(std::min<double>(
                                  question_.budget(),
                                  order_.least_merit > 0 ? 1 / asked + 1e-6 : std::ceil(1 / asked) + spares));
    const Adopt adopt = [&](const Deployment& found) {
      const std::optional<Deployment> least = shrunk(shape, found, load_);
      if (least) best_ = least;
      return least.has_value();
    };
    return ceiling > 0 &&
           std::ranges::any_of(divisions_of(ceiling, system_, question_, is_rough()),
                               [&](Division division) { return find(shape, division, load_, adopt); });
  }

  std::optional<int> last_step(const Slope& slope) {
    // Where trials are costly, a match for another plan need be no better than that.
    const bool is_content = order_.depth == Depth::sketch ||
                            (order_.like != nullptr && !trials_.are_cheap() && !is_for_cheapest());
    const int glimpsed = is_content ? 0 : last_glimpsed(trials_, slope, effort().refining);
    return confirms_each_ ? last_confirmed(trials_, slope, glimpsed) : glimpsed;
  }

  // Each pool in turn, for as long as the load is still carried.
  std::optional<Deployment> shrunk(const PoolKinds& shape, Deployment deployment, const Workload& load) {
    const PerSecond each = forecast_.demand(shape, load) / deployment.replicas;
    for (std::size_t pool = deployment.pools.size(); pool-- > 0;) {
      const int workers = deployment.pools[pool].pool.workers;
      const WorkerKind* kind = shape.kind_of(deployment.pools[pool].role);
      const int step = std::max(1, workers * stride() / 100);
      const Slope slope{std::max(0, workers - (kind != nullptr ? kind->fewest_for(each) : 1)) / step,
                        1.0 * step / workers, [&](int steps) {
                          Deployment smaller = deployment;
                          smaller.pools[pool].pool.workers -= steps * step;
                          return std::pair(smaller, load);
                        }};
      const std::optional<int> steps = last_step(slope);
      if (!steps) return std::nullopt;
      deployment = slope.at(*steps).first;
    }
    return deployment;
  }

  // Takes a deployment that has passed a glance as far as it goes. False if it is not confirmed.
  using Adopt = std::function<bool(const Deployment&)>;

  // Whether a deployment of the shape carries the load in the division's room, and was adopted.
  bool find(PoolKinds shape, Division division, const Workload& load, const Adopt& adopt) {
    ++result_.evaluated;
    shape.encoders = forecast_.encoders_for(forecast_.demand(shape, load) / division.replicas);
    division.room -= question_.survives == Part::tray ? gpus_of(shape.with(0, 0, 1)) : shape.encoders;
    return find_between(shape, division, load, adopt, 1, division.room / shape.decode->width());
  }

  // Only deployments that fill the room need be tried. These lie on a line, from few decode workers to many,
  // and the pool at fault says which way to go.
  bool find_between(const PoolKinds& shape, Division division, const Workload& load, const Adopt& adopt,
                    int low, int high) {
    const PerSecond each = forecast_.demand(shape, load) / division.replicas;
    const std::optional<Filling> filling = fill(shape, division, each, low, high, system_, question_);
    if (!filling) return false;
    if (is_looking_only_) return result_.exhaustive = false;

    const Deployment deployment = shape.with(filling->prefills, filling->decodes, division.replicas);
    const TrialVerdict verdict = trials_.glance(deployment, load);
    note_failures(shape, *filling, verdict, each,
                  load.concurrency ? verdict.completed / division.replicas : each);
    if (const double miss = std::max(verdict.prefill_miss, verdict.decode_miss); miss > 1)
      nearest_miss_ = std::min(nearest_miss_, miss);
    if (verdict.holds && adopt(deployment)) return true;
    if (shape.prefill == nullptr) return false;
    const auto [is_prefill_short, is_decode_short] = pools_at_fault(shape, deployment, verdict);
    return (!is_decode_short && find_between(shape, division, load, adopt, low, filling->next_fewer)) ||
           (!is_prefill_short && find_between(shape, division, load, adopt, filling->decodes + 1, high));
  }

  // A pool that clearly fell short would do so beside any other.
  void note_failures(const PoolKinds& shape, Filling tried, const TrialVerdict& verdict, PerSecond decoded,
                     PerSecond prefilled) const {
    const bool is_exact = trials_.are_cheap();
    if (verdict.decode_miss > (is_exact ? kClearMiss : 1))
      shape.decode->fell_short(tried.decodes, decoded, verdict.decode_workers_each);
    if (is_exact ? verdict.prefill_miss > kClearMiss
                 : verdict.first_token_miss > 1 && verdict.prefill_miss > 1 / kClearMiss)
      shape.prefill->fell_short(tried.prefills, prefilled, verdict.prefill_workers_each);
  }

  // Where the run does not say, and trying both would be costly, it is the one that should be the busier.
  std::pair<bool, bool> pools_at_fault(const PoolKinds& shape, const Deployment& deployment,
                                       const TrialVerdict& verdict) const {
    const std::pair shown(verdict.prefill_miss > 1, verdict.decode_miss > 1);
    if (shown.first || shown.second || trials_.are_cheap() || shape.prefill == nullptr) return shown;
    const bool is_prefill = shape.prefill->most * deployment.entry().pool.workers <
                            shape.decode->most * deployment.decoding().pool.workers;
    return {is_prefill, !is_prefill};
  }

  // The same pools may tie under several limits. Those that leave the most to spare stand up best to other
  // traffic.
  void choose_easiest_limits() {
    const auto strain = [&](const Deployment& deployment) {
      const TrialVerdict verdict = trials_.glance(deployment, best_load());
      return verdict.holds ? verdict.first_token_miss + verdict.token_miss : kMostGpus;
    };
    const Deployment found = *best_;
    for (const PoolKinds& shape : shapes_) {
      const Deployment other =
          shape.with(found.entry().pool.workers, found.decoding().pool.workers, found.replicas);
      const bool may_hold = is_for_cheapest() || forecast_.most_rate(shape, other) >= rate_ * kLuckyRate;
      if (other.shapes() == found.shapes() && may_hold && strain(other) < 0.95 * strain(*best_) &&
          (!confirms_each_ || trials_.confirm(other, best_load()).holds)) {
        best_ = other;
        best_shape_ = &shape;
      }
    }
  }

  // The others were held to what the winner only seemed to carry, so they get another chance where that was
  // much more, or where trials are cheap.
  void confirm() {
    const double glimpsed = merit();
    is_for_cheapest() ? grow_until_confirmed() : ease_until_confirmed();
    if (merit() == glimpsed) return;
    confirms_each_ = trials_.are_cheap() || merit() < (1 - kNotableLoss) * glimpsed;
    result_.exhaustive = result_.exhaustive && confirms_each_;
    if (confirms_each_) improve();
  }

  void ease_until_confirmed() {
    constexpr double kMostEasing = 100;
    const int replicas = best_->replicas;
    // Below the least merit, there is no need to know.
    const PerSecond least = std::max(rate_ / kMostEasing, PerSecond(order_.least_merit));
    const int top = rung_of(rate_, replicas);
    const int steps = std::max(0, top - rung_of(least, replicas)) / stride();
    const Slope slope =
        slope_of_rates(*best_, load_, rate_on_rung(top - steps * stride(), replicas), rate_, stride());
    const std::optional<int> step = last_confirmed(trials_, slope, steps);
    if (!step) return best_.reset();
    rate_ = *slope.at(*step).second.rate;
  }

  void grow_until_confirmed() {
    for (int round = 1; round <= kMostGrowths; ++round) {
      if (!fits(*best_, system_, question_) || order_.least_merit * gpus_of(*best_) > 1 + 1e-6) break;
      const TrialVerdict verdict = trials_.confirm(*best_, load_);
      if (verdict.holds) return;
      const auto [is_prefill_short, is_decode_short] = pools_at_fault(*best_shape_, *best_, verdict);
      for (PoolSettings& each : best_->pools) {
        // A pool that has grown twice in vain may not be the one.
        const bool is_spared = each.role == WorkerRole::decode ? is_prefill_short && !is_decode_short
                                                               : is_decode_short && !is_prefill_short;
        if (!is_spared || !best_->is_split() || round % 3 == 0)
          each.pool.workers += std::max(1, each.pool.workers * stride() * round / 100);
      }
    }
    best_.reset();
  }

  Plan finished() {
    const Deployment whole = with_spares(*best_, system_, question_.survives);
    Workload load = question_.load;
    if (!is_for_cheapest()) {
      const int rung = rung_of(rate_ / (1 + question_.headroom), best_->replicas);
      load.rate = rate_on_rung(question_.headroom > 0 ? rung - 1 : rung, best_->replicas);
    }
    Plan plan = order_.wants_plan ? trials_.run(whole, load) : Plan{whole, load};
    plan.merit = merit();
    // The limit lies somewhere within the last stride, where that is more than a worker.
    if (!order_.wants_plan && (!is_for_cheapest() || whole.gpus() >= 100))
      plan.merit *= std::pow(kRung, (stride() - 1) / 2.0);
    return plan;
  }

  const System& system_;
  const PlanQuestion& question_;
  const SearchOrder& order_;
  Forecast forecast_;
  Trials trials_;
  WorkerKinds kinds_;
  std::vector<PoolKinds> shapes_;
  std::vector<Division> divisions_;
  Workload load_;                   // with its headroom
  std::optional<Deployment> best_;  // without its spares
  const PoolKinds* best_shape_ = nullptr;
  PerSecond rate_;           // that it carries, where the search is for the most output
  double nearest_miss_ = 0;  // of a round's glances
  bool confirms_each_ = false;
  bool is_looking_only_ = false;  // at whether a shape that is passed over could have won
  SearchResult result_;
};

}  // namespace

SearchResult search(const Service& service, const PlanQuestion& question, const WorkerCurves& curves,
                    Among among, const SearchOrder& order) {
  return Search(service, question, curves, among, order).run();
}

}  // namespace racktwin
