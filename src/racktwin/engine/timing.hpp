#pragma once

#include "racktwin/core/coefficient.hpp"

namespace racktwin {

// What an engine adds to, or hides of, the kernels' own times. Fitted end to end; kEngineCoefficients says
// what each one means.
struct EngineTiming {
  double kernel_floor_share = 1;
  double launch_gap_us = 0;
  double pointwise_share = 1;
  double branch_overlap = 0;
  double sustained_slowdown = 0;
  double expert_skew = 0;
  double collective_latency_ratio = 1;
  double host_step_us = 0;
  double host_sequence_us = 0;
  double eager_launch_us = 0;
  double request_ms = 0;
  double intake_request_ms = 0;
  double intake_token_us = 0;
  double handoff_ms = 0;
};

inline constexpr Coefficient<EngineTiming> kEngineCoefficients[] = {
    {"kernel_floor_share", &EngineTiming::kernel_floor_share, 0, 1,
     "share of a lone kernel's floor that is left inside a CUDA graph"},
    {"launch_gap_us", &EngineTiming::launch_gap_us, 0, 10,
     "idle time and unlisted small kernels, for each op"},
    {"pointwise_share", &EngineTiming::pointwise_share, 0, 1,
     "share of norms, activations and additions not fused into a neighbour"},
    {"branch_overlap", &EngineTiming::branch_overlap, 0, 1,
     "share of a side branch's slack, such as a shared expert's, hidden on a second stream"},
    {"sustained_slowdown", &EngineTiming::sustained_slowdown, 0, 1,
     "time lost to the power limit, as a share of the arithmetic's time at peak"},
    {"expert_skew", &EngineTiming::expert_skew, 0, 2, "coefficient of variation of the experts' popularity"},
    {"collective_latency_ratio", &EngineTiming::collective_latency_ratio, 0.3, 4,
     "a collective's latency in a step, with the wait for the last rank, over its latency alone"},
    {"host_step_us", &EngineTiming::host_step_us, 0, 5000, "host work for each step that the GPU waits for"},
    {"host_sequence_us", &EngineTiming::host_sequence_us, 0, 60,
     "the same, with sampling, for each sequence of a rank"},
    {"eager_launch_us", &EngineTiming::eager_launch_us, 0, 200,
     "host time to launch one op in a step with prefill, which runs outside CUDA graphs"},
    {"request_ms", &EngineTiming::request_ms, 0, 200,
     "delay between the client and the scheduler, both ways"},
    {"intake_request_ms", &EngineTiming::intake_request_ms, 0, 10,
     "a worker's serial work to take in one request"},
    {"intake_token_us", &EngineTiming::intake_token_us, 0, 10, "the same for each prompt token: tokenising"},
    {"handoff_ms", &EngineTiming::handoff_ms, 0, 300, "setting up a cache transfer from prefill to decode"},
};

}  // namespace racktwin
