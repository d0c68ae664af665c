#include "racktwin/emulator/tensor_names.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/emulator/family_options.hpp"
#include "racktwin/model/parts.hpp"

namespace racktwin::emulator {
namespace {

std::string replaced(std::string text, char mark, std::string_view by) {
  for (std::size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at + by.size()))
    text.replace(at, 1, by);
  return text;
}

// The parts of a role's rows, in the order in which ops take them.
std::vector<TensorPart> parts_of(const Block* block, const TensorShape& shape) {
  const int rows = shape.outputs;
  const auto* recurrent = block == nullptr ? nullptr : std::get_if<Recurrent>(&block->shape);
  switch (shape.role) {
    case Role::recurrent_input:
    case Role::convolution: {
      std::vector<TensorPart> parts = input_parts(*recurrent);
      if (shape.role == Role::convolution) parts.resize(3);
      return parts;
    }
    case Role::decay_down:
    case Role::decay_up:
      return {{"decay", rows / 2}, {"gates", rows / 2}};
    case Role::compressor:
      return {{"values", rows / 2}, {"gates", rows / 2}};
    case Role::index_key: {
      const Indexer indexer = indexer_of(block->shape);
      const int weights = indexer.block > 1 ? 0 : indexer.heads;
      const int gates = rows - weights > indexer.head_dim ? (rows - weights) / 2 : 0;
      return {{"values", rows - weights - gates}, {"gates", gates}, {"weights", weights}};
    }
    case Role::stream_bias: {
      const int scales = block == nullptr ? 1 : 3;
      return {{"base", rows - scales}, {"scales", scales}};
    }
    default:
      return {{name_of(shape.role), rows}};
  }
}

// NAME, NAME[PART ...] or NAME[PART ...]/UNIT
StoredRows read_piece(std::string_view text, const Block* block, const std::vector<TensorShape>& beside,
                      const TensorShape& shape) {
  const std::size_t open = text.find('[');
  const auto rows = static_cast<std::size_t>(shape.outputs);
  if (open == std::string_view::npos)
    return {.name = std::string(text), .rows = rows, .runs = {{0, 0, rows}}};
  const std::size_t close = text.find(']');
  const std::string_view unit = text.substr(close + 1);
  std::size_t units = unit == "/rows" ? rows : 1;
  if (unit == "/heads") units = std::get<Attention>(block->shape).heads;
  if (unit == "/groups") units = std::get<Recurrent>(block->shape).groups;

  const std::vector<TensorPart> own = parts_of(block, shape);
  StoredRows piece{.name = std::string(text.substr(0, open))};
  std::vector<StoredRows::Run> of_first_unit;
  for (const std::string_view name : split(text.substr(open + 1, close - open - 1), ' ')) {
    std::size_t first = 0;
    for (const TensorPart& part : own) {
      if (part.name == name) of_first_unit.push_back({piece.rows / units, first, part.rows() / units});
      if (part.name == name) piece.rows += part.rows();
      first += part.rows();
    }
    for (const TensorShape& other : beside) {
      if (other.role != shape.role && name_of(other.role) == name) piece.rows += other.outputs;
    }
  }
  for (std::size_t at = 0; at < units; ++at) {
    for (const auto& [stored_row, row, count] : of_first_unit)
      piece.runs.push_back({stored_row + at * piece.rows / units, row + at * count, count});
  }
  return piece;
}

std::string_view first_name(std::string_view spelling) {
  return spelling.substr(0, spelling.find_first_of("[ "));
}

bool is_constant(std::string_view spelling) {
  return spelling == "0" || spelling == "1";
}

}  // namespace

