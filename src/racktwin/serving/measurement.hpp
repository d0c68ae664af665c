#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <optional>

#include "racktwin/core/histogram.hpp"
#include "racktwin/serving/simulator.hpp"
#include "racktwin/serving/targets.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

// Steps of one pool, summed over its workers.
struct PoolActivity {
  struct Steps {
    double count = 0;
    double tokens = 0;  // on the heaviest rank
    Seconds time;
    StepTime work;  // in a pipeline, summed over stages that work at once

    // That part's share of the steps' time.
    Seconds time_of(Seconds part) const { return time * (part / work.total()); }
  };

  Steps decode_only;
  Steps with_prefill;
  std::array<Seconds, kBlockedKinds> blocked{};
  double full_step_tokens = 0;  // on all lanes, in the steps that left requests in a queue for want of room

  Seconds busy() const { return decode_only.time + with_prefill.time; }
  // Of that time, in which requests were left in a queue.
  double blocked_share() const {
    return (busy() - blocked[static_cast<std::size_t>(Blocked::nothing)]) / (busy() + kNanosecond);
  }
  StepTime work() const;
};

// What happened in the measured part of a run. Counts are for the whole deployment.
struct Measurement {
  Seconds duration;
  Histogram ttft, tpot, itl, e2e;
  double submitted = 0;
  double completed = 0;
  double within_targets = 0;
  double resumed = 0;  // of those completed: under way when the run began, and so with no TTFT or TPOT
  std::array<double, 3> rejected{};  // by Rejection
  double unsent = 0;                 // of those that a rate asked for, since no client was free
  double input_tokens = 0;           // of completed requests
  double output_tokens = 0;
  double image_tokens = 0;  // among the input
  double adapter_loads = 0;
  Lengths longest;  // input and output, each by itself
  double preemptions = 0;
  double blocks = 0;
  double hit_blocks = 0;
  std::array<double, kTiers> hit_tokens{};
  Seconds running_time;  // summed over requests
  Seconds waiting_time;
  // Requests that were waiting when the last one arrived, and the most that ever were.
  double backlog = 0;
  double most_waiting = 0;
  Seconds drain;  // from the last arrival to the end
  // Arrivals outran completions, so that latencies grow with the length of the run.
  bool overloaded = false;
  // A closed loop was still wandering or drifting when its run ended.
  bool unsettled = false;
  // What the run cost, in requests, with the warm-up's. A few steps count as one. Never scaled.
  double simulated = 0;
  std::array<PoolActivity, kRoleNames.size()> by_role;

  const PoolActivity& of(WorkerRole role) const { return by_role[static_cast<std::size_t>(role)]; }

  // Of the prompts' tokens, in any tier.
  double hit_ratio() const {
    return std::reduce(hit_tokens.begin(), hit_tokens.end()) / std::max(1.0, input_tokens);
  }
  double all_rejected() const { return rejected[0] + rejected[1]; }
  PerSecond per_second(double count) const { return duration > Seconds() ? count / duration : PerSecond(); }
  double lost() const { return rejected[static_cast<std::size_t>(Rejection::lost)]; }
  // Takes one replica's counts for those of `times` replicas.
  void scale(double times);
};

// Empty where there are no samples.
std::optional<Seconds> statistic(const Histogram& times, std::optional<double> percentile);
// The worst of measured over allowed: at most 1 where the targets are met.
double target_ratio(const Measurement& measurement, const Targets& targets);

// Empty for a request of one token.
std::optional<Seconds> tpot_of(const Request& request, Instant finished);

// Which part of an endless run is measured. It is asked once all that ends at one instant has ended.
class Window {
 public:
  virtual ~Window() = default;
  virtual bool is_open_at_first() const { return false; }
  // Hears each request that completes before it opens.
  virtual void warmed_by(const Request& request) = 0;
  virtual bool opens(Population population) = 0;
  virtual bool closes(const Measurement& so_far) = 0;
};

// Whether a run is not worth finishing, by what so many waves of a closed loop, or eighths of an open one,
// have shown.
using Hopeless = std::function<bool(const Measurement& so_far, double waves)>;

// Measures a whole run, or a window of an endless one.
class Recorder : public Stopwatch {
 public:
  explicit Recorder(Targets targets, Window* window = nullptr);

  bool is_done() const override { return phase_ == Phase::done; }
  void time_passed(Instant from, Instant until, Population population) override;
  void stepped(const StepRecord& record) override;
  void submitted(const Request& request, Instant now) override;
  void completed(const Request& request, Instant now) override;
  void rejected(const Request& request, Rejection reason, Instant now) override;

  // What a further run shows is added to what has been measured.
  void begin_another_run();
  Measurement finish() { return std::move(result_); }

 private:
  enum class Phase { warming_up, measuring, done };

  Targets targets_;
  Window* window_;
  Phase phase_;
  bool has_news_ = false;  // for the window
  Seconds earlier_runs_;
  Instant start_;
  Instant last_arrival_;
  Population population_;
  Measurement result_;
};

}  // namespace racktwin
