#include "racktwin/serving/analytic/steady.hpp"

#include <algorithm>

#include "racktwin/serving/analytic/curves.hpp"
#include "racktwin/serving/synthetic_clients.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin {

namespace {

int cached_tokens(const Workload& load) {
  return load.sessions ? load.sessions->means().reused : load.prefix_tokens;
}

}  // namespace

Seconds steady_answer_time(const PricedDeployment& priced, const Workload& load, PerSecond requests) {
  constexpr int kHalvings = 12;
  const WorkerModel& worker = priced.decode();
  const auto [input, output] = typical_lengths(load);
  const int cached = cached_tokens(load);
  const double context = input + mean_written(load);
  const double lanes = worker.layout().dp;
  const auto steps = static_cast<double>(worker.decode_steps(output - 1));
  const auto answer_time = [&](double decoding) {
    const double on_lane = std::max(1.0, decoding / lanes);
    Batch batch{on_lane, on_lane * context, worker.decode_queries()};
    batch.worker_tokens = batch.tokens() * lanes;
    const Seconds plain = worker.round_of(batch).period;
    if (worker.role() == WorkerRole::decode) return steps * plain;
    // As many prompts come in as requests leave, and those of one step share it.
    const double prompts = std::max(1.0, decoding / std::max(1.0, steps));
    batch.add_prefill(std::max(1, input - cached), cached, true, std::max(1.0, prompts / lanes));
    batch.worker_tokens += prompts * (input - cached);
    return steps * plain + decoding / prompts * (worker.round_of(batch).period - plain);
  };
  double low = 0;
  double high = std::max(1, worker.most_running(input - load.prefix_tokens, output));
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double middle = (low + high) / 2;
    (requests * answer_time(middle) > middle ? low : high) = middle;
  }
  return answer_time(high);
}

PerSecond prefill_capacity(const PricedDeployment& priced, const Workload& load) {
  Traffic traffic = traffic_of(load, {}, priced.service().model.max_context);
  if (priced.deployment().has_encoders()) traffic.visual = {};
  return prefill_curve(priced.entry(), priced.deployment().entry(), traffic).capacity();
}

Seconds likely_response(const PricedDeployment& priced, const Workload& load, int workers) {
  Batch batch;
  batch.add_prefill(std::max(1, typical_lengths(load).input - cached_tokens(load)), cached_tokens(load),
                    true);
  const Round round = priced.entry().round_of(batch);
  // A prompt waits for about one step like its own.
  const Seconds first_token = priced.entry().transit_time() + 2 * round.period + round.drain;
  // The flow of a closed loop depends on the response in turn.
  Seconds response = first_token;
  for (int turn = 0; turn < (load.concurrency ? 3 : 1); ++turn)
    response = first_token + steady_answer_time(priced, load, steady_flow(load, response) / workers);
  return response;
}

}  // namespace racktwin
