#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "racktwin/emulator/conventions.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/model/config.hpp"

namespace racktwin::emulator {

Settings open_family(const std::string& name);

// A config.json's text model, read through its family's file in data/emulator.
class FamilyOptions {
 public:
  // `file` must outlive this. Refuses a family that has no file, and a value that its [only] table does not
  // list.
  FamilyOptions(const Json& file, const std::string& path);

  const std::string& family() const { return family_; }
  const Config& config() const { return config_; }
  const Json& json() const { return *text_; }
  std::vector<std::string> biased_roles() const;

  // Each takes a name in the file's [conventions].
  double number(std::string_view name, double least, double most) const;
  bool flag(std::string_view name) const;
  std::string text(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  [[noreturn]] void fail(std::string_view name, std::string_view message) const;

 private:
  const Json* at(std::string_view dotted_key) const { return find_path(*text_, dotted_key); }
  // The config's key and its value, or else `name` and the family's.
  std::pair<std::string, Json> find(std::string_view name) const;

  const Json* text_;
  Config config_;
  std::string family_;
  Settings settings_;
};

// Of a block that rotates. Sets `softmax_factor` where YaRN stretches latent attention.
Rotation read_rotation(const FamilyOptions& options, const BlockShape& shape, float& softmax_factor);

}  // namespace racktwin::emulator
