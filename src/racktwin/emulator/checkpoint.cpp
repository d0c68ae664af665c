#include "racktwin/emulator/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/emulator/checkpoint_layout.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/json.hpp"
#include "racktwin/numerics/bands.hpp"
#include "racktwin/numerics/quantize.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

std::string tensor_origin(const std::string& path, const std::string& name) {
  return fmt::format("{}: tensor {:?}", path, name);
}

TensorLayout layout_in(const std::string& path, const StoredTensors& stored, const std::string& name) {
  return with_origin(tensor_origin(path, name), [&] { return find_layout(stored, name); });
}

StoredTensors map_files(const std::vector<std::string>& paths) {
  StoredTensors stored;
  for (const std::string& path : paths) {
    for (const StoredTensor& tensor : map_safetensors(path)) {
      if (!stored.emplace(tensor.name, tensor).second) {
        throw InputError("{}: another file holds it too; keep one checkpoint in a folder",
                         tensor_origin(path, tensor.name));
      }
    }
  }
  return stored;
}

// Each shard's path, with the tensors that the index places in it.
std::map<std::string, std::vector<std::string>> read_index(const std::string& path) {
  const Json index = read_json_file(path);
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object()) {
    throw InputError("{}: it has no weight_map; give the checkpoint's folder", path);
  }
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& entry : weight_map->items()) {
    if (!entry.value().is_string())
      throw InputError("{}: it has no file name", tensor_origin(path, entry.key()));
    shards[fs::path(path).replace_filename(entry.value().get<std::string>())].push_back(entry.key());
  }
  return shards;
}

StoredTensors map_shards(const std::string& index_path) {
  StoredTensors stored;
  for (const auto& [shard, names] : read_index(index_path)) {
    if (!is_file(shard)) {
      throw InputError("{}: its shard {:?} is missing; download it", tensor_origin(index_path, names[0]),
                       shard);
    }
    StoredTensors held = map_files({shard});
    for (const std::string& name : names) {
      if (!held.contains(name)) {
        throw InputError("{}: the index places it in this file, which lacks it", tensor_origin(shard, name));
      }
      stored.insert_or_assign(name, held.at(name));
    }
    // Some quantisers leave the scales that they add out of the index.
    stored.merge(held);
  }
  return stored;
}

StoredTensors map_folder(const fs::path& folder) {
  // The order in which transformers looks.
  if (const std::string one = folder / "model.safetensors"; is_file(one)) return map_files({one});
  if (const std::string index = folder / "model.safetensors.index.json"; is_file(index))
    return map_shards(index);
  std::vector<std::string> paths;
  std::error_code failure;
  for (const auto& entry : fs::directory_iterator(folder, failure)) {
    const fs::path& file = entry.path();
    // macOS leaves "._" companions on foreign disks.
    if (file.extension() == ".safetensors" && !file.filename().string().starts_with('.'))
      paths.push_back(file);
  }
  if (paths.empty()) {
    throw InputError("{}: it holds no .safetensors file; download the weights in that format",
                     folder.string());
  }
  std::ranges::sort(paths);
  return map_files(paths);
}

}  // namespace

Checkpoint::Checkpoint(const std::string& path) : path_(path) {
  if (is_folder(path)) {
    stored_ = map_folder(path);
  } else {
    stored_ = path.ends_with(".json") ? map_shards(path) : map_files({path});
  }
}

bool Checkpoint::contains(const std::string& name) const {
  return find_elements(stored_, name) != nullptr;
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> names;
  for (const auto& entry : stored_) {
    if (const auto name = model_name(entry.first)) names.push_back(*name);
  }
  std::ranges::sort(names);
  return names;
}

TensorInfo Checkpoint::info(const std::string& name) const {
  return layout_in(path_, stored_, name).info;
}

void Checkpoint::require_shape(const std::string& name, const Shape& shape) const {
  const Shape found = info(name).shape;
  if (found != shape) {
    throw InputError("{}: its shape is {}, but config.json implies {}", tensor_origin(path_, name),
                     shape_text(found), shape_text(shape));
  }
}

void Checkpoint::read_rows(const std::string& name, std::size_t first_row, Matrix values) const {
  const TensorLayout layout = layout_in(path_, stored_, name);
  const TensorInfo& tensor = layout.info;
  if (values.columns != tensor.columns || first_row > tensor.rows || values.rows > tensor.rows - first_row) {
    throw InputError("{}: its shape {} does not hold {} rows of {} from row {}", tensor_origin(path_, name),
                     shape_text(tensor.shape), values.rows, values.columns, first_row);
  }
  for_each_band(values.rows, values.columns, [&](std::size_t first, std::size_t end) {
    const Matrix band = values.slice_rows(first, end - first);
    layout.decode_rows(first_row + first, band);
    if (!std::isfinite(largest_magnitude(band))) {
      throw InputError("{}: it holds NaN or infinite weights; download or export it again",
                       tensor_origin(path_, name));
    }
  });
}

std::vector<float> Checkpoint::read(const std::string& name) const {
  const TensorInfo tensor = info(name);
  std::vector<float> values(tensor.rows * tensor.columns);
  read_rows(name, 0, {values.data(), tensor.rows, tensor.columns});
  return values;
}

std::vector<float> Checkpoint::read_indices(const std::string& name, const Shape& shape, int limit) const {
  const auto found = stored_.find(name);
  const auto refuse = [&] {
    return InputError("{}: config.json implies {} integers from 0 to {}", tensor_origin(path_, name),
                      shape_text(shape), limit - 1);
  };
  if (found == stored_.end() || found->second.shape != shape) throw refuse();
  const StoredTensor& tensor = found->second;
  const std::size_t size = tensor.dtype == "I64" ? 8 : 4;
  std::vector<float> values(count_of(shape));
  if ((size == 4 && tensor.dtype != "I32") || tensor.bytes.size() != size * values.size()) throw refuse();
  for (std::size_t at = 0; at < values.size(); ++at) {
    std::uint64_t index = 0;
    std::memcpy(&index, &tensor.bytes[at * size], size);
    if (index >= static_cast<std::uint64_t>(limit)) throw refuse();
    values[at] = static_cast<float>(index);
  }
  return values;
}

void Checkpoint::release(const std::string& name) const {
  const TensorLayout layout = layout_in(path_, stored_, name);
  layout.elements->release();
  if (layout.scales != nullptr) layout.scales->release();
}

}  // namespace racktwin
