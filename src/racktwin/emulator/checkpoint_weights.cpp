#include "racktwin/emulator/checkpoint_weights.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "racktwin/core/error.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/tower.hpp"

namespace racktwin::emulator {
namespace {

// Tensors that the arithmetic does without.
bool is_spare(const std::string& name, const Model& model, const std::string& layer_prefix) {
  const auto ends_with = [&](const char* ending) { return name.ends_with(ending); };
  if (std::ranges::any_of(std::array{".inv_freq", ".k_scale", ".v_scale", ".q_scale", ".kv_scale"},
                          ends_with)) {
    return true;
  }
  const auto is_in = [&](const Block& block) {
    return name.starts_with(fmt::format("{}{}.", layer_prefix, block.layer));
  };
  return !name.starts_with(layer_prefix) || std::ranges::any_of(model.draft_blocks, is_in);
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

CheckpointWeights::CheckpointWeights(const std::string& folder, Model model, Conventions conventions)
    : checkpoint_(folder),
      model_(std::move(model)),
      conventions_(std::move(conventions)),
      names_(checkpoint_, conventions_) {
  if (conventions_.tower) tower_names_.emplace(checkpoint_, *conventions_.tower);
  check(folder);
  if (model_.tied_embeddings) check_tie(folder);
}

Location CheckpointWeights::locate(TensorId id, const TensorShape& shape) const {
  const std::vector<Block>& blocks = id.in_tower ? model_.vision->blocks : model_.blocks;
  const TensorNames& names = id.in_tower ? *tower_names_ : names_;
  const std::vector<TensorShape> beside = tensors_in(model_, conventions_, id.block, id.in_tower);
  const auto count = static_cast<int>(blocks.size());
  if (id.block == Visit::kNoBlock || id.block >= count)
    return names.locate(nullptr, beside, shape, id.block - count + 1, false);
  return names.locate(&blocks[id.block], beside, shape, id.expert, has_experts_beside(blocks, id.block));
}

// Extents of one may be anywhere, and a patch's colours, lines and pixels are one axis.
void CheckpointWeights::check(const StoredRows& piece, const TensorShape& shape) const {
  const auto require = [&](const std::string& name, Shape wanted) {
    if (piece.stacked) wanted.insert(wanted.begin(), shape.copies);
    Shape found = checkpoint_.info(name).shape;
    if (shape.role == Role::patch_embedding && !found.empty()) found = {found[0], count_of(found) / found[0]};
    if (squeezed(found) != squeezed(wanted)) checkpoint_.require_shape(name, wanted);
  };
  Shape extents = {piece.rows};
  if (!piece.bias.empty()) require(piece.bias, extents);
  if (shape.inputs > 1) extents.insert(piece.transposed ? extents.begin() : extents.end(), shape.inputs);
  require(piece.name, extents);
}

void CheckpointWeights::check(const std::string& folder) const {
  std::set<std::string> used;
  const auto check_block = [&](int block, bool in_tower) {
    for (const TensorShape& shape : tensors_in(model_, conventions_, block, in_tower)) {
      for (int expert = 0; expert < shape.copies; ++expert) {
        for (const StoredRows& piece : locate({block, shape.role, expert, in_tower}, shape).pieces) {
          if (shape.role != Role::expert_table) check(piece, shape);
          used.insert({piece.name, piece.bias});
        }
      }
    }
  };
  for (int block = Visit::kNoBlock; block < std::ssize(model_.blocks); ++block) check_block(block, false);
  for (int block = Visit::kNoBlock; tower_names_ && block < std::ssize(conventions_.tower->blocks); ++block)
    check_block(block, true);
  // Passing over a bias, a layer or a smoothing scale would give a wrong answer.
  for (const std::string& name : checkpoint_.names()) {
    const bool shifts = name.ends_with(".bias") && used.contains(name.substr(0, name.rfind('.')) + ".weight");
    if (used.contains(name) || (!shifts && is_spare(name, model_, names_.layer_prefix()))) continue;
    throw InputError(
        "{}: tensor {:?}: the model in config.json has no place for it; use the config.json that "
        "was saved with these weights",
        folder, name);
  }
}

// Some checkpoints keep a copy of a tied head. One row tells that from a head of its own.
void CheckpointWeights::check_tie(const std::string& folder) const {
  const auto name_for = [&](Role role) {
    return locate({.role = role}, {role, model_.vocabulary, model_.hidden}).pieces[0].name;
  };
  const auto first_row = [&](const std::string& name) {
    std::vector<float> row(model_.hidden);
    checkpoint_.read_rows(name, 0, {row.data(), 1, row.size()});
    return row;
  };
  const std::string head = name_for(Role::head);
  if (!checkpoint_.contains(head) || first_row(head) == first_row(name_for(Role::embedding))) return;
  throw InputError(
      "{}: tensor {:?}: it differs from the embedding; set tie_word_embeddings to false in config.json",
      folder, head);
}

void CheckpointWeights::read_piece(const StoredRows& piece, std::size_t expert, Matrix whole) const {
  constexpr std::size_t kValuesAtOnce = std::size_t{1} << 22;
  const std::size_t columns = checkpoint_.info(piece.name).columns;
  const std::size_t size = piece.rows * whole.columns;
  const std::size_t first = piece.stacked ? expert * size : 0;
  // The file's pages are dropped as they are decoded, so that they never add to the floats.
  const auto decode = [&](std::size_t first_value, Matrix values) {
    const std::size_t band = divide_up(kValuesAtOnce, columns);
    for (std::size_t row = 0; row < values.rows; row += band) {
      checkpoint_.read_rows(piece.name, first_value / columns + row,
                            values.slice_rows(row, std::min(band, values.rows - row)));
      checkpoint_.release(piece.name);
    }
  };
  if (piece.runs.size() == 1 && columns == whole.columns && !piece.transposed) {
    const auto [stored_row, row, count] = piece.runs[0];
    return decode(first + stored_row * columns, whole.slice_rows(row, count));
  }
  std::vector<float> stored(size);
  decode(first, {stored.data(), size / columns, columns});
  for (const auto& [stored_row, row, count] : piece.runs) {
    for (std::size_t at = 0; at < count; ++at) {
      for (std::size_t column = 0; column < whole.columns; ++column) {
        whole.row(row + at)[column] = stored[piece.transposed ? column * piece.rows + stored_row + at
                                                              : (stored_row + at) * whole.columns + column];
      }
    }
  }
}

// A tensor of several pieces has the first one's format and input scale.
Tensor CheckpointWeights::read(TensorId id, const TensorShape& shape) const {
  const Location location = locate(id, shape);
  const auto outputs = static_cast<std::size_t>(shape.outputs);
  const auto inputs = static_cast<std::size_t>(shape.inputs);
  if (shape.role == Role::expert_table) {
    const int experts = std::get<Experts>(model_.blocks[id.block].shape).count;
    return {checkpoint_.read_indices(location.pieces[0].name, {outputs, inputs}, experts)};
  }
  Tensor tensor{.values = std::vector<float>(outputs * inputs)};
  for (const StoredRows& piece : location.pieces) {
    read_piece(piece, id.expert, {tensor.values.data(), outputs, inputs});
    if (piece.bias.empty()) continue;
    const std::vector<float> bias = checkpoint_.read(piece.bias);
    tensor.bias.resize(outputs);
    for (const auto& [stored_row, row, count] : piece.runs)
      std::copy_n(&bias[(piece.stacked ? id.expert * piece.rows : 0) + stored_row], count, &tensor.bias[row]);
  }
  if (location.offset != 0) {
    for (float& value : tensor.values) value += location.offset;
  } else if (!location.pieces.empty()) {
    const TensorInfo info = checkpoint_.info(location.pieces[0].name);
    tensor.format = info.format;
    tensor.input_amax = info.input_amax;
  }
  return tensor;
}

}  // namespace racktwin::emulator
