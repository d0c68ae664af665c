#include "racktwin/commands/precision.hpp"

#include "racktwin/model/parts.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

Json score_json(const PrecisionResult::Row& row) {
  return {{"name", row.name},
          {"perplexity", rounded(row.score.perplexity)},
          {"kl", rounded(row.score.kl)},
          {"kl_standard_error", rounded(row.score.kl_error)},
          {"top_token_agreement_ratio", rounded(row.score.top_agreement)},
          {"weights", name_of(row.weights)},
          {"kv_cache_dtype", name_of(row.cache)},
          {"bits_per_weight", rounded(row.bits_per_weight)},
          {"weight_bytes", whole_bytes(row.weight_bytes)}};
}

Json recipe_json(const PrecisionResult& result) {
  if (!result.recipe) return nullptr;
  Json json = score_json(result.recipe_run);
  json["max_kl"] = result.max_kl;
  for (const PrecisionRecipe::Rule& rule : result.recipe->rules) {
    json["rules"].push_back({{"precision", name_of(rule.format)},
                             {"part", rule.part},
                             {"layers", rule.layers.empty() ? Json() : Json(rule.layers)}});
  }
  json["toml"] = to_toml(*result.recipe);
  return json;
}

void print_scores(Report& out, const PrecisionResult& result) {
  TextTable table("lllrrrrrr");
  table.header({"Format", "Weights", "Cache", "Bits", "Size", "Perplexity", "KL", "Error", "Same top token"});
  const auto add = [&](const PrecisionResult::Row& row, std::string_view weights) {
    table.row({row.name, std::string(weights), std::string(name_of(row.cache)),
               fmt::format("{:.2f}", row.bits_per_weight), show(row.weight_bytes),
               fmt::format("{:.2f}", row.score.perplexity), fmt::format("{:.4f}", row.score.kl),
               fmt::format("{:.4f}", row.score.kl_error), show_percent(row.score.top_agreement)});
  };
  for (const PrecisionResult::Row& row : result.formats)
    add(row, names_a_recipe(row.name) ? "mixed" : name_of(row.weights));
  if (result.recipe)
    add(result.recipe_run, result.recipe->rules.size() > 1 ? "mixed" : name_of(result.recipe_run.weights));
  out.add(table);
}

void print_sensitivities(Report& out, std::vector<PrecisionResult::Sensitivity> blocks) {
  constexpr std::size_t kShown = 8;
  std::ranges::stable_sort(blocks, std::greater(), &PrecisionResult::Sensitivity::kl);
  blocks.resize(std::min(kShown, blocks.size()));
  out.heading("Most sensitive blocks, each alone in NVFP4 (--json lists all)");
  TextTable table("rlr");
  table.header({"Layer", "Block", "KL"});
  for (const auto& each : blocks)
    table.row({std::to_string(each.layer), each.block, fmt::format("{:.4f}", each.kl)});
  out.add(table);
}

void print_recipe(Report& out, const PrecisionResult& result) {
  out.heading(fmt::format("Recipe for a KL of at most {:g}; a later line wins", result.max_kl));
  TextTable table("lll");
  table.header({"Format", "Part", "Layers"});
  for (const PrecisionRecipe::Rule& rule : result.recipe->rules) {
    table.row({name_of(rule.format), rule.part, rule.layers.empty() ? "all" : layers_text(rule.layers)});
  }
  out.add(table);
}

}  // namespace

Json to_json(const PrecisionResult& result) {
  Json formats = Json::array();
  for (const PrecisionResult::Row& row : result.formats) formats.push_back(score_json(row));
  Json sensitivities = Json::array();
  for (const PrecisionResult::Sensitivity& each : result.sensitivities) {
    sensitivities.push_back({{"layer", each.layer}, {"block", each.block}, {"kl", rounded(each.kl)}});
  }
  return {{"model", result.model},
          {"scored_tokens", result.scored_tokens},
          {"formats", formats},
          {"sensitivities", sensitivities},
          {"recipe", recipe_json(result)},
          {"assumptions", result.assumptions}};
}

void print_report(Report& out, const PrecisionResult& result) {
  out.format("{} on {} tokens of {}; KL is the mean divergence from FP32, in nats\n\n", bold(result.model),
             show_count(result.scored_tokens), result.text_path);
  print_scores(out, result);
  if (result.recipe) {
    print_sensitivities(out, result.sensitivities);
    print_recipe(out, result);
    out.add(result.recipe_path.empty()
                ? "--recipe-out FILE.toml saves it.\n"
                : fmt::format("Saved: use it with --precision {}\n", result.recipe_path));
  }
  out.list("Assumptions", result.assumptions);
}

}  // namespace racktwin
