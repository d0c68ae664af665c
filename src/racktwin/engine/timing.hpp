#pragma once

#include <array>
#include <span>
#include <vector>

#include "racktwin/io/coefficient.hpp"

namespace racktwin {

// What an engine adds to, or hides of, the kernels' own times. Fitted end to end; kEngineCoefficients says
// what each one means. The defaults add and hide nothing.
struct EngineTiming {
  double kernel_floor_share = 1;
  double launch_gap_us = 0;
  double passes_share = 1;
  double pointwise_share = 1;
  double module_floor_ratio = 1;
  double stream_floor_ratio = 1;
  double branch_overlap = 0;
  double sustained_slowdown = 0;
  double dense_ratio = 1;
  double block_fp8_ratio = 1;
  double expert_ratio = 1;
  double widened_expert_ratio = 1;
  double sliced_expert_ratio = 1;
  double attention_ratio = 1;
  double prefill_attention_ratio = 1;
  double decode_attention_ratio = 1;
  double expert_skew = 0;
  double collective_latency_ratio = 1;
  double collective_ratio = 1;
  double exchange_ratio = 1;
  double host_step_us = 0;
  double host_sequence_us = 0;
  double host_rank_sync_us = 0;
  double host_speculation_us = 0;
  double host_draft_us = 0;
  double host_draft_token_us = 0;
  double acceptance_spread = 0;
  double host_prefill_ms = 0;
  double host_prefill_token_us = 0;
  double host_expert_sync_us = 0;
  double eager_launch_us = 0;
  double eager_transfer_us = 0;
  double eager_mixer_us = 0;
  double indexer_gap_us = 0;

  double request_ms = 0;
  double intake_request_ms = 0;
  double intake_token_us = 0;
  double lookahead_steps = 0;
  double poll_steps = 0;
  double crowded_poll_steps = 0;
  double balance_steps = 0;
  double handoff_ms = 0;
  double handoff_steps = 0;
  double handoff_ratio = 1;

  // Only in profiles that were fitted without kLaterRatios: for each layer that normalises its queries and
  // keys, and for each whose router has a bias.
  double qk_norm_us = 0;
  double biased_routing_us = 0;

  // Not in any file. The fitter lengthens steps by these shares, to see how a run responds.
  double decode_stretch = 0;
  double prefill_stretch = 0;

  // For how many decode steps a worker of so many attention-DP ranks lets new prompts gather.
  double gather_steps(int ranks) const { return poll_steps + (ranks > 1 ? balance_steps : 0); }
  // And for how many more. Ranks must share whatever they find, so recipes for large batches look less often.
  double crowded_steps(int ranks, double decoding) const {
    constexpr double kHalfCrowd = 32;
    return ranks > 1 ? crowded_poll_steps * decoding / (decoding + kHalfCrowd) : 0;
  }
};

inline constexpr std::array kLaterRatios = {
    &EngineTiming::module_floor_ratio, &EngineTiming::stream_floor_ratio, &EngineTiming::block_fp8_ratio,
    &EngineTiming::widened_expert_ratio, &EngineTiming::sliced_expert_ratio};

extern const Coefficients<EngineTiming> kEngineCoefficients;

// One for each coefficient, or none at all. A factor multiplies the odds (value - least) / (most - value):
// it is a plain factor on a small value, and takes no value past its bounds.
using TimingFactors = std::vector<double>;

EngineTiming with_factors(EngineTiming timing, const TimingFactors& factors);

}  // namespace racktwin
