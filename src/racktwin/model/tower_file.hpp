#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/io/json.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/model/tower.hpp"

// A file in data/towers gives a tower's sizes as formulas (size_formula.hpp) of a checkpoint's settings,
// with values for those that are absent. So one file both reads a family's configs and is a tower by itself.
namespace racktwin {

// The file that reads configs of this model_type.
std::optional<Settings> find_tower_file(const std::string& model_type);
// Those that a model file may name: by themselves, they are some published checkpoint's tower.
std::vector<std::string> tower_names();

// `sources` may have `config`, `vision`, `image` and `video`: the whole config.json, its tower's part, and
// the two processors' settings. Processors' settings that are not understood leave a refusal in their rule.
Tower read_tower_file(Settings& file, const Json& sources, int text_width);

}  // namespace racktwin
