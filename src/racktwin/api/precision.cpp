#include "racktwin/api/precision.hpp"

#include <nlohmann/json.hpp>

#include "racktwin/api/budget.hpp"
#include "racktwin/api/opened_checkpoint.hpp"
#include "racktwin/api/output.hpp"
#include "racktwin/emulator/checkpoint_weights.hpp"
#include "racktwin/emulator/tokenizer.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/parts.hpp"

namespace racktwin {
namespace {

// Fewer give figures that the next text will not repeat.
constexpr int kFewTokens = 200;

// Each window opens as the tokenizer opens a text, such as with Llama 3's first token.
emulator::Windows read_windows(const PrecisionRequest& request, std::string_view text,
                               const Tokenizer& tokenizer, int max_context, std::vector<std::string>& notes) {
  constexpr std::size_t kAmpleBytesPerToken = 64;
  const std::string_view sample = text.substr(0, kAmpleBytesPerToken * request.max_tokens);
  if (sample.find('\0') != std::string_view::npos) {
    throw InputError("--text: {} is not plain text; save it as UTF-8", request.text_path);
  }
  std::vector<int> ids = tokenizer.encode(sample, false);
  if (std::ssize(ids) > request.max_tokens || sample.size() < text.size()) {
    ids.resize(std::min<std::size_t>(ids.size(), request.max_tokens));
    notes.push_back(
        fmt::format("only the text's first {} tokens are read; --max-tokens takes more", ids.size()));
  }
  std::vector<int> opening = tokenizer.encode("x");
  opening.erase(std::ranges::search(opening, tokenizer.encode("x", false)).begin(), opening.end());
  const auto length = static_cast<std::size_t>(
      std::max(2, std::min(request.window_tokens, max_context) - static_cast<int>(opening.size())));
  emulator::Windows windows;
  for (std::size_t first = 0; first < ids.size(); first += length) {
    std::vector<int> window = opening;
    window.insert(window.end(), ids.begin() + first, ids.begin() + std::min(first + length, ids.size()));
    if (window.size() > 1) windows.push_back(std::move(window));
  }
  if (windows.empty()) {
    throw InputError("--text: {} has fewer than two tokens; give a page of your own text", request.text_path);
  }
  return windows;
}

PrecisionResult::Row row_of(const emulator::Trial& trial) {
  const Model& model = trial.variant.model;
  return {
      trial.name,          main_format(model), trial.variant.options.cache, emulator::bits_per_weight(model),
      weight_bytes(model), trial.score};
}

void seek_recipe(const PrecisionRequest& request, const Model& model, const emulator::PrecisionStudy& study,
                 const std::vector<emulator::Trial>& formats, PrecisionResult& result) {
  const std::vector<double> kls = study.sensitivities(request.sensitivity_tokens);
  for (std::size_t index = 0; index < kls.size(); ++index) {
    const Block& block = model.blocks[index];
    result.sensitivities.push_back({block.layer, block_kinds()[block.shape.index()], kls[index]});
  }
  auto [recipe, run] = study.find_recipe(request.max_kl, formats, kls);
  result.recipe = std::move(recipe);
  result.recipe_run = row_of(run);
  result.assumptions.emplace_back(
      "the recipe was chosen on this text; to try it on another, give that text and the recipe as "
      "--precision");
}

ResultJson to_json(const PrecisionResult::Row& row) {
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

ResultJson recipe_json(const PrecisionResult& result) {
  if (!result.recipe) return nullptr;
  ResultJson json = to_json(result.recipe_run);
  json["max_kl"] = result.max_kl;
  for (const PrecisionRecipe::Rule& rule : result.recipe->rules) {
    json["rules"].push_back({{"precision", name_of(rule.format)},
                             {"part", rule.part},
                             {"layers", rule.layers.empty() ? ResultJson() : ResultJson(rule.layers)}});
  }
  json["toml"] = to_toml(*result.recipe);
  return json;
}

}  // namespace

PrecisionResult study_precision(const PrecisionRequest& request) {
  const std::string text = with_origin("--text", [&] { return read_text_file(request.text_path); });
  const auto resolve = [&](const Model& own) {
    return resolve_subject(own, request.model, load_system(kDefaultSystem).gpu);
  };
  const OpenedCheckpoint checkpoint = open_checkpoint(request.model.model, resolve);
  const Model& model = checkpoint.model;
  Subject subject = resolve(model);
  const emulator::CheckpointWeights weights(checkpoint.folder, model, checkpoint.conventions);
  PrecisionResult result{.model = model.name, .max_kl = request.max_kl, .assumptions = {kRoundingAssumption}};
  const emulator::Windows windows = read_windows(request, text, Tokenizer(checkpoint.folder),
                                                 subject.model.max_context, result.assumptions);
  for (const std::vector<int>& window : windows) result.scored_tokens += static_cast<int>(window.size()) - 1;
  if (result.scored_tokens < kFewTokens) result.assumptions.emplace_back("so few tokens give rough figures");
  if (const Format own = main_format(model); traits(own).element_bits < 16) {
    result.assumptions.push_back(fmt::format(
        "the checkpoint is already in {}, so the fp32 row has those weights, and their own loss is not seen",
        name_of(own)));
  }

  const emulator::PrecisionStudy study(model, checkpoint.conventions, weights, windows, request.progress);
  const bool seeks = request.model.precision.empty();
  const std::vector<emulator::Trial> trials =
      seeks ? study.try_formats(request.model.cache_format)
            : study.score({{request.model.precision,
                            emulator::variant_of(std::move(subject.model), subject.cache_format)}});
  for (const emulator::Trial& trial : trials) result.formats.push_back(row_of(trial));
  if (seeks) seek_recipe(request, model, study, trials, result);
  return result;
}

std::string to_json(const PrecisionResult& result) {
  ResultJson formats = ResultJson::array();
  for (const PrecisionResult::Row& row : result.formats) formats.push_back(to_json(row));
  ResultJson sensitivities = ResultJson::array();
  for (const PrecisionResult::Sensitivity& each : result.sensitivities) {
    sensitivities.push_back({{"layer", each.layer}, {"block", each.block}, {"kl", rounded(each.kl)}});
  }
  return json_document({{"model", result.model},
                        {"scored_tokens", result.scored_tokens},
                        {"formats", formats},
                        {"sensitivities", sensitivities},
                        {"recipe", recipe_json(result)},
                        {"assumptions", result.assumptions}});
}

}  // namespace racktwin
