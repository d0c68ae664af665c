#include "racktwin/serving/serve.hpp"

#include <cmath>
#include <utility>

#include "racktwin/serving/synthetic_clients.hpp"
#include "racktwin/serving/window.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

// Of so many clients, with so many for each part, an uneven share is taken for an even one.
constexpr int kManyClients = 4096;
constexpr int kEvenEnough = 50;

class StreamClients : public Clients {
 public:
  StreamClients(ArrivalStream& arrivals, double pace)
      : arrivals_(arrivals), pace_(pace), next_(arrivals.next()) {}

  std::optional<Instant> due() const override {
    return next_ ? std::optional(Instant() + next_->time / pace_) : std::nullopt;
  }
  Submission send(Instant now) override { return {*std::exchange(next_, arrivals_.next()), now}; }

 private:
  ArrivalStream& arrivals_;
  double pace_;
  std::optional<Arrival> next_;
};

// Of an endless run, into parts that share nothing, so that one stands for all. Replicas are such parts. So
// are aggregated workers in a closed loop, if a client's next request goes to the place that its last one
// left.
struct Division {
  Cluster part;
  int parts = 1;
};

Division division_of(const PricedDeployment& priced, const Workload& load, bool is_observed) {
  const Deployment& deployment = priced.deployment();
  const auto divides = [&](int parts) {
    const int clients = load.concurrency.value_or(0);
    const bool is_even = clients % parts == 0 || (clients > kManyClients && clients / parts >= kEvenEnough);
    return is_even && !load.requests && !is_observed;
  };
  Cluster whole = whole_cluster(deployment);
  const bool keeps_clients = !deployment.is_split() && !load.rate && load.turns.count == 1 &&
                             priced.service().options.router == "least-loaded";
  if (keeps_clients && divides(whole.workers.back())) return {{{1}}, whole.workers.back()};
  if (divides(deployment.replicas)) return {whole_cluster({deployment.pools}), deployment.replicas};
  if (!load.rate) whole.groups = deployment.replicas;
  return {whole};
}

// A load on some of a deployment's workers.
struct Run {
  const PricedDeployment& priced;
  Cluster cluster;
  Targets targets;
  std::vector<Observer*> observers;

  Measurement record(Clients& clients, Window* window = nullptr) const {
    Recorder recorder(targets, window);
    simulate(priced, cluster, clients, recorder, observers);
    return recorder.finish();
  }
};

Measurement closed_loop(const Run& run, Workload load, const Hopeless& is_hopeless) {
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
  if (!load.rate) return result;
  // Arrivals that find every client busy fall ever further behind. Chance alone leaves clients idle.
  const double due = *load.rate * load.turns.count * result.duration;
  const Seconds occupied = result.running_time + result.waiting_time +
                           result.completed * load.turns.delay * (1 - 1.0 / load.turns.count);
  if (result.completed < 0.99 * due && occupied > 0.97 * *load.concurrency * result.duration)
    result.unsent = due - result.completed;
  return result;
}

Measurement open_loop(const Run& run, const Workload& load, const Hopeless& is_hopeless) {
  const Lengths typical = typical_lengths(load);
  const double slots =
      1.0 * run.cluster.workers.back() *
      std::max(1, run.priced.decode().most_running(typical.input - load.prefix_tokens, typical.output));
  // Sessions that pause between turns are open without being in the system.
  const double pausing = *load.rate * load.turns.delay * (load.turns.count - 1);
  SyntheticClients clients(load,
                           static_cast<int>(std::min<double>(2 * (slots + pausing) + 1000, kMostClients)));
  // By Little's law, such a queue waits three times the TTFT target.
  const double hopeless_queue =
      run.targets.ttft ? 3 * *load.rate * load.turns.count * run.targets.ttft->limit : slots;
  OpenLoopWindow window(load.turns.count, pausing, is_hopeless, hopeless_queue);
  Measurement result = run.record(clients, &window);
  // The population of a stable queue wanders by about the root of its size; an unstable one climbs.
  const double population = (result.running_time + result.waiting_time) / result.duration;
  const double climb = result.submitted - result.completed;
  result.overloaded =
      clients.is_holding_back() || climb > 0.01 * result.completed + 4 * std::sqrt(population);
  // Just past capacity the climb is too slow to see, so a long queue is put to the test of many more clients.
  if (!result.overloaded && !window.has_given_up() && result.waiting_time > 0.15 * result.running_time &&
      load.turns.count == 1) {
    Workload pressed = load;
    pressed.rate.reset();
    pressed.concurrency = static_cast<int>(std::min<double>(4 * population + 64, kMostClients));
    const auto has_seen_enough = [&](const Measurement& so_far, double /*waves*/) {
      return so_far.completed >= result.completed;
    };
    const Measurement most = closed_loop({run.priced, run.cluster}, pressed, has_seen_enough);
    result.simulated += most.simulated;
    result.overloaded = most.waiting_time > most.running_time && most.per_second(most.completed) < *load.rate;
  }
  // What a stable queue completes is what is offered; the sample's own rate differs from that by chance.
  if (!result.overloaded) result.duration = result.completed / (*load.rate * load.turns.count);
  return result;
}

}  // namespace

