#include "racktwin/serving/serve.hpp"

#include <cmath>
#include <utility>

#include "racktwin/serving/division.hpp"
#include "racktwin/serving/runs.hpp"
#include "racktwin/serving/synthetic_clients.hpp"
#include "racktwin/serving/window.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

// Of the sessions, that the context limit may end early.
constexpr double kMostEndedEarly = 0.75;

}  // namespace

void check_lengths(const Workload& load, const Model& model) {
  if (load.trace() != nullptr) return;
  if (load.input.most == 0)
    throw InputError("--isl is missing; give the prompt length, as in --isl 8192, or a --workload");
  if (load.output.most == 0)
    throw InputError("--osl is missing; give the answer length, as in --osl 1024, or a --workload");
  if (load.prefix_tokens > load.input.least) {
    throw InputError("--prefix-tokens {} is longer than the shortest prompt, {}; --isl includes the prefix",
                     load.prefix_tokens, load.input.least);
  }
  const Turns& turns = load.turns;
  // A session that is compacted always fits, and one with long tails may now and then end early.
  const bool is_bounded = !turns.compacted && (!load.has_tails() ||
                                               (load.sessions && load.sessions->limited() > kMostEndedEarly));
  const std::int64_t longest =
      std::int64_t{turns.compacted ? load.input.least : load.input.most} + load.visual.whole_tokens() +
      load.output.most +
      (is_bounded ? (turns.count.most - std::int64_t{1}) *
                        (turns.added.most + load.visual.whole_tokens() + load.output.most)
                  : 0);
  if (longest > model.max_context) {
    throw InputError(
        "requests of {} {} tokens pass the limit of {} of {}; shorten --isl{} or --osl, or raise it with "
        "--max-model-len",
        turns.compacted ? "at least" : "up to", show_count(longest), show_count(model.max_context),
        model.name,
        load.visual.tokens > 0
            ? fmt::format(", the {} tokens of images and video,", show_count(load.visual.whole_tokens()))
            : "");
  }
}

Measurement serve(const PricedDeployment& priced, const Workload& load, const Targets& targets,
                  const std::vector<Observer*>& observers, const Hopeless& is_hopeless,
                  const Targets& hoped) {
  if (load.recording) {
    ReplayWindow window(static_cast<double>(load.recording->summary().requests), is_hopeless);
    return replayed({priced, whole_cluster(priced.deployment()), targets, observers}, *load.recording->play(),
                    load.pace, is_hopeless ? &window : nullptr);
  }
  check_lengths(load, priced.service().model);
  if (load.has_turns() && !load.sessions)
    return serve(priced, load.within(priced.service().model.max_context), targets, observers, is_hopeless);
  if (!load.concurrency && !load.rate)
    throw InputError("no arrivals are given; add --concurrency 64 or --request-rate 10/s");
  if (longest_lengths(load).input == 0)
    throw InputError(
        "every request of the trace passes the model's limit of {} tokens; raise it with --max-model-len",
        show_count(priced.service().model.max_context));
  priced.require_room_for(longest_lengths(load));
  const EqualParts division = parts_of(priced, load, !observers.empty());
  Workload share = load;
  if (load.rate) share.rate = *load.rate / division.parts;
  if (load.concurrency) share.concurrency = static_cast<int>(std::ceil(*load.concurrency / division.parts));
  if (share.concurrency > kMostClients) {
    throw InputError(
        "--concurrency: at most {} clients are simulated together; lower it, or divide the deployment into "
        "--replicas",
        show_count(kMostClients));
  }
  const LoadRun run{priced, division.part, targets, observers};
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
  if (load.has_turns()) return of_all(steady_sessions(run, share, is_part_hopeless));
  return of_all(load.concurrency ? closed_loop(run, share, is_part_hopeless)
                                 : open_loop(run, share, is_part_hopeless, hoped));
}

Measurement serve(const PricedDeployment& priced, ArrivalStream& arrivals, const Targets& targets,
                  const std::vector<Observer*>& observers) {
  return replayed({priced, whole_cluster(priced.deployment()), targets, observers}, arrivals, 1, nullptr);
}

}  // namespace racktwin
