#include "racktwin/emulator/weights.hpp"

#include <algorithm>
#include <stdexcept>

#include "racktwin/model/tower.hpp"
#include "racktwin/numerics/quantize.hpp"

namespace racktwin::emulator {

std::vector<TensorShape> tensors_in(const Model& model, const Conventions& conventions, int block,
                                    bool in_tower) {
  if (!in_tower)
    return block == Visit::kNoBlock ? tensors_of(model) : tensors_of(model.blocks[block].shape, model);
  const Tower& tower = *model.vision;
  if (block == Visit::kNoBlock) {
    return {{Role::class_embedding, tower.hidden, 1},
            {Role::patch_positions, conventions.tower->pictures.rows(), tower.hidden},
            {Role::input_norm, tower.hidden, 1},
            {Role::patch_embedding, tower.hidden, tower.patch_inputs}};
  }
  if (block < std::ssize(tower.blocks)) return tensors_of(tower.blocks[block].shape, tower.hidden);
  const Projection& matrix = tower.projector.at(block - tower.blocks.size());
  return {{Role::projector, matrix.outputs, matrix.inputs}};
}

std::vector<OpWeights> WeightStore::hold(const Segment& segment, int block, bool in_tower) {
  std::vector<OpWeights> all;
  for (const Op& op : segment.ops) {
    const auto* experts = std::get_if<RunExperts>(&op.action);
    OpWeights& held = all.emplace_back();
    for (int slot = 0; slot < (experts ? experts->slots.per_rank : 1); ++slot) {
      for (const WeightSlice& slice : op.weights)
        held.push_back(
            hold({block, slice.role, experts ? experts->slots.expert_in(slot) : 0, in_tower}, slice));
    }
    if (!std::holds_alternative<PlacePatches>(op.action)) continue;
    for (const TensorShape& small : tensors_in(model_, conventions_, block, in_tower)) {
      if (small.role == Role::patch_embedding) continue;
      held.push_back(hold({block, small.role, 0, in_tower},
                          {small.role, {0, small.outputs}, {0, small.inputs}, {Format::fp32}}));
    }
  }
  return all;
}

HeldSlice WeightStore::hold(TensorId id, const WeightSlice& slice) {
  const std::vector<TensorShape> shapes = tensors_in(model_, conventions_, id.block, id.in_tower);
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
  // Engines keep vectors as they come: rounding would drown the differences of routing biases, or of gains
  // near 1.
  const bool as_stored = format == Format::fp32 || shape.inputs == 1 || id.role == Role::expert_table;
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
