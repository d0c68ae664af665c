#pragma once

#include <vector>

#include "racktwin/planner/question.hpp"

// Closed forms for one worker in a steady state. They screen and order the candidates; every figure that a
// plan reports comes from the simulator.
namespace racktwin {

// A load, as its means.
struct Traffic {
  Lengths typical;
  Lengths longest;
  int cached = 0;      // of the typical prompt, if the prefix cache never lost a block
  int shared = 0;      // of those, the ones that all requests share
  int tail_input = 0;  // the prompt length at the TTFT target's statistic
  Seconds pause;       // between a client's requests
  std::optional<PerSecond> rate;
  std::optional<int> clients;
};

Traffic traffic_of(const PlanQuestion& question, const Model& model);

// A worker that decodes `batch` requests at once.
struct DecodePoint {
  int batch = 0;
  Seconds tpot;
  Seconds ttft;  // an aggregated worker's, without queueing
  PerSecond requests;
  // How many times faster an aggregated worker would decode if its prompts came bunched into full steps.
  double bunching_gain = 1;
};

// Of a decode worker or an aggregated one, by growing batch.
struct DecodeCurve {
  PoolSettings settings;
  bool is_aggregated = false;
  std::vector<DecodePoint> points;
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
  // With evenly spaced arrivals at `rate`, which is within the capacity.
  Seconds ttft_at(PerSecond rate) const;
};

// Every worker that holds the longest request. Prefill workers come narrowest first, without those that
// a smaller one beats.
struct Curves {
  std::vector<DecodeCurve> decode;
  std::vector<PrefillCurve> prefill;
};

Curves work_out_curves(const Service& service, const PlanQuestion& question, const Traffic& traffic,
                       int most_gpus);

}  // namespace racktwin
