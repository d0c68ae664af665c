#include "racktwin/engine/start_rules.hpp"

#include <algorithm>

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

Traits read_traits(const Settings& rule, std::string_view key) {
  static const std::vector<std::string> kNames = {"aggregated",
                                                  "prefill",
                                                  "decode",
                                                  "attention_tp",
                                                  "attention_dp",
                                                  "context_parallel",
                                                  "divided_cache",
                                                  "unevenly_divided_cache",
                                                  "partly_divided_cache",
                                                  "latent_attention",
                                                  "sparse_attention",
                                                  "windows",
                                                  "pipeline",
                                                  "other_stages_than_prefill",
                                                  "experts",
                                                  "expert_parallel",
                                                  "expert_tp",
                                                  "spare_experts",
                                                  "nvfp4",
                                                  "mxfp4",
                                                  "int4",
                                                  "int8",
                                                  "split_fp8_block",
                                                  "split_fp8_expert_block",

                                                  "speculation",
                                                  "adapters",
                                                  "batch_below_ranks",
                                                  "context_beyond_cache",
                                                  "context_beyond_checkpoint",
                                                  "hopper",
                                                  "rocm",
                                                  "foreign_fp4",
                                                  "untried",
                                                  "beyond_domain",
                                                  "rack_nvlink"};
  Traits traits;
  for (const std::string& name : rule.texts(key))
    traits.set(with_origin(rule.where(key), [&] { return find_name("trait", name, kNames); }));
  return traits;
}

StartRule read_rule(const Settings& rule) {
  const auto count = [&](std::string_view key) {
    return rule.has(key) ? std::optional(static_cast<int>(rule.count(key, 1, 1'000'000'000))) : std::nullopt;
  };
  rule.text("source", "");
  return {.with = read_traits(rule, "with"),
          .without = read_traits(rule, "without"),
          .spared_ranks = rule.texts("unless_ranks"),
          .spared_hidden = rule.texts("unless_hidden"),
          .spared_families = rule.texts("unless_family"),
          .spared_ranks_multiple = count("unless_ranks_multiple_of"),
          .spared_decode_tokens = count("unless_decode_tokens_within"),
          .says = rule.text("says"),
          .mend = rule.text("mend"),
          .is_sure = !rule.flag("unconfirmed", false)};
}

}  // namespace

bool StartRule::holds_for(const PoolTraits& pool) const {
  const auto lists = [](const std::vector<std::string>& values, const std::string& value) {
    return std::ranges::count(values, value) > 0;
  };
  const bool is_spared = lists(spared_ranks, std::to_string(pool.ranks)) ||
                         lists(spared_hidden, std::to_string(pool.hidden)) ||
                         lists(spared_families, pool.family) ||
                         (spared_ranks_multiple && pool.ranks % *spared_ranks_multiple == 0) ||
                         (spared_decode_tokens && pool.decode_tokens <= *spared_decode_tokens);
  return (pool.traits & (with | without)) == with && !is_spared;
}

std::vector<StartRule> read_start_rules(const Settings& file, const Version& version) {
  std::vector<StartRule> rules;
  for (const Settings& table : file.tables("rule")) {
    const auto is_before = [&](std::string_view key, bool if_absent) {
      return table.has(key) ? version.is_before(parse_version(table.text(key))).value_or(false) : if_absent;
    };
    const bool has_begun = !is_before("from", false);
    const bool lasts = is_before("before", true);
    StartRule rule = read_rule(table);
    if (has_begun && lasts) rules.push_back(std::move(rule));
  }
  return rules;
}

std::vector<StartRule> read_gathering(const Settings& file) {
  std::vector<StartRule> kinds;
  for (const Settings& table : file.tables("gathers")) {
    table.text("source", "");
    kinds.push_back({.with = read_traits(table, "with"), .without = read_traits(table, "without")});
  }
  return kinds;
}

}  // namespace racktwin
