#include "racktwin/model/module_patterns.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <regex>
#include <set>

#include "racktwin/model/parts.hpp"

namespace racktwin {
namespace {

// Longest first. Families and library versions differ in which they use.
constexpr std::array<std::string_view, 6> kRoots = {
    "language_model.model.", "model.language_model.", "language_model.", "backbone.", "model.", ""};

constexpr auto kLeaves = std::to_array<std::pair<Role, std::string_view>>({
    {Role::query, "q_proj qkv_proj"},
    {Role::key, "k_proj qkv_proj"},
    {Role::value, "v_proj qkv_proj"},
    {Role::attention_gate, "q_proj qkv_proj"},
    {Role::attention_output, "o_proj wo_b"},
    {Role::query_down, "q_a_proj wq_a"},
    {Role::query_up, "q_b_proj wq_b"},
    {Role::kv_down, "kv_a_proj_with_mqa wkv"},
    {Role::kv_up, "kv_b_proj"},
    {Role::output_down, "wo_a"},
    {Role::compressor, "compressor.wkv"},
    {Role::index_query, "indexer.wq_b"},
    {Role::index_key, "indexer.wk indexer.compressor.wkv"},
    {Role::recurrent_input, "in_proj in_proj_qkv in_proj_qkvz"},
    {Role::recurrent_output, "out_proj"},
    {Role::gate, "gate_proj gate_up_proj w1"},
    {Role::up, "up_proj gate_up_proj w3"},
    {Role::down, "down_proj w2"},
    {Role::expert_gate, "0.gate_proj gate_up_proj 0.w1"},
    {Role::expert_up, "0.up_proj gate_up_proj 0.w3"},
    {Role::expert_down, "0.down_proj down_proj 0.w2"},
    {Role::latent_down, "fc1_latent_proj"},
    {Role::latent_up, "fc2_latent_proj"},
});

const std::string& parent_module(const Family::Modules& modules, std::string_view group) {
  if (group == "attention" || group == "indexer") return modules.attention;
  if (group == "recurrent") return modules.recurrent;
  if (group == "experts") return modules.experts;
  return group == "shared_expert" ? modules.shared_expert : modules.dense;
}

std::regex compile(const std::string& pattern) {
  // The library compiles by recursion.
  constexpr std::size_t kLongest = 2000;
  auto syntax = std::regex::ECMAScript | std::regex::nosubs;
#ifdef __GLIBCXX__
  syntax |= std::regex_constants::__polynomial;  // no pattern can take exponential time
#endif
  if (pattern.size() > kLongest) throw InputError("{} is too long a pattern; split it", quote(pattern));
  try {
    return std::regex(pattern, syntax);
  } catch (const std::regex_error&) {
    throw InputError("{} is not a regular expression that can be read; mend it", quote(pattern));
  }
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
  const auto* row = std::ranges::find_if(kLeaves, [&](const auto& each) { return each.first == role; });
  std::vector<std::string> names;
  for (const std::string_view leaf : split(row->second, ' ')) {
    names.push_back(fmt::format("{}.{}.{}", layer, parent, leaf));
  }
  return names;
}

struct ModulePatterns::Compiled {
  std::set<std::string, std::less<>> names;
  // Those that began with a root, without it, each after its text before the first wildcard.
  std::vector<std::pair<std::string, std::string>> rooted_globs;
  std::vector<std::string> globs;
  std::vector<std::regex> expressions;

  // Any run of whole components: "gate" is not in "mlp.gate_proj", nor "layers.0" in "mtp.layers.0".
  bool lists(std::string_view name) const {
    const std::vector<std::string_view> parts = split(name, '.');
    for (auto first = parts.begin(); first != parts.end(); ++first) {
      if (first != parts.begin() && *first == "layers") continue;
      for (auto last = first; last != parts.end(); ++last) {
        if (names.contains(std::string_view(first->begin(), last->end()))) return true;
      }
    }
    return false;
  }

  bool covers(const std::string& name) const {
    if (lists(name)) return true;
    for (const auto& [start, glob] : rooted_globs) {
      if (name.starts_with(start) && glob_covers(glob, name)) return true;
    }
    if (globs.empty() && expressions.empty()) return false;
    return std::ranges::any_of(kRoots, [&](std::string_view root) {
      const std::string full = std::string(root) + name;
      // As Python's re.match, which anchors only the start.
      const auto matches = [&](const std::regex& expression) {
        return std::regex_search(full, expression, std::regex_constants::match_continuous);
      };
      return std::ranges::any_of(globs, [&](const std::string& glob) { return glob_covers(glob, full); }) ||
             std::ranges::any_of(expressions, matches);
    });
  }
};

ModulePatterns::ModulePatterns(const std::vector<std::string>& patterns) {
  auto compiled = std::make_shared<Compiled>();
  for (const std::string& pattern : patterns) {
    const std::string_view root =
        *std::ranges::find_if(kRoots, [&](std::string_view each) { return pattern.starts_with(each); });
    const std::string rest = pattern.substr(root.size());
    const std::size_t wildcard = rest.find_first_of("*?[");
    if (pattern.starts_with("re:")) {
      compiled->expressions.push_back(compile(pattern.substr(3)));
    } else if (wildcard == std::string::npos) {
      compiled->names.insert(rest);
    } else if (root.empty()) {
      compiled->globs.push_back(rest);
    } else {
      compiled->rooted_globs.emplace_back(rest.substr(0, wildcard), rest);
    }
  }
  compiled_ = std::move(compiled);
}

bool ModulePatterns::covers(const std::vector<std::string>& names) const {
  return std::ranges::any_of(names, [&](const std::string& name) { return compiled_->covers(name); });
}

}  // namespace racktwin
