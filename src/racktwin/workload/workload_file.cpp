#include "racktwin/workload/workload_file.hpp"

#include <filesystem>

#include "racktwin/core/error.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/workload/distribution.hpp"

namespace racktwin {

namespace {

// `folder` is where the files that it names lie.
Workload read_sessions(const Settings& table, const std::filesystem::path& folder) {
  const auto read = [&](std::string_view key, auto parse) {
    return table.parsed(key, [&](const std::string& text) {
      return parse(names_column(text) ? (folder / text).string() : text);
    });
  };
  Workload load{.input = read("isl", parse_length_range), .output = read("osl", parse_length_range)};
  Turns& turns = load.turns;
  if (table.has("prefix_tokens"))
    load.prefix_tokens = static_cast<int>(table.count("prefix_tokens", 0, kLongestSequence));
  if (table.has("turns")) turns.count = read("turns", parse_turns);
  if (table.has("turn_tokens")) turns.added = read("turn_tokens", parse_length_range);
  if (table.has("turn_delay")) turns.delay = read("turn_delay", parse_pause);
  if (table.has("compaction_rate")) turns.compaction_rate = table.number("compaction_rate", 0, 1);
  if (table.has("compacted_tokens") || turns.compaction_rate > 0)
    turns.compacted = read("compacted_tokens", parse_length_range);
  return load;
}

}  // namespace

LengthRange parse_turns(std::string_view text) {
  LengthRange turns = parse_length_range(text);
  if (turns.most > kMostTurns)
    throw InputError("a session has at most {} turns; give fewer, or a max", show_count(kMostTurns));
  return turns;
}

Workload load_workload(const std::string& name_or_path) {
  constexpr int kMostSubagentTurns = 100;
  const Settings file = open_settings("workloads", "workload", name_or_path);
  const std::filesystem::path folder = std::filesystem::path(name_or_path).parent_path();
  file.text("description", "");
  Workload load = read_sessions(file, folder);
  if (file.has("subagent")) {
    const Settings table = file.table("subagent");
    load.turns.subagent_rate = table.number("rate", 0, 1);
    load.turns.subagent = std::make_shared<Workload>(read_sessions(table, folder));
    if (load.turns.subagent_rate * load.turns.subagent->turns.count.mean() > kMostSubagentTurns)
      table.fail("rate", "that is over 100 sub-agents' turns for each of the session's own; lower it");
  }
  load.is_cut_to_context = file.flag("cut_to_context", false);
  if (file.has("sessions")) load.concurrency = static_cast<int>(file.count("sessions", 1, kMostRequests));
  if (file.has("request_rate")) load.rate = file.positive<PerSecond>("request_rate");
  file.reject_unknown_keys();
  return load;
}

}  // namespace racktwin
