#include "racktwin/io/builtin_data.hpp"

#include <algorithm>
#include <filesystem>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/format_version.hpp"

namespace racktwin {
namespace {

constexpr int kDeepestBase = 16;

bool names_a_file(const std::string& name) {
  return lower_case(name).ends_with(".toml") || (name.find('/') != std::string::npos && is_file(name));
}

Settings open_one(std::string_view folder, std::string_view kind, const std::string& name) {
  if (names_a_file(name)) return Settings::parse(read_text_file(name), name);
  const std::vector<std::string> names = builtin_names(folder);
  const std::string& found = names[find_name(kind, name, names)];
  const auto file = std::ranges::find_if(
      builtin_files(), [&](const BuiltinFile& each) { return each.folder == folder && each.name == found; });
  return Settings::parse(file->text, fmt::format("data/{}/{}.toml", folder, found));
}

Settings open_with_bases(std::string_view folder, std::string_view kind, const std::string& name, int depth) {
  Settings settings = open_one(folder, kind, name);
  check_format_version(settings);
  if (!settings.has("base")) return settings;
  if (depth == kDeepestBase) settings.fail("base", "these files name each other as base; break the circle");
  std::string base = settings.text("base");
  if (names_a_file(base)) base = std::filesystem::path(name).parent_path() / base;
  const auto open_base = [&] { return open_with_bases(folder, kind, base, depth + 1); };
  settings.inherit(depth == 0 ? with_origin(settings.where("base"), open_base) : open_base());
  return settings;
}

}  // namespace

std::vector<std::string> builtin_names(std::string_view folder) {
  std::vector<std::string> names;
  for (const BuiltinFile& file : builtin_files()) {
    if (file.folder == folder) names.emplace_back(file.name);
  }
  return names;
}

Settings open_settings(std::string_view folder, std::string_view kind, const std::string& name_or_path) {
  return open_with_bases(folder, kind, name_or_path, 0);
}

std::string own_name(const Settings& file, const std::string& name_or_path) {
  std::string name = file.text("name", "");
  const bool is_own = file.where("name").starts_with(name_or_path + ":") || same_name(name, name_or_path);
  return is_own && !name.empty() ? name : std::filesystem::path(name_or_path).stem().string();
}

}  // namespace racktwin
