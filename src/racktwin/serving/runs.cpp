#include "racktwin/serving/runs.hpp"

#include <cmath>

#include "racktwin/serving/analytic/steady.hpp"
#include "racktwin/serving/synthetic_clients.hpp"
#include "racktwin/serving/trace_clients.hpp"
#include "racktwin/serving/window.hpp"

namespace racktwin {
namespace {

constexpr int kFewUnderWay = 300;
constexpr double kCrowd = 1500;
constexpr double kClosedFormDoubt = 1.005;
// Shares of a pool's time in which it leaves requests in its queue.
constexpr double kOftenBlocked = 0.25;
constexpr double kMostlyBlocked = 0.7;
constexpr double kAlwaysBlocked = 0.9;

// Requests that wait, for each that runs.
constexpr double kLongQueue = 0.15;
constexpr double kSwampingQueue = 2;
constexpr double kShortQueue = 100;
constexpr int kMostStarts = 8;
constexpr int kMostHurriedStarts = 4;
// From one start's response time to the next.
constexpr double kStillGrowing = 1.05;

// Arrivals that find every client busy fall ever further behind. Chance alone leaves clients idle.
void count_unsent(const Workload& load, Measurement& result) {
  if (!load.rate || !load.concurrency) return;
  const double due = *load.rate * load.mean_turns() * result.duration;
  const Seconds occupied = result.running_time + result.waiting_time + result.completed * load.mean_pause();
  if (result.completed < 0.99 * due && occupied > 0.97 * *load.concurrency * result.duration)
    result.unsent = due - result.completed;
}

// Just past capacity, the climb is too slow to see.
bool is_past_capacity(const LoadRun& run, const Workload& load, Measurement& result) {
  const int input = typical_lengths(load).input;
  if (*load.rate * run.priced.entry().intake_time(input) >= run.cluster.workers.front()) return true;
  // Steps with room to grow hide a queue for a long time.
  if (run.priced.deployment().is_split() &&
      *load.rate >= kClosedFormDoubt * prefill_capacity(run.priced, traffic_on(run.priced, load)) *
                        run.cluster.workers.front())
    return true;
  const PoolActivity& prefill = result.of(WorkerRole::prefill);
  // A few full steps would be those of the longest prompts, whose tokens cost the most.
  if (prefill.blocked_share() > kMostlyBlocked) {
    const double hits =
        result.hit_ratio() * result.input_tokens / std::max(1.0, result.completed - result.resumed);
    const PerSecond most =
        prefill.full_step_tokens / (prefill.blocked_share() * prefill.busy()) * run.cluster.workers.front();
    if (*load.rate * (input - hits) >= most) return true;
  }
  // Workers that never empty their queues complete all that they can. Those that often do are stable.
  const double blocked = std::max(result.of(run.priced.decode().role()).blocked_share(),
                                  result.of(WorkerRole::encode).blocked_share());
  if (blocked < kOftenBlocked) return false;
  const double population = (result.running_time + result.waiting_time) / result.duration;
  if (population > kCrowd)
    return blocked > kAlwaysBlocked && result.per_second(result.completed) < *load.rate;
  if (result.waiting_time < kLongQueue * result.running_time) return false;
  // A small sample is lucky or not, so the queue is put to the test of many more clients.
  Workload pressed = load;
  pressed.rate.reset();
  pressed.concurrency = static_cast<int>(4 * population + 64);
  const auto has_seen_enough = [&](const Measurement& so_far, double /*waves*/) {
    return so_far.completed >= result.completed;
  };
  const Measurement most = closed_loop({run.priced, run.cluster}, pressed, has_seen_enough);
  result.simulated += most.simulated;
  return most.waiting_time > most.running_time && most.per_second(most.completed) < *load.rate;
}

// Under arrivals at a rate, a queue does not level off once it outgrows the running requests, or is long and
// never lets the workers that answer empty theirs.
bool swamps(const Measurement& run, WorkerRole answering) {
  const double queue = run.of(answering).blocked_share() > kAlwaysBlocked ? kLongQueue : kSwampingQueue;
  return run.waiting_time > queue * run.running_time + kShortQueue * run.duration;
}

// By Little's law, so many requests would far miss the targets.
OpenLoopWindow::TooMany far_past(const Targets& targets, PerSecond rate, int answer, double slots) {
  constexpr double kFarMiss = 1.3;
  // Of the time to a first token, a request mostly waits.
  const Seconds prefilling = targets.ttft.value_or(Target{kSecond}).limit / 4;
  return {targets.tpot ? kFarMiss * rate * (prefilling + answer * targets.tpot->limit) : kMostClients,
          targets.ttft ? 2 * kFarMiss * rate * targets.ttft->limit : slots};
}

}  // namespace

Measurement closed_loop(const LoadRun& run, Workload load, const Hopeless& is_hopeless) {
  ClosedLoopWindow window(*load.concurrency, is_hopeless);
  Recorder recorder(run.targets, &window);
  // An observer hears a single run.
  const bool may_repeat = load.has_chance() && run.observers.empty();
  for (Random seeds(load.seed, "runs");; load.seed = seeds.bits()) {
    SyntheticClients clients(load, kMostClients);
    simulate(run.priced, run.cluster, clients, recorder, run.observers);
    if (!may_repeat || !window.reopens()) break;
    recorder.begin_another_run();
  }
  Measurement result = recorder.finish();
  result.unsettled = !window.has_settled();
  count_unsent(load, result);
  return result;
}

Measurement open_loop(const LoadRun& run, const Workload& load, const Hopeless& is_hopeless,
                      const Targets& hoped) {
  const Lengths typical = typical_lengths(load);
  const double workers = run.cluster.workers[run.priced.deployment().decoding_place()];
  const double slots = workers * std::max(1, run.priced.decode().most_running(
                                                 typical.input - load.prefix_tokens, typical.output));
  SyntheticClients clients(load, static_cast<int>(std::min<double>(2 * slots + 1000, kMostClients)));
  // Filling an empty deployment takes many generations, each as costly as the requests that it holds. Where
  // workers only decode, a closed form tells how many those will be.
  const Seconds answering =
      run.priced.deployment().is_split()
          ? steady_answer_time(run.priced, traffic_on(run.priced, load), *load.rate / workers)
          : Seconds();
  // The lead-in does not wait for steps as long as theirs.
  const Seconds joining = answering / static_cast<double>(run.priced.decode().decode_steps(typical.output)) *
                          (run.priced.decode().timing().handoff_steps + 0.5);
  int under_way = static_cast<int>(std::min({*load.rate * (answering + joining), slots, kMostClients / 2.0}));
  if (under_way < kFewUnderWay) under_way = 0;
  const int lead_in = clients.start_decoding(under_way, answering);
  OpenLoopWindow window(is_hopeless, far_past(hoped, *load.rate, typical.output, slots),
                        {under_way, lead_in, under_way >= slots});
  Measurement result = run.record(clients, &window);
  result.unsettled = window.was_hurried();
  // After a steady start that has levelled off, long tails may swell the batches for a while, with no queue.
  const bool may_climb =
      !window.has_levelled() || under_way == 0 ||
      std::ranges::max(result.by_role, {}, &PoolActivity::blocked_share).blocked_share() > kMostlyBlocked;
  result.overloaded = clients.is_holding_back() || (may_climb && climb_of(result) > 1) ||
                      (!window.has_given_up() && is_past_capacity(run, load, result));
  // What a stable queue completes is what is offered; the sample's own rate differs from that by chance.
  if (!result.overloaded) result.duration = result.completed / *load.rate;
  return result;
}

// Sessions can last for hours, so a run that waited for them to spread out would be very long. Each run
// starts in the steady state of the response time that the last one found.
Measurement steady_sessions(const LoadRun& run, const Workload& load, const Hopeless& is_hopeless) {
  Seconds response =
      load.likely_response
          ? *load.likely_response
          : likely_response(run.priced, load, run.cluster.workers[run.priced.deployment().decoding_place()]);
  double simulated = 0;
  // A search has no time for a response that keeps growing.
  const int most_starts = load.has_lost_caches ? 1 : (is_hopeless ? kMostHurriedStarts : kMostStarts);
  for (int starts = 1;; ++starts) {
    const auto measure = [&](const LoadRun& some, SessionWindow& window) {
      SyntheticClients clients(load, kMostClients);
      clients.start_steady(response);
      return some.record(clients, &window);
    };

    bool is_swamped = false;
    const Hopeless stops = [&](const Measurement& so_far, double parts) {
      is_swamped = !load.concurrency && swamps(so_far, run.priced.decode().role());
      return is_swamped || (is_hopeless && is_hopeless(so_far, parts));
    };
    SessionWindow window(load, response, {starts == 1 && !load.likely_response, starts == most_starts},
                         stops);
    Measurement result = measure({run.priced, run.cluster, run.targets}, window);
    // Recalling a session costs about half as much as a request.
    simulated += result.simulated + steady_flow(load, response) * (load.mean_pause() + response) / 2;
    const std::optional<Seconds> other = window.other_response();
    if (other && starts < most_starts) {
      response = *other;
      continue;
    }
    if (!run.observers.empty()) {
      SessionWindow again(load, response, {.is_last = true}, stops);
      result = measure(run, again);
    }
    result.simulated = simulated;
    result.unsettled = other.has_value() || (is_hopeless && starts == most_starts);
    result.overloaded = is_swamped || (!load.concurrency &&
                                       (other > kStillGrowing * response ||
                                        (result.waiting_time > result.running_time && climb_of(result) > 1)));
    // What a stable queue completes is what is offered; the sample's own rate differs from that by chance.
    if (!load.concurrency && !result.overloaded)
      result.duration = (result.completed + result.all_rejected()) / (*load.rate * load.mean_turns());
    count_unsent(load, result);
    return result;
  }
}

Measurement replayed(const LoadRun& run, ArrivalStream& arrivals, double pace, Window* window) {
  TraceClients clients(arrivals, pace);
  Measurement result = run.record(clients, window);
  // A burst leaves a queue too. Overload leaves a tenth of the run's requests, and the drain that they need.
  result.overloaded = result.backlog > 0.1 * result.submitted + 20 && result.drain > 0.1 * result.duration;
  return result;
}

}  // namespace racktwin
