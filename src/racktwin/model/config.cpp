#include "racktwin/model/config.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

std::string shown(const Json& value) {
  return quote(value.dump());
}

}  // namespace

bool is_on(const Json& value) {
  if (value.is_structured()) return std::ranges::any_of(value, [](const Json& each) { return is_on(each); });
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return !value.is_null() && value != false && value != 0;
}

Config::Config(const Json& object, std::string origin, const Spellings* spellings)
    : objects_{&object}, origin_(std::move(origin)), spellings_(spellings) {
  if (!object.is_object()) throw InputError("{}: {} is not an object; give {{...}}", origin_, shown(object));
}

void Config::fall_back_on(const Config& other) {
  objects_.insert(objects_.end(), other.objects_.begin(), other.objects_.end());
}

Config Config::under(const Json& object) const {
  Config both(object, origin_, spellings_);
  both.fall_back_on(*this);
  return both;
}

const Json* Config::find(std::string_view key) const {
  for (const Json* object : objects_) {
    const auto found = object->find(key);
    if (found != object->end() && !found->is_null()) return &*found;
  }
  return nullptr;
}

const Json& Config::require(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) fail_missing(key);
  return *value;
}

bool Config::mentions(std::string_view key) const {
  return std::ranges::any_of(objects_, [&](const Json* object) { return object->contains(key); });
}

bool Config::equals(std::string_view key, int number) const {
  return has(key) && require(key) == number;
}

std::string_view Config::first_of(std::initializer_list<std::string_view> keys) const {
  const auto* found = std::ranges::find_if(keys, [&](std::string_view key) { return has(key); });
  return *(found == keys.end() ? keys.begin() : found);
}

int Config::whole(const Json& value, std::string_view key, int least, int most) const {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < least || number > most || number != std::floor(number)) {
    fail(key, fmt::format("{} will not do; give a whole number from {} to {}", shown(value), least, most));
  }
  return static_cast<int>(number);
}

int Config::count_or_zero(std::string_view key, int most) const {
  return has(key) ? whole(require(key), key, 0, most) : 0;
}

int Config::count_or(std::string_view key, int most, int fallback) const {
  return has(key) ? count(key, most) : fallback;
}

double Config::number_or(std::string_view key, double most, double fallback) const {
  if (!has(key)) return fallback;
  const Json& value = require(key);
  const double number = value.is_number() ? value.get<double>() : 0;
  if (number <= 0 || number > most) {
    fail(key, fmt::format("{} will not do; give a number above 0, up to {}", shown(value), most));
  }
  return number;
}

bool Config::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  const Json& value = require(key);
  if (!value.is_boolean()) fail(key, shown(value) + " will not do; write true or false");
  return value.get<bool>();
}

std::string Config::text(std::string_view key) const {
  const Json& value = require(key);
  if (!value.is_string()) fail(key, shown(value) + " will not do; give text in quotes");
  return value.get<std::string>();
}

std::string Config::text(std::string_view key, std::string_view fallback) const {
  return has(key) ? text(key) : std::string(fallback);
}

const Json& Config::list(std::string_view key) const {
  static const Json empty = Json::array();
  const Json& value = has(key) ? require(key) : empty;
  if (!value.is_array()) fail(key, shown(value) + " will not do; give a list");
  return value;
}

std::vector<int> Config::counts(std::string_view key, int most) const {
  std::vector<int> values;
  for (const Json& value : list(key)) values.push_back(whole(value, key, 0, most));
  return values;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  std::vector<std::string> values;
  for (const Json& value : list(key)) {
    if (!value.is_string()) fail(key, shown(value) + " will not do; give a list of texts");
    values.push_back(value.get<std::string>());
  }
  return values;
}

std::vector<std::pair<std::string, Config>> Config::children(std::string_view key) const {
  std::vector<std::pair<std::string, Config>> found;
  if (!has(key)) return found;
  const Config parent = child(key);
  for (const auto& [name, value] : parent.objects_[0]->get_ref<const Json::object_t&>()) {
    found.emplace_back(name, Config(value, parent.where(quote(name))));
  }
  return found;
}

bool Config::has_list(std::string_view key) const {
  return has(key) && require(key).is_array();
}

bool Config::has_child(std::string_view key) const {
  return has(key) && require(key).is_object();
}

Config Config::child(std::string_view key) const {
  return {require(key), where(key)};
}

std::string Config::where(std::string_view key) const {
  if (spellings_ != nullptr && spellings_->contains(key)) key = spellings_->find(key)->second;
  return fmt::format("{}: {}", origin_, key);
}

void Config::fail(std::string_view key, std::string_view message) const {
  throw InputError("{}: {}", where(key), message);
}

void Config::fail_missing(std::string_view key) const {
  throw InputError("{} is missing or null; add it", where(key));
}

}  // namespace racktwin
