#pragma once

#include <memory>
#include <string>
#include <vector>

#include "racktwin/model/config.hpp"
#include "racktwin/model/family.hpp"

// Brings the many spellings of config.json to one, and refuses every key that is neither understood nor known
// to be harmless. The rules are in data/config/keys.toml.
namespace racktwin {

// The file's object, each wrapper inside it, and last the text model's.
std::vector<Config> unwrap(const Config& outer);

// A text model's keys under their own names, with its family's defaults.
class TextKeys {
 public:
  // `levels` is from unwrap(). A family without a name has the features that its keys show.
  TextKeys(const std::vector<Config>& levels, const Family& family);
  TextKeys(const TextKeys&) = delete;
  TextKeys& operator=(const TextKeys&) = delete;
  ~TextKeys();

  Config config() const { return {*values_, origin_, &spellings_}; }

 private:
  std::unique_ptr<Json> values_;
  Config::Spellings spellings_;
  std::string origin_;
};

// Of a TextKeys' config.
bool has_feature(const Config& config, std::string_view feature);

[[noreturn]] void refuse_key(const Config& config, std::string_view key);

}  // namespace racktwin
