#include "racktwin/workload/trace/columns.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/workload/trace/trace.hpp"

namespace racktwin {
namespace trace {
namespace {

constexpr std::string_view kExample = "time=ts,input=prompt_len,output=gen_len";

const std::vector<std::string>& field_names() {
  static const std::vector<std::string> names = {
      "time",     "input",   "output", "blocks",       "date",        "cache_read", "cache_written",
      "requests", "end",     "images", "image_tokens", "session",     "parent",     "spawner",
      "pause",    "latency", "reused", "id_scope",     "context_mode"};
  return names;
}

// The likeliest first.
std::vector<std::string_view> usual_names(Field field) {
  constexpr PerField<std::string_view> kNames = {
      {"timestamp arrived_at arrival_time arrival arrival_timestamp arrival_ts request_time start_time "
       "received_at created_at created started_at request_start ts datetime time start epoch unix_time t",
       "input_tokens input_length prompt_tokens context_tokens request_tokens num_prefill_tokens input_len "
       "prompt_len prompt_length num_input_tokens num_prompt_tokens prefill_tokens input_token_count "
       "prompt_token_count input_sequence_length tokens_in in_tokens input_toks isl input prompt in",
       "output_tokens output_length completion_tokens generated_tokens response_tokens num_decode_tokens "
       "output_len gen_len completion_len completion_length response_length num_output_tokens "
       "num_generated_tokens decode_tokens gen_tokens output_token_count completion_token_count "
       "output_sequence_length tokens_out out_tokens output_toks osl output completion out",
       "hash_ids block_hashes block_ids block_hash_ids prefix_hashes", "date day",
       "cache_read_input_tokens cache_read_input_token_count cached_tokens input_cached_tokens "
       "cached_input_tokens "
       "cached_prompt_tokens num_cached_tokens cache_read_tokens prompt_cache_hit_tokens "
       "cached_content_token_count",
       "cache_creation_input_tokens cache_write_input_tokens cache_write_input_token_count "
       "cache_creation_tokens "
       "cache_write_tokens",
       "num_model_requests num_requests n_requests request_count total_requests requests", "end_time end",
       "num_images image_count n_images number_of_images images",
       "image_tokens num_image_tokens vision_tokens",
       "session_id session x_correlation_id conversation_id conv_id chat_id", "parent_chat_id", "spawned_by",
       "delay think_time think pause",
       "api_time api request_latency e2e_latency latency elapsed_time elapsed response_time duration",
       "reusable_tokens reused_tokens", "hash_id_scope", "context_mode"}};
  return split(kNames.of(field), ' ');
}

// The first that fits is taken: Bailian's and AIPerf's keys include Mooncake's.
const std::vector<TraceFormat>& formats() {
  static const std::vector<TraceFormat> all = {
      {"Bailian", {"timestamp", "input_length", "output_length", "chat_id"}, kSecond, 16},
      {.name = "AIPerf",
       .columns = {"timestamp", "input_length", "output_length", "session_id", "delay"},
       .time_unit = kMillisecond,
       .block_tokens = 512,
       .duration_unit = kMillisecond,
       .adds_to_history = true,
       .is_json_only = true},
      {.name = "AIPerf",
       .columns = {"input_length", "output_length", "session_id", "delay"},
       .block_tokens = 512,
       .duration_unit = kMillisecond,
       .adds_to_history = true,
       .is_json_only = true},
      {.name = "AIPerf records",
       .columns = {"metadata.request_start_ns", "input_sequence_length.value"},
       .duration_unit = kMillisecond},
      {.name = "kv-cache-tester",
       .columns = {"t", "in", "out", "hash_id_scope"},
       .time_unit = kSecond,
       .block_tokens = 64,
       .duration_unit = kSecond},
      {"Mooncake", {"timestamp", "input_length", "output_length", "hash_ids"}, kMillisecond, 512},
      {.name = "Mooncake",
       .columns = {"timestamp", "input_length", "output_length"},
       .time_unit = kMillisecond,
       .is_json_only = true},
      {"Azure", {"timestamp", "context_tokens", "generated_tokens"}, std::nullopt, 0, true},
      {.name = "BurstGPT",
       .columns = {"timestamp", "request_tokens", "response_tokens"},
       .time_unit = kSecond,
       .duration_unit = kSecond},
      {"Vidur", {"arrived_at", "num_prefill_tokens", "num_decode_tokens"}, kSecond},
      {"Vidur", {"num_prefill_tokens", "num_decode_tokens"}}};
  return all;
}

std::optional<Seconds> time_unit_named(std::string_view word) {
  const std::array<std::pair<std::string_view, Seconds>, 7> units = {
      {{"s sec secs second seconds", kSecond},
       {"ms msec millis millisecond milliseconds", kMillisecond},
       {"us µs μs usec micros microsecond microseconds", kMicrosecond},
       {"ns nsec nanos nanosecond nanoseconds", kNanosecond},
       {"min mins minute minutes", 60 * kSecond},
       {"h hr hour hours", kHour},
       {"d day days", 24 * kHour}}};
  const std::string lowered = lower_case(trim(word));
  for (const auto& [names, unit] : units) {
    if (std::ranges::count(split(names, ' '), lowered) > 0) return unit;
  }
  return std::nullopt;
}

// The last word of a name, and what comes before it: arrival_ms, arrivalMs, Arrival (ms).
std::pair<std::string_view, std::string_view> split_last_word(std::string_view name) {
  name = name.substr(0, name.find_last_not_of(")] ") + 1);
  for (std::size_t at = name.size(); at-- > 1;) {
    const bool is_hump = name[at] >= 'A' && name[at] <= 'Z' && name[at - 1] >= 'a' && name[at - 1] <= 'z';
    if (is_hump) return {name.substr(0, at), name.substr(at)};
    if (std::string_view("_- ([/").find(name[at]) != std::string_view::npos)
      return {name.substr(0, at), name.substr(at + 1)};
  }
  return {name, {}};
}

bool goes_by(std::string_view column, std::string_view usual, Field field) {
  if (column.ends_with(".value")) column = column.substr(0, column.rfind('.'));
  column.remove_prefix(column.find_last_of(".@") + 1);
  if (same_name(column, usual)) return true;
  const auto [stem, last] = split_last_word(column);
  const bool is_unit = is_time(field)
                           ? time_unit_named(last) || same_name(last, "utc")
                           : (field == Field::input || field == Field::output) && same_name(last, "tokens");
  return is_unit && same_name(stem, usual);
}

std::string list_of(std::span<const std::string> header) {
  return quote(join(header, ", "));
}

std::vector<std::size_t> candidates(std::span<const std::string> header, Field field,
                                    const std::string& choice) {
  std::vector<std::size_t> found;
  const auto gather = [&](const auto& matches) {
    for (std::size_t at = 0; at < header.size(); ++at) {
      if (matches(header[at]) && std::ranges::count(found, at) == 0) found.push_back(at);
    }
  };
  if (choice.empty()) {
    for (const std::string_view usual : usual_names(field)) {
      gather([&](const std::string& column) { return goes_by(column, usual, field); });
    }
    return found;
  }
  gather([&](const std::string& column) { return column == choice; });
  if (found.empty()) gather([&](const std::string& column) { return same_name(column, choice); });
  if (found.empty())
    throw InputError("no column is named {}; give --columns one of {}", quote(choice), list_of(header));
  return found;
}

void place(Columns& columns, std::span<const std::string> header, const ColumnChoices& choices, Field field) {
  const std::string& name = field_names()[static_cast<std::size_t>(field)];
  std::vector<std::size_t> found = candidates(header, field, choices.of(field));
  if (choices.of(field).empty()) {
    std::erase_if(found, [&](std::size_t at) {
      return std::ranges::any_of(choices,
                                 [&](const std::string& other) { return same_name(other, header[at]); });
    });
  }
  if (found.empty()) return;
  columns.places.of(field) = found[0];
  columns.names.of(field) = header[found[0]];
  if (found.size() == 1) return;
  if (same_name(header[found[0]], header[found[1]]))
    throw InputError("two columns are named {}; rename one", quote(header[found[0]]));
  columns.notes.push_back(fmt::format("the {} is read from {}, not {}; choose with --columns {}=NAME", name,
                                      quote(header[found[0]]), quote(header[found[1]]), name));
}

const TraceFormat* recognise(std::span<const std::string> header, const std::string& time_name,
                             bool is_json) {
  const auto has = [&](std::string_view wanted) {
    return std::ranges::any_of(header, [&](const std::string& column) { return same_name(column, wanted); });
  };
  const auto found = std::ranges::find_if(formats(), [&](const TraceFormat& format) {
    return std::ranges::all_of(format.columns, has) && (is_json || !format.is_json_only) &&
           (!format.time_unit || same_name(format.columns[0], time_name));
  });
  return found == formats().end() ? nullptr : &*found;
}

}  // namespace

ColumnChoices parse_column_choices(std::string_view text) {
  ColumnChoices choices;
  for (const std::string_view pair : split(text, ',')) {
    if (trim(pair).empty()) continue;
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos || trim(pair.substr(equals + 1)).empty()) {
      throw InputError("{} names no column; write it like {}", quote(pair), kExample);
    }
    std::string& choice = choices[find_name("field", pair.substr(0, equals), field_names())];
    if (!choice.empty()) throw InputError("{} is given twice; keep one", quote(pair.substr(0, equals)));
    choice = trim(pair.substr(equals + 1));
  }
  return choices;
}

std::vector<std::string> header_names(const ColumnChoices& choices) {
  std::vector<std::string> names = {"timestamp", "input_tokens", "output_tokens"};
  for (const Field field : {Field::time, Field::input, Field::output}) {
    if (!choices.of(field).empty()) names.push_back(choices.of(field));
    for (const std::string_view usual : usual_names(field)) {
      if (std::ranges::count(names, usual) == 0) names.emplace_back(usual);
    }
  }
  for (const Field field : {Field::input, Field::output}) {
    for (const std::string_view usual : usual_names(field))
      names.push_back(fmt::format("{} (tokens)", usual));
  }
  return names;
}

std::optional<Seconds> Columns::named_unit(Field field) const {
  const auto unit = time_unit_named(split_last_word(names.of(field)).second);
  // time_of_day does not count days.
  return unit == 24 * kHour ? std::nullopt : unit;
}

Columns find_columns(std::span<const std::string> header, const ColumnChoices& choices, bool is_json) {
  Columns columns;
  for (std::size_t at = 0; at < kFields; ++at) {
    const auto field = static_cast<Field>(at);
    const bool is_of_use = field > Field::session ? columns.has(Field::session)
                                                  : field != Field::end || columns.has(Field::requests);
    if (is_of_use) {
      place(columns, header, choices, field);
    } else if (!choices.of(field).empty()) {
      throw InputError("{} is of no use alone; also give --columns {}=NAME", quote(choices.of(field)),
                       field == Field::end ? "requests" : "session");
    }
  }
  auto& places = columns.places;
  if (!places.of(Field::input) || !places.of(Field::output)) {
    throw InputError("none of {} is known as the {} length; name the columns, as in --columns {}",
                     list_of(header), places.of(Field::input) ? "output" : "input", kExample);
  }
  if (!columns.has(Field::time)) {
    std::swap(places.of(Field::time), places.of(Field::date));
    std::swap(columns.names.of(Field::time), columns.names.of(Field::date));
  }
  columns.format = recognise(header, columns.names.of(Field::time), is_json);
  return columns;
}

}  // namespace trace

Seconds parse_time_unit(std::string_view text) {
  if (const auto unit = trace::time_unit_named(text)) return *unit;
  throw InputError("{} is not a unit of time; use s, ms, us, ns, min, h or d", quote(text));
}

}  // namespace racktwin
