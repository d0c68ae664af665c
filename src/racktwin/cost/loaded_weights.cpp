#include "racktwin/cost/loaded_weights.hpp"

#include <algorithm>

namespace racktwin {
namespace {

template <typename Test>
bool has_weights(const Segment& segment, Test test) {
  return std::ranges::any_of(segment.ops,
                             [&](const Op& op) { return std::ranges::any_of(op.weights, test); });
}

WeightSlice padded_expert(WeightSlice slice, const WeightLayout& layout) {
  Range& inner = slice.role == Role::expert_down ? slice.inputs : slice.outputs;
  Range& outer = slice.role == Role::expert_down ? slice.outputs : slice.inputs;
  inner = {0, round_up(inner.size(), layout.expert_width_tile)};
  outer = {0, round_up(outer.size(), layout.expert_hidden_tile)};
  return slice;
}

// No kernel takes these in fewer than 16 bits.
bool is_widened(Role role, const Segment& segment, const WeightLayout& layout) {
  if (role == Role::output_down) return layout.widens_grouped_output;
  const auto is_compressor = [](const WeightSlice& slice) { return slice.role == Role::compressor; };
  return role == Role::compressor || (role == Role::index_key && has_weights(segment, is_compressor));
}

LoadedWeights loaded_slice(WeightSlice slice, const Op& op, const Segment& segment,
                           const WeightLayout& layout) {
  const bool is_tiled = std::holds_alternative<RunExperts>(op.action) && slice.format.format == Format::mxfp4;
  if (is_tiled) slice = padded_expert(slice, layout);
  if (traits(slice.format.format).element_bits < 16 && is_widened(slice.role, segment, layout))
    slice.format = {Format::bf16};

  const FormatTraits& format = traits(slice.format.format);
  const auto count = static_cast<double>(slice.elements());
  LoadedWeights loaded{.elements = Bytes(count * format.element_bits / 8)};
  loaded.scales = slice.bytes() - loaded.elements;
  const auto is_block_fp8 = [](const WeightSlice& other) { return other.format.format == Format::fp8_block; };
  if (is_tiled && layout.keeps_loaded_scales && has_weights(segment, is_block_fp8))
    loaded.scales *= 1 + 1.0 * traits(Format::fp8_block).scale_bits / format.scale_bits;
  // Decode folds this matrix into the queries and outputs, from a copy of its own.
  if (slice.role == Role::kv_up) loaded.elements += count * bytes_per_element(Format::bf16);
  return loaded;
}

}  // namespace

LoadedWeights loaded_weights(const Program& program, const WeightLayout& layout) {
  LoadedWeights total{.elements = program.small_weights};
  for (const Pass* pass : {&program.forward, &program.draft, &program.vision}) {
    for (const Segment& segment : pass->segments) {
      for (const Op& op : segment.ops) {
        for (const WeightSlice& slice : op.weights) {
          if (slice.borrowed) continue;
          const LoadedWeights loaded = loaded_slice(slice, op, segment, layout);
          total.elements += loaded.elements * segment.repeats;
          total.scales += loaded.scales * segment.repeats;
        }
      }
    }
  }
  return total;
}

}  // namespace racktwin
