// Most coefficients reach a run only through the price of its steps. So the run is simulated with its decode
// steps stretched and with its prefill steps stretched, and each such coefficient is tried on a few sample
// steps: the chain rule does the rest. Only the front end's coefficients need a simulation each.
#include "racktwin/calibration/engine_response.hpp"

#include <algorithm>

#include "racktwin/serving/serve.hpp"

namespace racktwin {
namespace {

using Member = double EngineTiming::*;

constexpr double kStretch = 0.15;
constexpr int kSampleSteps = 5;
constexpr int kShortGenerations = 3;
constexpr int kShortestRun = 60;

// Steps of one kind, evenly spaced in time.
class StepSample {
 public:
  void add(const StepRecord& record) {
    elapsed_ += record.end - record.start;
    steps_.push_back({elapsed_, record.role, record.batch});
  }

  std::vector<Seconds> prices(const PricedDeployment& priced) const {
    std::vector<Seconds> prices;
    for (int at = 0; at < kSampleSteps && !steps_.empty(); ++at) {
      const Step& step =
          *std::ranges::lower_bound(steps_, elapsed_ * ((at + 0.5) / kSampleSteps), {}, &Step::end);
      const WorkerModel& worker = step.role == WorkerRole::prefill ? priced.entry() : priced.decode();
      prices.push_back(worker.round_of(step.batch).period);
    }
    return prices;
  }

 private:
  struct Step {
    Seconds end;
    WorkerRole role;
    Batch batch;
  };

  Seconds elapsed_;
  std::vector<Step> steps_;
};

struct StepSampler : Observer {
  void stepped(const StepRecord& record) override {
    kinds[record.batch.prefill_tokens > 0 ? 1 : 0].add(record);
  }

  std::array<StepSample, 2> kinds;  // decode only, and with prefill
};

// Gathers the times of a shortened run, weighting the requests after the opening burst as the whole run
// would.
class WeightedTimes : public Observer {
 public:
  WeightedTimes(const Workload& whole, const Workload& shortened, std::optional<double> percentile)
      : burst_(whole.concurrency.value_or(0)), is_paced_(whole.rate), percentile_(percentile) {
    if (whole.requests && shortened.requests && whole.requests != shortened.requests)
      later_weight_ =
          static_cast<double>(*whole.requests - burst_) / static_cast<double>(*shortened.requests - burst_);
  }

  void completed(const Request& request, Instant now) override {
    const double weight = request.number < burst_ ? 1 : later_weight_;
    tpot_.add(tpot_of(request, now).value_or(Seconds()), weight);
    ttft_.add(request.first_token - request.sent, weight);
    // By Little's law, a closed loop's output varies inversely with a request's whole time.
    whole_.add(is_paced_ ? kSecond : now - request.sent, weight);
  }

  Metrics statistics() const {
    if (whole_.empty()) return {};
    return {around(tpot_, percentile_), around(ttft_, percentile_), whole_.mean().value(), around(tpot_, 90),
            around(tpot_, 99),          around(ttft_, 90),          around(ttft_, 99)};
  }

 private:
  // One quantile moves in jumps, so its neighbours are taken with it.
  static double around(const Histogram& times, std::optional<double> percentile) {
    constexpr int kNeighbours = 4;
    if (!percentile) return times.mean().value();
    const double step = (100 - *percentile) / (2 * kNeighbours);
    Seconds sum;
    for (int at = -kNeighbours; at <= kNeighbours; ++at)
      sum += times.quantile((*percentile + at * step) / 100);
    return sum.value() / (2 * kNeighbours + 1);
  }

