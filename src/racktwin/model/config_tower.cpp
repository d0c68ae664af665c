#include "racktwin/model/config_tower.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/tower_file.hpp"

namespace racktwin {
namespace {

constexpr std::string_view kTowerLeftOut = "the vision tower is not modelled";

// Null if it is absent.
Json member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() ? Json() : *found;
}

// The value of the first key by which configs speak of a tower.
Json tower_part(const Json& config) {
  for (const char* key :
       {"vision_config", "img_processor", "visual", "visual_config", "vision_encoder", "vit_config",
        "vlm_config", "vq_config", "vision_tower", "mm_vision_tower", "vision_n_layers", "image_size"}) {
    if (Json part = member(config, key); !part.is_null()) return part;
  }
  return member(member(config, "embd_layer"), "image_embd_layer");
}

// As in transformers, processor_config.json comes first, and clips fall back on the images' file.
void add_processor_files(const std::string& folder, Json& sources) {
  const auto read = [&](const char* name) {
    const std::string path = std::filesystem::path(folder) / name;
    return is_file(path) ? read_json_file(path) : Json();
  };
  const Json both = read("processor_config.json");
  const Json images = read("preprocessor_config.json");
  Json& image = sources["image"] = member(both, "image_processor");
  if (image.is_null()) image = images;
  Json& video = sources["video"] = member(both, "video_processor");
  if (video.is_null()) video = read("video_preprocessor_config.json");
  if (video.is_null()) video = images;
}

std::string type_of(const Json& config) {
  const Json type = member(config, "model_type");
  return type.is_string() ? type.get<std::string>() : "";
}

}  // namespace

void read_tower(const Json& config, const std::string& folder, Model& model) {
  // A model that also speaks keeps the part that reads one level down.
  const Json& outer = config.contains("thinker_config") ? config["thinker_config"] : config;
  Json sources = {{"config", outer}, {"vision", tower_part(outer)}};
  const bool is_described = !sources["vision"].is_null();
  std::optional<Settings> file = find_tower_file(type_of(config));
  if (!is_described && !(file && file->flag("implied", false))) return;
  if (file && !folder.empty()) add_processor_files(folder, sources);
  try {
    if (!file)
      throw InputError("that of {} is not known; describe it in a model file", quote(type_of(config)));
    if (is_described && !sources["vision"].is_object()) throw InputError("its settings are not an object");
    Tower tower = read_tower_file(*file, sources, model.hidden);
    if (!is_described) {
      tower.processor.assumption = tower.processor.clip_assumption =
          fmt::format("the config has no vision_config, so the tower is taken to be that of {}",
                      file->text("checkpoint"));
    }
    model.vision = std::make_shared<const Tower>(std::move(tower));
  } catch (const InputError& error) {
    model.assumptions.push_back(fmt::format("{}: {}", kTowerLeftOut, error.what()));
  }
}

bool lacks_its_tower(const Model& model) {
  return !model.vision && std::ranges::any_of(model.assumptions, [](const std::string& line) {
    return line.starts_with(kTowerLeftOut);
  });
}

}  // namespace racktwin
