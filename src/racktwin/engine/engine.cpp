#include "racktwin/engine/engine.hpp"

#include "racktwin/core/builtin_data.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

constexpr int kLargestSetting = 100'000'000;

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

CachePolicy read_cache(const Settings& table) {
  return {.fraction_of =
              choice<CachePolicy::Fraction>(table, "fraction_of", {"total", "weights_and_cache", "free"}),
          .fraction = table.number("fraction", 0.01, 1),
          .least_reserve = table.has("least_reserve") ? table.quantity<Bytes>("least_reserve") : Bytes(),
          .runtime = table.quantity<Bytes>("runtime"),
          .block_tokens = static_cast<int>(table.count("block_tokens", 1, 1 << 20)),
          .frees_outside_window = table.flag("frees_outside_window", true)};
}

}  // namespace

Engine load_engine(const std::string& name_or_path) {
  const Settings file = open_settings("engines", "engine", name_or_path);
  Engine engine{.name = own_name(file, name_or_path),
                .description = file.text("description", ""),
                .kernel_libraries = file.text("kernel_libraries"),
                .expert_exchange = file.text("expert_exchange"),
                .mixes_tp_and_dp = file.flag("mixes_tp_and_dp", true),
                .scheduler = read_scheduler(file.table("scheduler")),
                .cache = read_cache(file.table("cache")),
                .timing = read_coefficients<EngineTiming>(file.table("timing"), kEngineCoefficients)};
  file.reject_unknown_keys();
  return engine;
}

std::vector<std::string> engine_names() {
  return builtin_names("engines");
}

}  // namespace racktwin
