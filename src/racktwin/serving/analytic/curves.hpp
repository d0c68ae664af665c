#pragma once

#include <vector>

#include "racktwin/serving/analytic/traffic.hpp"
#include "racktwin/serving/worker/model.hpp"

// Closed forms for one worker in a steady state. They screen and order a search's candidates; every figure
// that is reported comes from the simulator.
namespace racktwin {

// A worker that has `batch` clients.
struct DecodePoint {
  int batch = 0;
  Seconds tpot;
  Seconds ttft;  // an aggregated worker's
  PerSecond requests;
  // How many times faster an aggregated worker would be if its prompts came bunched into full steps.
  double bunching_gain = 1;
};

DecodePoint between(const DecodePoint& low, const DecodePoint& high, int batch);

// Of a decode worker or an aggregated one, by growing batch.
struct DecodeCurve {
  PoolSettings settings;
  std::vector<DecodePoint> points;

  bool is_aggregated() const { return settings.role == WorkerRole::aggregated; }
};

// A prefill worker that takes a number of prompts together.
struct PrefillPoint {
  Seconds latency;
  PerSecond requests;
};

struct PrefillCurve {
  PoolSettings settings;
  std::vector<PrefillPoint> points;  // by growing number, from one
  Seconds tail_latency;              // of Traffic::tail_input, alone
  Seconds overhead;                  // intake and hand-off

  PerSecond capacity() const { return points.back().requests; }
};

// With so many typical requests on each lane.
Batch decoding_batch(const WorkerModel& worker, const Traffic& traffic, double on_lane);
// `worker` is the model of `settings`, and holds the longest request. The curve ends with the first point
// past `most_tpot`.
DecodeCurve decode_curve(const WorkerModel& worker, const PoolSettings& settings, const Traffic& traffic,
                         int most_batch = kMostClients, std::optional<Seconds> most_tpot = {});
PrefillCurve prefill_curve(const WorkerModel& worker, const PoolSettings& settings, const Traffic& traffic);
// The most requests that each bring `visual`.
PerSecond encoder_capacity(const WorkerModel& encoder, const Visual& visual);

}  // namespace racktwin
