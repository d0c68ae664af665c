#include "racktwin/engine/engine.hpp"

#include <algorithm>

#include "racktwin/core/text.hpp"
#include "racktwin/engine/version.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

constexpr int kLargestSetting = 100'000'000;
// A stored profile that has these keeps them, in place of the ratios that its base has since been given.
constexpr std::array kLayerGaps = {std::pair("qk_norm_us", &EngineTiming::qk_norm_us),
                                   std::pair("biased_routing_us", &EngineTiming::biased_routing_us)};
constexpr double kLongestLayerGap = 40;

int setting(const Settings& table, std::string_view key) {
  return static_cast<int>(table.count(key, 1, kLargestSetting));
}

// `names` are in the order of the enumerators.
template <typename Choice>
Choice choice(const Settings& table, std::string_view key, const std::vector<std::string>& names) {
  return static_cast<Choice>(
      table.parsed(key, [&](std::string_view name) { return find_name("choice", name, names); }));
}

Scheduler read_scheduler(const Settings& table) {
  const auto setting_or = [&](std::string_view key, std::string_view fallback_key) {
    return setting(table, table.has(key) ? key : fallback_key);
  };
  Scheduler scheduler{.max_step_tokens = setting(table, "max_step_tokens"),
                      .small_gpu_max_step_tokens = setting_or("small_gpu_max_step_tokens", "max_step_tokens"),
                      .max_batch = setting(table, "max_batch"),
                      .speculating_max_batch = setting_or("speculating_max_batch", "max_batch"),
                      .max_batch_is_per_rank = table.flag("max_batch_is_per_rank", true),
                      .mixes_prefill_and_decode = table.flag("mixes_prefill_and_decode", true),
                      .chunks_prefill = table.flag("chunks_prefill", true),
                      .admission = choice<Scheduler::Admission>(
                          table, "admission", {"prompt", "share_of_output", "whole_output"})};
  if (scheduler.admission == Scheduler::Admission::share_of_output || table.has("first_output_share")) {
    scheduler.first_output_share = table.number("first_output_share", 0, 1);
    scheduler.last_output_share = table.number("last_output_share", 0, 1);
    scheduler.output_share_steps = setting(table, "output_share_steps");
  }
  return scheduler;
}

// A profile may leave out the coefficients that only refine another. One that replaces all the others was
// fitted whole, and its constants hold what a built-in base's terms would add again.
EngineTiming read_timing(Settings table) {
  const Settings ratios = Settings::parse(
      "prefill_attention_ratio = 1\ndecode_attention_ratio = 1\nmodule_floor_ratio = 1\nblock_fp8_ratio = 1\n"
      "widened_expert_ratio = 1\nsliced_expert_ratio = 1\nstream_floor_ratio = 1\nacceptance_spread = 0",
      "");
  const Settings terms = Settings::parse(
      "host_speculation_us = 0\nhost_prefill_token_us = 0\ncrowded_poll_steps = 0\nhost_expert_sync_us = 0\n"
      "eager_transfer_us = 0\neager_mixer_us = 0\nindexer_gap_us = 0",
      "");
  table.inherit(ratios);
  table.inherit(terms);
  EngineTiming timing = read_coefficients<EngineTiming>(table, kEngineCoefficients);
  const auto is_built_in = [&](std::string_view key) {
    return table.where(key).starts_with("data/engines/");
  };
  const bool is_whole = std::ranges::none_of(kEngineCoefficients, [&](const auto& each) {
    return !ratios.has(each.key) && !terms.has(each.key) && is_built_in(each.key);
  });
  for (const auto& each : kEngineCoefficients) {
    if (is_whole && terms.has(each.key) && is_built_in(each.key)) timing.*each.member = 0;
  }
  for (const auto& [key, member] : kLayerGaps) {
    if (!table.has(key)) continue;
    timing.*member = table.number(key, 0, kLongestLayerGap);
    for (const auto ratio : kLaterRatios) timing.*ratio = 1;
  }
  return timing;
}

TimingFactors read_factors(const Settings& factors, const std::string& name) {
  if (!factors.has(name)) return {};
  const Settings table = factors.table(name);
  for (const auto& [key, member] : kLayerGaps) table.text(key, "");
  TimingFactors read;
  for (const auto& each : kEngineCoefficients)
    read.push_back(table.has(each.key) ? table.number(each.key, 1e-6, 1e6) : 1);
  return read;
}

