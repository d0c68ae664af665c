#include "racktwin/launch/read/leftovers.hpp"

#include <algorithm>
#include <cctype>

#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::launch {
namespace {

constexpr std::size_t kMostLeftovers = 500;
constexpr std::size_t kMostRefused = 20;

std::string shown_name(const std::string& spelling) {
  const bool is_plain = !spelling.empty() && spelling.size() < 80 &&
                        std::ranges::all_of(spelling, [](unsigned char c) { return std::isgraph(c) != 0; });
  return is_plain ? spelling : quote(spelling);
}

// What the user types to wave it through: EXTRA for ${EXTRA:+-x}, and env.sh for $HOME/env.sh.
std::string waving_name(std::string_view spelling) {
  static const Regex kName(R"(\w[\w.-]{0,99}(?=[^/]*$))");
  const auto [from, to] = kName.find(spelling, 0);
  return from < to ? std::string(spelling.substr(from, to - from)) : "word";
}

}  // namespace

LeftoverSorter::LeftoverSorter(std::span<const std::string> waved) {
  for (const std::string& names : waved) {
    for (const std::string_view name : split(names, ','))
      waved_.push_back(
          setting_name(name.find('*') == std::string_view::npos ? waving_name(name) : trim(name)));
  }
}

void LeftoverSorter::add(const FlagTable& table, const std::vector<Setting>& settings, WorkerRole role) {
  for (const Setting& setting : settings) {
    if (refused_names_.size() == kMostRefused) return;
    if (!seen_.emplace(setting.spelling, setting.value.text, role).second) continue;
    const Verdict verdict = table.judge(setting, role);
    std::vector<std::string>* list =
        verdict.kind == Verdict::Kind::tuned ? &sorted_.tuned : &sorted_.harmless;
    if (verdict.kind == Verdict::Kind::unpriced) {
      const std::string typed = waving_name(setting.spelling);
      const std::string name = setting_name(typed);
      const bool is_waved = std::ranges::any_of(waved_, [&](const std::string& pattern) {
        return matches_pattern(pattern, name) || name.starts_with(pattern + ".");
      });
      list = is_waved ? &sorted_.waved : &refused_[verdict.reason];
      if (!is_waved) add_once(refused_names_, typed);
    }
    if (list->size() < kMostLeftovers) add_once(*list, shown_name(setting.spelling));
  }
}

Leftovers LeftoverSorter::finish() {
  if (refused_.empty()) return std::move(sorted_);
  std::vector<std::string> groups;
  groups.reserve(refused_.size());
  for (const auto& [reason, names] : refused_)
    groups.push_back(fmt::format("{} ({})", join(names, ", "), reason));
  throw InputError("cannot price {}; to answer as if {} absent, add --ignore-unpriced {}", join(groups, ", "),
                   refused_names_.size() == 1 ? "it were" : "they were", join(refused_names_, ","));
}

}  // namespace racktwin::launch
