#include "racktwin/serving/analytic/steady.hpp"

#include <algorithm>

#include "racktwin/serving/analytic/curves.hpp"
#include "racktwin/serving/synthetic_clients.hpp"

namespace racktwin {

Traffic traffic_on(const PricedDeployment& priced, const Workload& load) {
  return traffic_of(load, {}, priced.service().model.max_context);
}

Seconds steady_answer_time(const PricedDeployment& priced, const Traffic& traffic, PerSecond requests) {
  constexpr int kHalvings = 12;
  const WorkerModel& worker = priced.decode();
  const auto [input, output] = traffic.typical;
  const int fresh = input - traffic.cached;
  const double lanes = worker.layout().dp;
  const auto steps = static_cast<double>(worker.decode_steps(output - 1));
  const auto answer_time = [&](double decoding) {
    Batch batch = decoding_batch(worker, traffic, std::max(1.0, decoding / lanes));
    const Seconds plain = worker.round_of(batch).period;
    if (worker.role() == WorkerRole::decode) return steps * plain;
    // As many prompts come in as requests leave, and those of one step share it.
    const double prompts = std::max(1.0, decoding / std::max(1.0, steps));
    batch.add_prefill(fresh, traffic.cached, true, std::max(1.0, prompts / lanes));
    batch.worker_tokens += prompts * fresh;
    return steps * plain + decoding / prompts * (worker.round_of(batch).period - plain);
  };
  double low = 0;
  double high = std::max(1, worker.most_running(input - traffic.shared, output));
  for (int halving = 0; halving < kHalvings; ++halving) {
    const double middle = (low + high) / 2;
    (requests * answer_time(middle) > middle ? low : high) = middle;
  }
  return answer_time(high);
}

PerSecond prefill_capacity(const PricedDeployment& priced, Traffic traffic) {
  if (priced.deployment().has_encoders()) traffic.visual = {};
  return prefill_curve(priced.entry(), priced.deployment().entry(), traffic).capacity();
}

Seconds likely_response(const PricedDeployment& priced, const Workload& load, int workers) {
  const Traffic traffic = traffic_on(priced, load);
  Batch batch;
  batch.add_prefill(traffic.typical.input - traffic.cached, traffic.cached, true);
  const Round round = priced.entry().round_of(batch);
  // A prompt waits for about one step like its own.
  const Seconds first_token = priced.entry().transit_time() + 2 * round.period + round.drain;
  // The flow of a closed loop depends on the response in turn.
  Seconds response = first_token;
  for (int turn = 0; turn < (load.concurrency ? 3 : 1); ++turn)
    response = first_token + steady_answer_time(priced, traffic, steady_flow(load, response) / workers);
  return response;
}

}  // namespace racktwin
