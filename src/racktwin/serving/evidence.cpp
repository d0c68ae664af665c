#include "racktwin/serving/evidence.hpp"

#include <algorithm>
#include <tuple>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

constexpr std::array kEvidenceKeys = {"fitted", "measured", "recipe"};

EvidenceRecord read_evidence(Software software) {
  const Settings file = open_settings("measured", "table", measured_file("evidence", software));
  const Settings reach = file.table("fitted");
  const auto names = [&](std::string_view key) {
    const std::vector<std::string> listed = reach.texts(key);
    return std::set(listed.begin(), listed.end());
  };
  const auto count = [&](std::string_view key) {
    return static_cast<int>(reach.count(key, 0, kLongestSequence));
  };
  EvidenceRecord record{.systems = names("systems"),
                        .families = names("families"),
                        .longest_input = count("longest_input"),
                        .longest_output = count("longest_output"),
                        .most_drafts = count("most_drafts"),
                        .has_open_arrivals = reach.flag("open_arrivals", false),
                        .has_shared_prefixes = reach.flag("shared_prefixes", false),
                        .has_long_tails = reach.flag("long_tails", false)};
  for (const Settings& table : file.tables("pools")) {
    const auto role =
        static_cast<WorkerRole>(std::ranges::find(kRoleNames, table.text("role")) - kRoleNames.begin());
    for (std::size_t by = 0; by < kEvidenceKeys.size(); ++by) {
      for (const std::string& layout : table.texts(kEvidenceKeys[by]))
        record.add(table.text("engine"), {static_cast<Evidence>(by), role, parse_pool(layout).layout});
    }
  }
  return record;
}

// A single GPU counts as the narrowest tensor-parallel worker.
auto ways_split(const Layout& layout) {
  return std::tuple(layout.dp > 1, layout.dp > 1 && layout.tp > 1, layout.cp > 1, layout.pp > 1,
                    layout.ep > 1, layout.ep > 1 && layout.expert_tp() > 1);
}

std::string toml_list(const auto& names) {
  std::string list;
  for (const std::string& name : names) list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", name);
  return "[" + list + "]";
}

}  // namespace

const char* name_of(Evidence evidence) {
  return evidence == Evidence::untried
             ? "untried"
             : kEvidenceKeys[static_cast<std::size_t>(std::max(evidence, Evidence::measured))];
}

void EvidenceRecord::add(const std::string& engine, Tried tried) {
  std::vector<Tried>& all = pools[engine];
  const auto known = std::ranges::find_if(
      all, [&](const Tried& each) { return each.role == tried.role && each.layout == tried.layout; });
  if (known == all.end()) return all.push_back(tried);
  known->by = std::min(known->by, tried.by);
}

const EvidenceRecord& evidence_record(Software software) {
  static const std::array kRecords = {read_evidence(Software::cuda), read_evidence(Software::rocm)};
  return kRecords[static_cast<std::size_t>(software)];
}

std::string to_toml(const EvidenceRecord& record) {
  std::string text = fmt::format(
      "# Written by racktwin-fit-evidence: what published runs and recipes have tried. See "
      "docs/starting.md.\nformat = 1\n\n"
      "[fitted]  # the reach of the runs that the engines' timing is fitted to\nsystems = {}\nfamilies = {}\n"
      "longest_input = {}\nlongest_output = {}\nmost_drafts = {}\nopen_arrivals = {}\nshared_prefixes = "
      "{}\nlong_tails = {}\n",
      toml_list(record.systems), toml_list(record.families), record.longest_input, record.longest_output,
      record.most_drafts, record.has_open_arrivals, record.has_shared_prefixes, record.has_long_tails);
  for (auto [engine, pools] : record.pools) {
    std::ranges::sort(pools, {},
                      [](const auto& each) { return std::pair(each.layout.gpus(), to_string(each.layout)); });
    for (std::size_t role = 0; role <= static_cast<std::size_t>(WorkerRole::decode); ++role) {
      text += fmt::format("\n[[pools]]\nengine = \"{}\"\nrole = \"{}\"\n", engine, kRoleNames[role]);
      std::array<std::vector<std::string>, kEvidenceKeys.size()> layouts;
      for (const auto& each : pools) {
        if (each.role == static_cast<WorkerRole>(role))
          layouts[static_cast<std::size_t>(each.by)].push_back(to_string(each.layout));
      }
      for (std::size_t by = 0; by < layouts.size(); ++by) {
        if (!layouts[by].empty()) text += fmt::format("{} = {}\n", kEvidenceKeys[by], toml_list(layouts[by]));
      }
    }
  }
  return text;
}

Evidence evidence_for(const Service& service, WorkerRole role, const Layout& layout) {
  const EvidenceRecord& record = evidence_record(service.platform.system.gpu.software);
  const auto found = record.pools.find(service.platform.engine.kernel_libraries);
  if (found == record.pools.end()) return Evidence::untried;
  const bool is_dense = std::ranges::none_of(
      service.model.blocks, [](const Block& block) { return std::holds_alternative<Experts>(block.shape); });
  Evidence of_layout = Evidence::untried;
  Evidence in_role = Evidence::untried;
  for (EvidenceRecord::Tried tried : found->second) {
    // How experts were spread does not bear on a model that has none.
    if (is_dense && tried.layout.dp == 1) tried.layout.ep = 1;
    if (tried.layout == layout) of_layout = std::min(of_layout, tried.by);
    if (tried.role == role && ways_split(tried.layout) == ways_split(layout))
      in_role = std::min(in_role, tried.by);
  }
  return std::max(of_layout, in_role);
}

Evidence evidence_for(const Service& service, const Deployment& deployment) {
  Evidence weakest = Evidence::fitted;
  for (const PoolSettings& pool : deployment.pools)
    weakest = std::max(weakest, evidence_for(service, pool.role, pool.pool.layout));
  return weakest;
}

}  // namespace racktwin
