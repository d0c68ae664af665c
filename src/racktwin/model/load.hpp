#pragma once

#include <string>
#include <vector>

#include "racktwin/model/model.hpp"

namespace racktwin {

// A catalog name, a Hugging Face id, a folder, a config.json or a TOML file, in the checkpoint's own formats.
Model load_model(const std::string& name_or_path);

std::vector<std::string> catalog_names();
// The Hugging Face ids and short names that also find this entry.
std::vector<std::string> catalog_aliases(const std::string& name);

}  // namespace racktwin
