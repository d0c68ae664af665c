#include "racktwin/engine/timing.hpp"

#include <cmath>

namespace racktwin {
namespace {

using T = EngineTiming;

constexpr Coefficient<T> kTable[] = {
    {"kernel_floor_share", &T::kernel_floor_share, 0, 1,
     "share of a lone kernel's floor that is left inside a CUDA graph"},
    {"launch_gap_us", &T::launch_gap_us, 0, 10, "idle time and unlisted small kernels, for each kernel"},
    {"passes_share", &T::passes_share, 0, 1, "share of quantising and permuting not fused into a neighbour"},
    {"pointwise_share", &T::pointwise_share, 0, 1, "the same for norms, activations and additions"},
    {"module_floor_ratio", &T::module_floor_ratio, 0.5, 10,
     "times kernel_floor_share, for sparse attention and indexers, whose floors are many kernels"},
    {"stream_floor_ratio", &T::stream_floor_ratio, 0.2, 10, "the same for hyper-connections"},
    {"branch_overlap", &T::branch_overlap, 0, 1,
     "share of a shared expert's slack that a second stream hides"},
    {"sustained_slowdown", &T::sustained_slowdown, 0, 1,
     "time lost to the power limit, over the arithmetic's time at peak"},
    {"dense_ratio", &T::dense_ratio, 0.5, 2, "a GEMM's work in a step, over its work alone"},
    {"block_fp8_ratio", &T::block_fp8_ratio, 0.5, 4,
     "times that, for FP8 in blocks, whose scales are laid out afresh for each call"},
    {"expert_ratio", &T::expert_ratio, 0.5, 2, "experts' work in a step, over their work alone"},
    {"widened_expert_ratio", &T::widened_expert_ratio, 0.3, 3,
     "times that, where 4-bit weights are widened to meet 8-bit or 16-bit inputs"},
    {"sliced_expert_ratio", &T::sliced_expert_ratio, 0.5, 2,
     "times that, where tensor ranks cut each expert into narrow matrices"},
    {"attention_ratio", &T::attention_ratio, 0.4, 2.5,
     "the work of attention and recurrence in a step, over their work alone"},
    {"prefill_attention_ratio", &T::prefill_attention_ratio, 0.25, 10, "times that, in prefill"},
    {"decode_attention_ratio", &T::decode_attention_ratio, 0.25, 10, "times that, in decode"},
    {"expert_skew", &T::expert_skew, 0, 2, "coefficient of variation of the experts' popularity"},
    {"collective_latency_ratio", &T::collective_latency_ratio, 0.3, 4,
     "a collective's latency in a step, with the wait for the last rank, over alone"},
    {"collective_ratio", &T::collective_ratio, 0.5, 3, "the same for the rest of its time"},
    {"exchange_ratio", &T::exchange_ratio, 0.4, 3, "the same for all of an expert dispatch or combine"},
    {"host_step_us", &T::host_step_us, 0, 5000, "host work for each step that the GPU waits for"},
    {"host_sequence_us", &T::host_sequence_us, 0, 60, "the same, with sampling, for each sequence of a rank"},
    {"host_rank_sync_us", &T::host_rank_sync_us, 0, 5000,
     "the same for attention-DP ranks to agree on a step"},
    {"host_speculation_us", &T::host_speculation_us, 0, 8000, "the same for a step that checks drafts"},
    {"host_draft_us", &T::host_draft_us, 0, 3000, "the same for each draft pass"},
    {"host_draft_token_us", &T::host_draft_token_us, 0, 100, "the same for each draft token of a rank"},
    {"acceptance_spread", &T::acceptance_spread, 0, 0.5,
     "coefficient of variation, among requests, of the drafts that are accepted"},
    {"host_prefill_ms", &T::host_prefill_ms, 0, 60, "host work that a step with prefill adds"},
    {"host_prefill_token_us", &T::host_prefill_token_us, 0, 20, "the same for each prompt token of a rank"},
    {"host_expert_sync_us", &T::host_expert_sync_us, 0, 3000,
     "the same for each layer of experts, where attention-DP ranks wait for each other's tokens"},
    {"eager_launch_us", &T::eager_launch_us, 0, 200,
     "host time to launch one op of a step with prefill, outside CUDA graphs"},
    {"eager_transfer_us", &T::eager_transfer_us, 0, 1000, "more for each collective or exchange"},
    {"eager_mixer_us", &T::eager_mixer_us, 0, 4000,
     "more for latent, compressed or recurrent attention, in each of prefill and decode"},
    {"indexer_gap_us", &T::indexer_gap_us, 0, 100, "idle time and unlisted small kernels, for each indexer"},
    {"request_ms", &T::request_ms, 0, 200, "delay between the client and the scheduler, both ways"},
    {"intake_request_ms", &T::intake_request_ms, 0, 10, "a worker's serial work to take in one request"},
    {"intake_token_us", &T::intake_token_us, 0, 10, "the same for each prompt token: tokenising"},
    {"lookahead_steps", &T::lookahead_steps, 0, 3,
     "steps that a busy scheduler has launched ahead, which a new request waits out"},
    {"poll_steps", &T::poll_steps, 0, 40, "decode steps before the scheduler looks for new requests"},
    {"crowded_poll_steps", &T::crowded_poll_steps, 0, 40,
     "further steps on several ranks, with a large batch"},
    {"balance_steps", &T::balance_steps, 0, 100,
     "further steps that attention-DP ranks wait, so as to prefill together"},
    {"handoff_ms", &T::handoff_ms, 0, 300, "setting up a cache transfer from prefill to decode"},
    {"handoff_steps", &T::handoff_steps, 0, 12, "decode steps until a cache that has come yields a token"},
    {"handoff_ratio", &T::handoff_ratio, 1, 20, "a cache transfer's time, over that of the bare copies"},
};

}  // namespace

constinit const Coefficients<EngineTiming> kEngineCoefficients = kTable;

EngineTiming with_factors(EngineTiming timing, const TimingFactors& factors) {
  for (std::size_t at = 0; at < factors.size(); ++at) {
    const Coefficient<T>& each = kTable[at];
    double& value = timing.*each.member;
    if (factors[at] == 1) continue;
    const double above = (value - each.least) * factors[at];
    value = std::lerp(each.least, each.most, above / (above + (each.most - value)));
  }
  return timing;
}

}  // namespace racktwin
