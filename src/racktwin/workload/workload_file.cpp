#include "racktwin/workload/workload_file.hpp"

#include <array>
#include <filesystem>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/io/settings.hpp"
#include "racktwin/workload/distribution.hpp"

namespace racktwin {

namespace {

constexpr std::array<std::pair<const char*, double Turns::*>, 4> kShareKeys = {
    {{"answer_reuse", &Turns::answer_reuse},
     {"rewrite_reuse", &Turns::rewrite_reuse},
     {"edit_rate", &Turns::edit_rate},
     {"compaction_rate", &Turns::compaction_rate}}};

// `folder` is where the files that it names lie.
Workload read_sessions(const Settings& table, const std::filesystem::path& folder) {
  const auto read = [&](std::string_view key, auto parse) {
    return table.parsed(key, [&](const std::string& text) {
      return parse(names_column(text) ? (folder / text).string() : text);
    });
  };
  const auto tokens = [&](std::string_view key, int least) {
    return static_cast<int>(table.count(key, least, kLongestSequence));
  };
  Workload load{.input = read("isl", parse_length_range), .output = read("osl", parse_length_range)};
  Turns& turns = load.turns;
  if (table.has("prefix_tokens")) load.prefix_tokens = tokens("prefix_tokens", 0);
  if (table.has("turns")) turns.count = read("turns", parse_turns);
  if (table.has("turn_tokens")) turns.added = read("turn_tokens", parse_length_range);
  if (table.has("turn_delay")) turns.delay = read("turn_delay", parse_pause);
  if (table.has("max_prompt")) turns.most_input = tokens("max_prompt", load.input.most);
  if (table.has("turns_correlation")) turns.correlation = table.number("turns_correlation", -1, 1);
  for (const auto& [key, share] : kShareKeys) {
    if (table.has(key)) turns.*share = table.parsed(key, parse_fraction);
  }
  if (table.has("compaction_from")) turns.compaction_from = tokens("compaction_from", 0);
  if (table.has("early_until") || table.has("early_turn_tokens")) {
    turns.early_until = tokens("early_until", 0);
    turns.early_added = read("early_turn_tokens", parse_length_range);
  }
  if (table.has("edit_delay")) turns.edit_delay = read("edit_delay", parse_pause);
  if (table.has("compacted_tokens") || turns.compaction_rate > 0)
    turns.compacted = read("compacted_tokens", parse_length_range);
  return load;
}

std::string sessions_text(const Workload& load) {
  std::string text;
  const auto add = [&](const char* key, const auto& drawn) {
    text += fmt::format("{} = \"{}\"\n", key, to_string(drawn));
  };
  add("isl", load.input);
  add("osl", load.output);
  if (load.prefix_tokens > 0) text += fmt::format("prefix_tokens = {}\n", load.prefix_tokens);
  const Turns& turns = load.turns;
  if (turns.count.most == 1) return text;
  add("turns", turns.count);
  if (turns.correlation != 0) text += fmt::format("turns_correlation = {}\n", turns.correlation);
  add("turn_tokens", turns.added);
  if (turns.early_until > 0) {
    text += fmt::format("early_until = {}\n", turns.early_until);
    add("early_turn_tokens", turns.early_added);
  }
  add("turn_delay", turns.delay);
  if (turns.edit_delay) add("edit_delay", *turns.edit_delay);
  for (const Turns usual; const auto& [key, share] : kShareKeys) {
    if (turns.*share != usual.*share) text += fmt::format("{} = {}\n", key, turns.*share);
  }
  if (turns.most_input < kLongestSequence) text += fmt::format("max_prompt = {}\n", turns.most_input);
  if (turns.compaction_from > 0) text += fmt::format("compaction_from = {}\n", turns.compaction_from);
  if (turns.compacted) add("compacted_tokens", *turns.compacted);
  return text;
}

}  // namespace

LengthRange parse_turns(std::string_view text) {
  LengthRange turns = parse_length_range(text);
  if (turns.most > kMostTurns)
    throw InputError("a session has at most {} turns; give fewer, or a max", show_count(kMostTurns));
  return turns;
}

Workload load_workload(const std::string& name_or_path) {
  const Settings file = open_settings("workloads", "workload", name_or_path);
  const std::filesystem::path folder = std::filesystem::path(name_or_path).parent_path();
  file.text("description", "");
  Workload load = read_sessions(file, folder);
  if (file.has("subagent")) {
    const Settings table = file.table("subagent");
    load.turns.subagent_rate = table.parsed("rate", parse_fraction);
    load.turns.subagent = std::make_shared<Workload>(read_sessions(table, folder));
    if (load.turns.subagent_rate * load.turns.subagent->turns.count.mean() > kMostSubagentTurns)
      table.fail("rate", "that is over 100 sub-agents' turns for each of the session's own; lower it");
  }
  load.is_cut_to_context = file.flag("cut_to_context", false);
  if (file.has("sessions")) load.concurrency = static_cast<int>(file.count("sessions", 1, kMostRequests));
  if (file.has("request_rate")) load.rate = file.positive<PerSecond>("request_rate");
  if (file.has("burstiness")) load.burstiness = file.number("burstiness", kLeastBurstiness, 1e6);
  file.reject_unknown_keys();
  return load;
}

std::string workload_text(const Workload& load) {
  std::string text = "format = 1\n";
  if (load.concurrency) text += fmt::format("sessions = {}\n", *load.concurrency);
  if (load.rate) text += fmt::format("request_rate = \"{}/s\"\n", load.rate->value());
  if (load.burstiness != 1) text += fmt::format("burstiness = {}\n", load.burstiness);
  if (load.is_cut_to_context) text += "cut_to_context = true\n";
  text += sessions_text(load);
  if (load.turns.subagent)
    text += fmt::format("\n[subagent]\nrate = {}\n{}", load.turns.subagent_rate,
                        sessions_text(*load.turns.subagent));
  return text;
}

}  // namespace racktwin
