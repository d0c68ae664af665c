#include "cli/shared_flags.hpp"

#include "cli/terminal.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {
namespace {

Format parse_cache_format(std::string_view name) {
  for (const std::string_view spelling : {"bf16", "bfloat16", "fp16", "fp8", "fp8_e4m3", "nvfp4", "fp4"}) {
    if (same_name(name, spelling)) return parse_format(spelling);
  }
  throw InputError("{} is no cache format; use bf16, fp8 or nvfp4", quote(name));
}

void declare_formats(Flags& flags, ModelChoice& choice, std::string precision_help) {
  flags.text("--precision", "FORMAT", std::move(precision_help), choice.precision);
  flags.add("--kv-cache-dtype", "FORMAT", "bf16, fp8 or nvfp4 (default: bf16 with BF16 weights, else fp8)",
            [&](const std::string& value) { choice.cache_format = parse_cache_format(value); });
  flags.count("--max-model-len", "Replaces the model's context limit", choice.max_context, 1, kMostTokens);
}

}  // namespace

void declare_system(Flags& flags, std::string& system) {
  flags.text("--system", "NAME", "A name from `racktwin list` or a TOML file (default gb200-nvl72)", system);
}

void declare_budget(Flags& flags, Budget& budget) {
  flags.count("--gpus", "The budget, in GPUs", budget.gpus, 1, kMostGpus);
  flags.count("--racks", "The budget, in racks", budget.racks, 1, kMostGpus);
}

void declare_prices(Flags& flags, std::map<std::string, DollarsPerSecond>& prices, BillingUnit& billing) {
  const auto add_price = [&](std::string_view text) {
    constexpr double kDearest = 1e6;
    const std::size_t equals = text.rfind('=');
    std::string_view dollars = equals == std::string_view::npos ? text : text.substr(equals + 1);
    if (dollars.starts_with('$')) dollars.remove_prefix(1);
    const double price = parse_number(dollars);
    if (price < 0 || price > kDearest)
      throw InputError("{} is out of range; give 0 to {}", quote(dollars), kDearest);
    prices[std::string(equals == std::string_view::npos ? "" : text.substr(0, equals))] =
        price * kDollarPerHour;
  };
  flags.add("--gpu-hour-price", "[SYSTEM=]USD", "Rental price; repeatable (default: the system's)", add_price)
      .repeatable = true;
  flags.add("--billing-unit", "UNIT", "gpu, node (default) or rack",
            [&](const std::string& value) { billing = parse_billing_unit(value); });
}

void declare_model(Flags& flags, ModelChoice& choice, bool required) {
  flags.group("Model");
  flags.text("MODEL", "", "A catalog name, Hugging Face id, folder, config.json or TOML file", choice.model)
      .required = required;
  declare_formats(
      flags, choice,
      "bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file (default: the checkpoint's)");
}

void declare_checkpoint(Flags& flags, ModelChoice& choice, std::string precision_help) {
  flags.group("Model");
  flags
      .text("CHECKPOINT", "", "A folder with config.json and safetensors, or a Hugging Face id", choice.model)
      .required = true;
  declare_formats(flags, choice, std::move(precision_help));
}

Exit print_table(const AnsweredTable& table, const Common& common) {
  common.deliver(table, [&] { print(to_csv(table)); });
  if (table.unanswered > 0) {
    warn(fmt::format("{} of {} rows have no answer; the error column says why", table.unanswered,
                     table.rows.size()));
  }
  return Exit::answered;
}

}  // namespace racktwin::cli
