#include "racktwin/cost/long_contexts.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "racktwin/io/builtin_data.hpp"
#include "racktwin/io/settings.hpp"

namespace racktwin {

LongContextRatios stored_long_context_ratios(Generation generation) {
  const Settings file = open_settings("measured", "table", "long-contexts");

  LongContextRatios ratios;
  for (const Settings& table : file.tables("ratio")) {
    const auto read = [&](const char* key) {
      return table.number(key, LongContextRatio::kLeast, LongContextRatio::kMost);
    };
    const auto kind =
        std::ranges::find(kAttentionKindNames, table.text("attention")) - kAttentionKindNames.begin();
    if (table.text("generation") == name_of(generation)) ratios.at(kind) = {read("decode"), read("prefill")};
  }
  return ratios;
}

std::string to_toml(const std::map<Generation, LongContextRatios>& ratios) {
  std::string text =
      "# Written by racktwin-fit-agents: attention's time in an engine over its formula's, for the keys "
      "beyond the first\n"
      "# 10,000 of a context. See docs/agents.md.\nformat = 1\n";
  for (const auto& [generation, by_kind] : ratios) {
    for (std::size_t kind = 0; kind < by_kind.size(); ++kind) {
      if (by_kind[kind].decode == 1 && by_kind[kind].prefill == 1) continue;
      text += fmt::format(
          "\n[[ratio]]\ngeneration = \"{}\"\nattention = \"{}\"\ndecode = {:.3g}\nprefill = {:.3g}\n",
          name_of(generation), kAttentionKindNames[kind], by_kind[kind].decode, by_kind[kind].prefill);
    }
  }
  return text;
}

std::optional<AttentionKind> attention_of(const Model& model) {
  for (const Block& block : model.blocks) {
    if (const auto kind = std::visit([](const auto& shape) { return kind_of(shape); }, block.shape))
      return kind;
  }
  return std::nullopt;
}

}  // namespace racktwin
