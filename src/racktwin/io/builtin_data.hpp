#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/io/settings.hpp"

namespace racktwin {

// data/FOLDER/NAME.toml, compiled into the binary.
struct BuiltinFile {
  std::string_view folder;
  std::string_view name;
  std::string_view text;
};

std::span<const BuiltinFile> builtin_files();
std::vector<std::string> builtin_names(std::string_view folder);

// Opens a built-in `kind` ("system") from data/`folder`, or a user's TOML file of the same form.
// Checks `format`, and lays the file over the one that its `base` names.
Settings open_settings(std::string_view folder, std::string_view kind, const std::string& name_or_path);

// The file's `name`, unless it is inherited: a file that builds on another must not pass for it.
std::string own_name(const Settings& file, const std::string& name_or_path);

}  // namespace racktwin