TensorNames::TensorNames(const Checkpoint& checkpoint, const Conventions& conventions)
    : checkpoint_(&checkpoint), biased_(conventions.biased) {
  const Settings file = open_family(conventions.family);
  const Settings tensors = file.table("tensors");
  for (const std::string& section : tensors.keys()) {
    const Settings table = tensors.table(section);
    for (const std::string& key : table.keys())
      spellings_[fmt::format("{}.{}", section, key)] = table.texts(key);
  }
  offset_gains_ = file.texts("offset_gains");
  transposes_stacks_ = file.flag("transposes_stacks", false);
  const std::vector<std::string> prefixes = file.texts("layer_prefixes");
  const std::vector<std::string> names = checkpoint.names();
  const auto found = std::ranges::find_if(prefixes, [&](const std::string& prefix) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name.starts_with(prefix); });
  });
  layer_prefix_ = found == prefixes.end() ? prefixes.front() : *found;
}

const std::vector<std::string>& TensorNames::find(const std::vector<std::string>& sections,
                                                  std::string_view key) const {
  for (const std::string& section : sections) {
    if (const auto found = spellings_.find(fmt::format("{}.{}", section, key)); found != spellings_.end())
      return found->second;
  }
  throw InputError(
      "config.json gives the model a tensor {} that the emulator does not compute in this family",
      quote(key));
}

// The first spelling whose first tensor is there, or else the very first.
std::string TensorNames::spell(const Block* block, const std::vector<std::string>& sections, Role role,
                               int number) const {
  const std::string layer = block == nullptr ? "" : fmt::format("{}{}.", layer_prefix_, block->layer);
  std::string usual;
  for (const std::string& spelling : find(sections, name_of(role))) {
    if (is_constant(spelling)) return spelling;
    for (const std::string& module : find(sections, "module")) {
      const std::string whole = replaced(replaced(spelling, '@', layer + module), '^', layer);
      std::string own = replaced(whole, '#', std::to_string(number));
      // Where one expert is missing, the first shows how it would be named.
      if (checkpoint_->contains(std::string(first_name(own))) ||
          checkpoint_->contains(replaced(std::string(first_name(whole)), '#', "0")))
        return own;
      if (usual.empty()) usual = std::move(own);
    }
  }
  return usual;
}

Location TensorNames::locate(const Block* block, const std::vector<TensorShape>& beside,
                             const TensorShape& shape, int number, bool has_experts_beside) const {
  std::vector<std::string> sections = {"own"};
  if (block != nullptr) {
    const bool mixes = attends(block->shape) || std::holds_alternative<Recurrent>(block->shape);
    sections = {block_kinds()[block->shape.index()], mixes ? "mixer" : "feed_forward"};
    if (has_experts_beside) sections.insert(sections.begin(), "dense_beside_experts");
  }
  const std::string spelling = spell(block, sections, shape.role, number);
  if (is_constant(spelling)) return {.offset = spelling == "1" ? 1.0F : 0};

  const auto is_listed = [&](const std::vector<std::string>& roles) {
    return std::ranges::count(roles, name_of(shape.role)) > 0;
  };
  Location location{.offset = is_listed(offset_gains_) ? 1.0F : 0};
  std::size_t rows = 0;
  for (const std::string_view text : split(spelling, '+')) {
    constexpr std::string_view kWeight = ".weight";
    StoredRows& piece = location.pieces.emplace_back(read_piece(trim(text), block, beside, shape));
    const bool is_module = piece.name.ends_with(kWeight);
    if (is_listed(biased_))
      piece.bias = is_module ? piece.name.substr(0, piece.name.size() - kWeight.size()) + ".bias"
                             : piece.name + "_bias";
    piece.stacked = !is_module && (shape.role == Role::expert_gate || shape.role == Role::expert_up ||
                                   shape.role == Role::expert_down);
    // MXFP4's blocks run along the inputs, so those stay last.
    piece.transposed =
        piece.stacked && transposes_stacks_ && checkpoint_->info(piece.name).format != Format::mxfp4;
    for (const StoredRows::Run& run : piece.runs) rows += run.count;
  }
  if (rows != static_cast<std::size_t>(shape.outputs))
    throw InputError("config.json gives {} a shape that the emulator does not compute in this family",
                     quote(first_name(spelling)));
  return location;
}

}  // namespace racktwin::emulator
