#include "racktwin/launch/write/engine_settings.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>

#include "racktwin/core/text.hpp"

namespace racktwin::launch {
namespace {

// The emitter quotes what would break the syntax, but not what would read as a number, a date or a switch.
YAML::EMITTER_MANIP style_of_text(const std::string& text) {
  constexpr std::array kSwitches = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  if (std::ranges::any_of(text, [](unsigned char letter) { return letter != '\n' && std::iscntrl(letter); }))
    return YAML::DoubleQuoted;
  if (text.find('\n') != std::string::npos)
    return text.ends_with('\n') && !text.ends_with("\n\n") && text.front() > ' ' ? YAML::Literal
                                                                                 : YAML::DoubleQuoted;
  if (text.starts_with('{')) return YAML::SingleQuoted;
  const bool is_word = std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text.starts_with('/') ||
                       text.starts_with("--");
  return is_word && std::ranges::count(kSwitches, lower_case(text)) == 0 ? YAML::Auto : YAML::DoubleQuoted;
}

void emit_yaml(YAML::Emitter& out, const Json& node) {
  if (node.is_object()) {
    out << YAML::BeginMap;
    for (const auto& [key, value] : node.items()) emit_yaml(out << YAML::Key << key << YAML::Value, value);
    out << YAML::EndMap;
  } else if (node.is_array()) {
    out << YAML::BeginSeq;
    for (const Json& item : node) emit_yaml(out, item);
    out << YAML::EndSeq;
  } else if (node.is_string()) {
    const auto& text = node.get_ref<const std::string&>();
    if (const YAML::EMITTER_MANIP style = style_of_text(text); style != YAML::Auto) out << style;
    out << text;
  } else if (node.is_null()) {
    out << YAML::LowerNull << YAML::Null;
  } else {
    out << node.dump();
  }
}

}  // namespace

void EngineSettings::put(std::vector<NamedValue>& list, std::string_view name, std::string value) {
  if (const auto earlier = std::ranges::find(list, name, &NamedValue::name); earlier != list.end()) {
    earlier->value = std::move(value);
  } else {
    list.push_back({std::string(name), std::move(value)});
  }
}

std::vector<std::string> EngineSettings::arguments() const {
  std::vector<std::string> words;
  for (const auto& [name, value] : options) {
    words.push_back("--" + name);
    if (value != "true") words.push_back(value);
  }
  return words;
}

void EngineSettings::add_flags_to(CommandText& command) const {
  for (const auto& [name, value] : options)
    command.add("--" + name + (value == "true" ? "" : " " + shell_word(value)));
}

std::string EngineSettings::export_lines() const {
  std::string lines;
  for (const auto& [name, value] : variables) lines += fmt::format("export {}={}\n", name, shell_word(value));
  return lines;
}

Json EngineSettings::option_tree() const {
  Json tree = Json::object();
  for (const auto& [name, value] : options) {
    Json* node = &tree;
    for (const std::string_view key : split(name, '.')) node = &(*node)[std::string(key)];
    const Json typed = Json::parse(value, nullptr, false);
    *node = typed.is_primitive() ? typed : Json(value);
  }
  return tree;
}

std::string yaml_text(const Json& document) {
  YAML::Emitter out;
  emit_yaml(out, document);
  const std::string text = out.c_str();
  return text.ends_with('\n') ? text : text + "\n";
}

}  // namespace racktwin::launch