  std::int64_t burst_;
  bool is_paced_;
  std::optional<double> percentile_;
  double later_weight_ = 1;
  Histogram tpot_, ttft_, whole_;
};

Workload shorten(Workload load) {
  if (load.requests && load.concurrency)
    load.requests =
        std::min<std::int64_t>(*load.requests, std::max(kShortestRun, kShortGenerations * *load.concurrency));
  return load;
}

// Empty for a coefficient of a step's price; otherwise whether this run has what it describes.
std::optional<bool> simulated_part(Member member, const ServingRun& run) {
  const Deployment& deployment = run.deployment;
  using T = EngineTiming;
  const bool is_split = deployment.is_split();
  if (member == &T::handoff_ms || member == &T::handoff_steps || member == &T::handoff_ratio) return is_split;
  if (member == &T::acceptance_spread) return run.service->options.spec_tokens > 0;
  if (member == &T::poll_steps) return !is_split;
  if (member == &T::crowded_poll_steps) return !is_split && deployment.decoding().pool.layout.gpus() > 1;
  if (member == &T::balance_steps) return !is_split && deployment.decoding().pool.layout.dp > 1;
  if (member == &T::request_ms || member == &T::intake_request_ms || member == &T::intake_token_us ||
      member == &T::lookahead_steps) {
    return true;
  }
  return std::nullopt;
}

// Changes the timing that the deployment's prices refer to, one coefficient at a time.
class Prober {
 public:
  Prober(const ServingRun& run, const EngineTiming& timing)
      : run_(run),
        service_(with_timing(*run.service, timing)),
        priced_(service_, run.deployment, typical_lengths(run.load)),
        shortened_(shorten(run.load)) {}

  Response respond() {
    Response response{timing(), metrics_of(figures_of(run_, serve(priced_, run_.load, {}, {&sampler_})))};
    times_ = short_run();
    by_stretch_ = {simulated_slope(&EngineTiming::decode_stretch, kStretch),
                   simulated_slope(&EngineTiming::prefill_stretch, kStretch)};
    prices_ = sample_prices();
    for (const auto& each : kEngineCoefficients) response.slopes.push_back(slope(each));
    return response;
  }

 private:
  using Prices = std::array<std::vector<Seconds>, 2>;

  EngineTiming& timing() { return service_.platform.engine.timing; }
  Prices sample_prices() const {
    return {sampler_.kinds[0].prices(priced_), sampler_.kinds[1].prices(priced_)};
  }

  Metrics short_run() const {
    WeightedTimes times(run_.load, shortened_, run_.percentile);
    serve(priced_, shortened_, {}, {&times});
    return times.statistics();
  }

  template <typename Measure>
  auto after_step(Member member, double step, Measure measure) {
    const double value = timing().*member;
    timing().*member = value + step;
    auto result = measure();
    timing().*member = value;
    return result;
  }

  // A simulation is rough in the small, so its steps are long.
  Metrics slope(const Coefficient<EngineTiming>& coefficient) {
    const double above = timing().*coefficient.member - coefficient.least;
    const double range = coefficient.most - coefficient.least;
    const std::optional<bool> is_present = simulated_part(coefficient.member, run_);
    if (!is_present) return priced_slope(coefficient.member, 0.1 * std::max(above, 0.05 * range));
    return *is_present ? simulated_slope(coefficient.member, std::max(0.5 * above, 0.1 * range)) : Metrics();
  }

  Metrics simulated_slope(Member member, double step) {
    Metrics slope = after_step(member, step, [&] { return short_run(); });
    for (const Metric metric : kMetricsWithTails)
      slope[metric] = times_[metric] > 0 ? (slope[metric] / times_[metric] - 1) / step : 0;
    return slope;
  }

  Metrics priced_slope(Member member, double step) {
    const Prices moved = after_step(member, step, [&] { return sample_prices(); });
    Metrics slope{};
    for (std::size_t kind = 0; kind < moved.size(); ++kind) {
      for (std::size_t at = 0; at < moved[kind].size(); ++at) {
        const double stretch = (moved[kind][at] / prices_[kind][at] - 1) / kSampleSteps / step;
        for (const Metric metric : kMetricsWithTails) slope[metric] += by_stretch_[kind][metric] * stretch;
      }
    }
    return slope;
  }

  const ServingRun& run_;
  Service service_;
  PricedDeployment priced_;
  Workload shortened_;
  StepSampler sampler_;
  Metrics times_{};
  std::array<Metrics, 2> by_stretch_{};
  Prices prices_;
};

}  // namespace

Response respond(const ServingRun& run, const EngineTiming& timing) {
  try {
    return Prober(run, timing).respond();
  } catch (const Infeasible&) {
    return {timing};
  }
}

}  // namespace racktwin
