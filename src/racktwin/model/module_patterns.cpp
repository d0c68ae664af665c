#include "racktwin/model/module_patterns.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "racktwin/model/parts.hpp"

namespace racktwin {
namespace {

// Longest first. Families and library versions differ in which they use.
constexpr std::array<std::string_view, 6> kRoots = {
    "language_model.model.", "model.language_model.", "language_model.", "backbone.", "model.", ""};

const std::string& parent_module(const Family::Modules& modules, std::string_view group) {
  if (group == "attention" || group == "indexer") return modules.attention;
  if (group == "recurrent") return modules.recurrent;
  if (group == "experts") return modules.experts;
  return group == "shared_expert" ? modules.shared_expert : modules.dense;
}

// The names of a role's weights in blocks that do not use the usual ones.
std::vector<std::string_view> leaf_modules(const BlockShape& shape, Role role) {
  const auto* recurrent = std::get_if<Recurrent>(&shape);
  if (recurrent != nullptr && recurrent->rule == Recurrent::Rule::kimi_delta)
    return checkpoint_modules(role == Role::recurrent_input ? Role::query : Role::attention_output);
  if (std::holds_alternative<Attention>(shape) && role == Role::index_query) return {"index_q_proj"};
  if (std::holds_alternative<Attention>(shape) && role == Role::index_key) return {"index_k_proj"};
  return checkpoint_modules(role);
}

Regex compile(const std::string& pattern) {
  constexpr std::size_t kLongest = 2000;
  if (pattern.size() > kLongest) throw InputError("{} is too long a pattern; split it", quote(pattern));
  return {pattern, quote(pattern) + " is not a regular expression that can be read; mend it"};
}

bool glob_covers(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
         (!glob.ends_with('*') && fnmatch((glob + ".*").c_str(), name.c_str(), 0) == 0);
}

}  // namespace

std::vector<std::string> module_names(const Family::Modules& modules, const Block& block, Role role,
                                      bool in_draft) {
  const std::string layer =
      in_draft && !modules.draft.empty() ? modules.draft : fmt::format("layers.{}", block.layer);
  const std::string& parent = parent_module(modules, group_of(block.shape, role));
  std::vector<std::string> names;
  for (const std::string_view leaf : leaf_modules(block.shape, role)) {
    names.push_back(fmt::format("{}.{}.{}", layer, parent, leaf));
  }
  return names;
}

ModulePatterns::ModulePatterns(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    const std::string_view root =
        *std::ranges::find_if(kRoots, [&](std::string_view each) { return pattern.starts_with(each); });
    const std::string rest = pattern.substr(root.size());
    const std::size_t wildcard = rest.find_first_of("*?[");
    if (pattern.starts_with("re:")) {
      expressions_.push_back(compile(pattern.substr(3)));
    } else if (wildcard == std::string::npos) {
      names_.insert(rest);
    } else if (root.empty()) {
      globs_.push_back(rest);
    } else {
      rooted_globs_.emplace_back(rest.substr(0, wildcard), rest);
    }
  }
}

// Any run of whole components: "gate" is not in "mlp.gate_proj", nor "layers.0" in "mtp.layers.0".
bool ModulePatterns::lists(std::string_view name) const {
  const std::vector<std::string_view> parts = split(name, '.');
  for (auto first = parts.begin(); first != parts.end(); ++first) {
    if (first != parts.begin() && *first == "layers") continue;
    for (auto last = first; last != parts.end(); ++last) {
      if (names_.contains(std::string_view(first->begin(), last->end()))) return true;
    }
  }
  return false;
}

bool ModulePatterns::matches(const std::string& name) const {
  for (const auto& [start, glob] : rooted_globs_) {
    if (name.starts_with(start) && glob_covers(glob, name)) return true;
  }
  if (globs_.empty() && expressions_.empty()) return false;
  return std::ranges::any_of(kRoots, [&](std::string_view root) {
    const std::string full = std::string(root) + name;
    return std::ranges::any_of(globs_, [&](const std::string& glob) { return glob_covers(glob, full); }) ||
           std::ranges::any_of(expressions_, [&](const Regex& each) { return each.matches_start(full); });
  });
}

bool ModulePatterns::covers(const std::vector<std::string>& names) const {
  return std::ranges::any_of(names, [&](const std::string& name) { return lists(name) || matches(name); });
}

}  // namespace racktwin
