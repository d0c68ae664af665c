#pragma once

#include <set>
#include <string>
#include <vector>

#include "racktwin/core/regex.hpp"
#include "racktwin/model/family.hpp"

// Matches weights against the lists of modules in a checkpoint's quantisation settings.
namespace racktwin {

// The names that checkpoints give a weight, without roots such as "model.". Expert 0 stands for all.
std::vector<std::string> module_names(const Family::Modules& modules, const Block& block, Role role,
                                      bool in_draft);

// A pattern is a name, a glob or "re:" and a regular expression. It covers the modules inside what it names.
class ModulePatterns {
 public:
  explicit ModulePatterns(const std::vector<std::string>& patterns);

  bool covers(const std::vector<std::string>& names) const;

 private:
  bool lists(std::string_view name) const;
  bool matches(const std::string& name) const;

  std::set<std::string, std::less<>> names_;
  // Those that began with a root, without it, each after its text before the first wildcard.
  std::vector<std::pair<std::string, std::string>> rooted_globs_;
  std::vector<std::string> globs_;
  std::vector<Regex> expressions_;
};

}  // namespace racktwin
