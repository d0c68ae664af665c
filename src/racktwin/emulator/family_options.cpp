#include "racktwin/emulator/family_options.hpp"

#include <algorithm>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin::emulator {
namespace {

constexpr const char* kTextPart = "text_config";

std::string family_named(const Config& config) {
  constexpr std::string_view kTextEnding = "_text";
  const std::string type = config.text("model_type");
  std::string name = type.substr(0, type.size() - (type.ends_with(kTextEnding) ? kTextEnding.size() : 0));
  std::vector<std::string> names = builtin_names("emulator");
  std::erase_if(names, [](const std::string& each) { return each == "usual" || each == "clip"; });
  if (std::ranges::count(names, name) > 0) return name;
  throw InputError("the emulator does not compute the family {}; it computes {}. `estimate` still prices it",
                   quote(type), join(names, ", "));
}

Json literal(const std::string& text) {
  const Json value = Json::parse(text, nullptr, false);
  return value.is_discarded() ? Json(text) : value;
}

}  // namespace

Settings open_family(const std::string& name) {
  return open_settings("emulator", "family", name);
}

FamilyOptions::FamilyOptions(const Json& file, const std::string& path)
    : text_(&file), config_(file, path), family_(family_named(config_)), settings_(open_family(family_)) {
  if (config_.has(kTextPart)) {
    config_ = config_.child(kTextPart);
    text_ = &file[kTextPart];
    if (config_.has("model_type")) settings_ = open_family(family_ = family_named(config_));
  }
  const Settings only = settings_.table("only");
  for (const std::string& key : only.keys()) {
    const std::vector<std::string> allowed = only.texts(key);
    const Json* value = at(key);
    if (value == nullptr || std::ranges::count(allowed, "any") > 0 ||
        std::ranges::count(allowed, *value, literal) > 0)
      continue;
    config_.fail(
        key, fmt::format("the emulator does not compute {} here{}{}. `estimate` still prices it",
                         quote(value->dump()), allowed.empty() ? "" : "; it computes ", join(allowed, ", ")));
  }
}

std::vector<std::string> FamilyOptions::texts(std::string_view name) const {
  return settings_.table("conventions").texts(name);
}

std::pair<std::string, Json> FamilyOptions::find(std::string_view name) const {
  const std::vector<std::string> entries = texts(name);
  for (std::size_t index = 0; index + 1 < entries.size(); ++index) {
    if (const Json* value = at(entries[index])) return {entries[index], *value};
  }
  return {std::string(name), literal(entries.at(entries.size() - 1))};
}

void FamilyOptions::fail(std::string_view name, std::string_view message) const {
  config_.fail(find(name).first, message);
}

double FamilyOptions::number(std::string_view name, double least, double most) const {
  const Json value = find(name).second;
  if (!value.is_number() || value < least || value > most)
    fail(name, fmt::format("{} will not do; give a number from {} to {}", quote(value.dump()), least, most));
  return value.get<double>();
}

bool FamilyOptions::flag(std::string_view name) const {
  const Json value = find(name).second;
  if (!value.is_boolean()) fail(name, "write true or false");
  return value.get<bool>();
}

std::string FamilyOptions::text(std::string_view name) const {
  const Json value = find(name).second;
  if (!value.is_string()) fail(name, "give text in quotes");
  return value.get<std::string>();
}

std::vector<std::string> FamilyOptions::biased_roles() const {
  const Settings biases = settings_.table("biases");
  std::vector<std::string> roles;
  for (const std::string& key : biases.keys()) {
    if (key != "always" && !flag(key)) continue;
    for (std::string& role : biases.texts(key)) roles.push_back(std::move(role));
  }
  return roles;
}

}  // namespace racktwin::emulator