void check_lengths(const Workload& load, const Model& model) {
  if (load.recording) return;
  if (load.input.most == 0)
    throw InputError("--isl is missing; give the prompt length, as in --isl 8192, or a --workload");
  if (load.output.most == 0)
    throw InputError("--osl is missing; give the answer length, as in --osl 1024, or a --workload");
  if (load.prefix_tokens > load.input.least) {
    throw InputError("--prefix-tokens {} is longer than the shortest prompt, {}; --isl includes the prefix",
                     load.prefix_tokens, load.input.least);
  }
  const int longest = load.longest_input() + load.output.most;
  if (longest > model.max_context) {
    throw InputError(
        "requests of up to {} tokens pass the limit of {} of {}; shorten --isl or --osl, or raise it with "
        "--max-model-len",
        show_count(longest), show_count(model.max_context), model.name);
  }
}

Measurement serve(const PricedDeployment& priced, const Workload& load, const Targets& targets,
                  const std::vector<Observer*>& observers, const Hopeless& is_hopeless) {
  if (load.recording) return serve(priced, *load.recording->play(), targets, observers, load.pace);
  check_lengths(load, priced.service().model);
  if (!load.concurrency && !load.rate)
    throw InputError("no arrivals are given; add --concurrency 64 or --request-rate 10/s");
  priced.require_room_for(longest_lengths(load));
  const Division division = division_of(priced, load, !observers.empty());
  Workload share = load;
  if (load.rate) share.rate = *load.rate / division.parts;
  if (load.concurrency) share.concurrency = divide_up(*load.concurrency, division.parts);
  if (share.concurrency > kMostClients) {
    throw InputError(
        "--concurrency: at most {} clients are simulated together; lower it, or divide the deployment into "
        "--replicas",
        show_count(kMostClients));
  }
  const Run run{priced, division.part, targets, observers};
  if (load.requests) {
    SyntheticClients clients(share, kMostClients);
    return run.record(clients);
  }
  const auto of_all = [&](Measurement part) {
    part.scale(load.rate ? division.parts : 1.0 * *load.concurrency / *share.concurrency);
    return part;
  };
  Hopeless is_part_hopeless;
  if (is_hopeless)
    is_part_hopeless = [&](const Measurement& part, double waves) {
      return is_hopeless(of_all(part), waves);
    };
  return of_all(load.concurrency ? closed_loop(run, share, is_part_hopeless)
                                 : open_loop(run, share, is_part_hopeless));
}

Measurement serve(const PricedDeployment& priced, ArrivalStream& arrivals, const Targets& targets,
                  const std::vector<Observer*>& observers, double pace) {
  StreamClients clients(arrivals, pace);
  Measurement result = Run{priced, whole_cluster(priced.deployment()), targets, observers}.record(clients);
  // A burst leaves a queue too. Overload leaves a tenth of the run's requests, and the drain that they need.
  result.overloaded = result.backlog > 0.1 * result.submitted + 20 && result.drain > 0.1 * result.duration;
  return result;
}

}  // namespace racktwin