// Eras are listed oldest first, each with the first version of each line that is past it. The last may take
// the tags that are in no line.
void choose_era(Engine& engine, const Settings& file, const std::string& asked) {
  const Version version = parse_version(asked);
  const Settings factors = file.has("factors") ? file.table("factors") : Settings::parse("", "");
  for (const char* generation : {"hopper", "cdna4"})
    engine.generation_factors[generation] = read_factors(factors, generation);
  bool is_ordered = asked.empty();
  const auto enter = [&](const std::string& name, const TimingFactors& own) {
    engine.era = name;
    engine.timing = with_factors(engine.timing, own);
  };
  for (const Settings& era : file.tables("era")) {
    const std::string name = era.text("name");
    const TimingFactors own = read_factors(factors, name);
    for (const std::string& text : era.texts("before")) {
      const std::optional<bool> is_before = version.is_before(parse_version(text));
      if (!is_before) continue;
      is_ordered = true;
      if (engine.era.empty() && *is_before) enter(name, own);
    }
    const std::vector<std::string> newest = era.texts("any_tag_but");
    const auto opens = [&](const std::string& word) { return lower_case(asked).starts_with(word); };
    if (is_ordered || newest.empty() || std::ranges::any_of(newest, opens)) continue;
    enter(name, own);
    engine.version_note =
        fmt::format("{} is no release of {}, so it takes the timing of builds that were made for a new model",
                    quote(asked), engine.name);
    return;
  }
  if (!is_ordered) {
    engine.version_note = fmt::format("version {} cannot be placed among {}'s; it takes the newest timing",
                                      quote(asked), engine.name);
  }
}

// A profile that has no rules of its own has those of the built-in engine whose kernels it runs.
void choose_rules(Engine& engine, const Settings& file, const std::string& asked) {
  const bool borrows = !file.has("rule") && std::ranges::count(engine_names(), engine.kernel_libraries) > 0;
  const Settings source = borrows ? open_settings("engines", "engine", engine.kernel_libraries) : file;
  engine.version = file.text("version", source.text("version", ""));
  if (!asked.empty()) engine.version = asked;
  engine.start_rules = read_start_rules(source, parse_version(engine.version));
  engine.gathering = read_gathering(file.has("gathers") ? file : source);
  if (file.flag("mixes_tp_and_dp", true)) return;
  StartRule& rule = engine.start_rules.emplace_back(
      StartRule{.says = "attention DP spans the whole stage, with no attention TP",
                .mend = "use a layout such as dep8 or tep8"});
  for (const Trait trait : {Trait::attention_tp, Trait::attention_dp})
    rule.with.set(static_cast<std::size_t>(trait));
}

}  // namespace

void Engine::settle_on(const std::string& generation) {
  timing = with_factors(timing, generation_factors[generation]);
  generation_factors.clear();
}

bool Engine::is_before(std::string_view release) const {
  return parse_version(version).is_before(parse_version(release)).value_or(false);
}

Engine load_engine(const std::string& name_and_version) {
  const bool is_whole_path = lower_case(name_and_version).ends_with(".toml") || is_file(name_and_version);
  // A folder's name may hold an @, and so may a version.
  const std::size_t at =
      is_whole_path ? std::string::npos : name_and_version.find('@', name_and_version.rfind('/') + 1);
  const std::string name_or_path = name_and_version.substr(0, at);
  const Settings file = open_settings("engines", "engine", name_or_path);

  Engine engine{.name = own_name(file, name_or_path),
                .description = file.text("description", ""),
                .kernel_libraries = file.text("kernel_libraries"),
                .expert_exchange = file.text("expert_exchange"),

                .scheduler = read_scheduler(file.table("scheduler")),
                .cache = read_cache_policy(file.table("cache")),
                .timing = read_timing(file.table("timing"))};
  std::string asked = at == std::string::npos ? "" : name_and_version.substr(at + 1);
  // An image's tag may repeat the engine's name.
  if (asked.starts_with(engine.kernel_libraries + "-")) asked.erase(0, engine.kernel_libraries.size() + 1);
  choose_era(engine, file, asked);
  engine.folds_split_prefill = file.flag("folds_split_prefill", false);
  choose_rules(engine, file, asked);
  file.reject_unknown_keys();
  return engine;
}

std::vector<std::string> engine_names() {
  return builtin_names("engines");
}

}  // namespace racktwin
