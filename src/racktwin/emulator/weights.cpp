#include "racktwin/emulator/weights.hpp"

#include <algorithm>
#include <stdexcept>

#include "racktwin/numerics/quantize.hpp"

namespace racktwin::emulator {

std::vector<TensorShape> tensors_in(const Model& model, int block) {
  return block == Visit::kNoBlock ? tensors_of(model) : tensors_of(model.blocks[block].shape, model.hidden);
}

std::vector<OpWeights> WeightStore::hold(const Program& program, const Visit& visit) {
  std::vector<OpWeights> all;
  for (const Op& op : program.forward.segments[visit.segment].ops) {
    const auto* experts = std::get_if<RunExperts>(&op.action);
    OpWeights& held = all.emplace_back();
    for (int slot = 0; slot < (experts ? experts->slots.per_rank : 1); ++slot) {
      for (const WeightSlice& slice : op.weights) {
        held.push_back(hold({visit.block, slice.role, experts ? experts->slots.expert_in(slot) : 0}, slice));
      }
    }
  }
  return all;
}

HeldSlice WeightStore::hold(TensorId id, const WeightSlice& slice) {
  const std::vector<TensorShape> shapes = tensors_in(model_, id.block);
  const auto shape = std::ranges::find(shapes, id.role, &TensorShape::role);
  if (shape == shapes.end() || slice.outputs.end > shape->outputs || slice.inputs.end > shape->inputs) {
    throw std::logic_error("a Program asks for weights that the model lacks");
  }
  HeldSlice held{.slice = slice, .tensor = rounded(id, *shape, slice.format.format)};
  const ConstMatrix whole{held.tensor->values.data(), static_cast<std::size_t>(shape->outputs),
                          static_cast<std::size_t>(shape->inputs)};
  held.matrix = whole.slice_rows(slice.outputs.begin, slice.outputs.size())
                    .slice_columns(slice.inputs.begin, slice.inputs.size());
  if (!held.tensor->bias.empty() && slice.inputs.begin == 0) {
    held.bias = std::span(held.tensor->bias).subspan(slice.outputs.begin, slice.outputs.size());
  }
  return held;
}

std::shared_ptr<const Tensor> WeightStore::rounded(TensorId id, const TensorShape& shape, Format format) {
  // Checkpoints and engines keep the routing bias in FP32: its large common part would drown its differences.
  const bool as_stored = format == Format::fp32 || id.role == Role::router_bias;
  if (const auto stored = stored_formats_.find(id); stored != stored_formats_.end()) {
    if (auto held = held_[{id, as_stored ? stored->second : format}].lock()) return held;
  }
  const auto tensor = std::make_shared<Tensor>(source_.read(id, shape));
  stored_formats_[id] = tensor->format;
  if (!as_stored && format != tensor->format) {
    round_trip({tensor->values.data(), static_cast<std::size_t>(shape.outputs),
                static_cast<std::size_t>(shape.inputs)},
               {.format = format});
    tensor->format = format;
  }
  held_[{id, tensor->format}] = tensor;
  return tensor;
}

}  // namespace racktwin::emulator
