#include "racktwin/commands/precision.hpp"

#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/emulator/checkpoint_weights.hpp"
#include "racktwin/emulator/tokenizer.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/questions/machine.hpp"
#include "racktwin/questions/opened_checkpoint.hpp"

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

void seek_recipe(const PrecisionRequest& request, const Model& model, emulator::PrecisionStudy& study,
                 const std::vector<emulator::Trial>& formats, PrecisionResult& result) {
  const std::vector<double> kls = study.sensitivities(request.sensitivity_tokens);
  for (std::size_t index = 0; index < kls.size(); ++index) {
    const Block& block = model.blocks[index];
    result.sensitivities.push_back({block.layer, block_kinds()[block.shape.index()], kls[index]});
  }
  auto [recipe, run] = study.find_recipe(request.max_kl, formats, kls);
  if (!request.recipe_path.empty()) write_file(request.recipe_path, to_toml(recipe));
  result.recipe = std::move(recipe);
  result.recipe_run = row_of(run);
  result.assumptions.emplace_back(
      "the recipe was chosen on this text; to try it on another, give that text and the recipe as "
      "--precision");
}

double parse_kl(std::string_view text) {
  const double kl = parse_number(text);
  if (kl <= 0) throw InputError("{} is not above 0; try 0.05", quote(text));
  return kl;
}

// Found out now, not after the search.
std::string parse_recipe_path(const std::string& path) {
  if (!names_a_recipe(path)) throw InputError("{} does not end in .toml, as --precision needs", quote(path));
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  if (!folder.empty() && !is_folder(folder)) throw InputError("the folder {} does not exist", quote(folder));
  return path;
}

}  // namespace

void declare(Schema& schema, PrecisionRequest& request) {
  schema.about(
      "Measure what FP8 and FP4 do to a checkpoint, and find a mixed recipe",
      "racktwin precision HuggingFaceTB/SmolLM2-135M-Instruct --text notes.txt --recipe-out recipe.toml");
  declare_checkpoint(schema, request.model, "Score only this format or recipe file, and seek no recipe");
  schema.group("Text");
  schema.text("--text", "FILE", "Text like the one you will serve", request.text_path).required();
  schema.count("--max-tokens", "Tokens of it to score", request.max_tokens, 2, kMostTokens);
  schema.count("--window-tokens", "Tokens read as one sequence", request.window_tokens, 2, kMostTokens);
  schema.count("--sensitivity-tokens", "Tokens that each block is tried on", request.sensitivity_tokens, 2,
               kMostTokens);
  schema.group("Recipe");
  schema.add("--max-kl", "NATS", "The mean KL divergence from FP32 that it may have", request.max_kl,
             parse_kl);
  schema.add("--recipe-out", "FILE.toml", "Write it, for --precision", request.recipe_path, parse_recipe_path)
      .excludes({"--precision"});
}

PrecisionResult study_precision(const PrecisionRequest& request) {
  const std::string text = with_origin("--text", [&] { return read_text_file(request.text_path); });
  const auto resolve = [&](const Model& own) {
    return resolve_subject(own, request.model, load_system(kDefaultSystem).gpu);
  };
  const OpenedCheckpoint checkpoint = open_checkpoint(request.model.model, resolve);
  const Model& model = checkpoint.model;
  Subject subject = resolve(model);
  const emulator::CheckpointWeights weights(checkpoint.folder, model, checkpoint.conventions);
  PrecisionResult result{.model = model.name,
                         .text_path = request.text_path,
                         .recipe_path = request.recipe_path,
                         .max_kl = request.max_kl,
                         .assumptions = {kRoundingAssumption}};
  const emulator::Windows windows = read_windows(request, text, Tokenizer(checkpoint.folder),
                                                 subject.model.max_context, result.assumptions);
  for (const std::vector<int>& window : windows) result.scored_tokens += static_cast<int>(window.size()) - 1;
  if (result.scored_tokens < kFewTokens) result.assumptions.emplace_back("so few tokens give rough figures");
  if (const Format own = main_format(model); traits(own).element_bits < 16) {
    result.assumptions.push_back(fmt::format(
        "the checkpoint is already in {}, so the fp32 row has those weights, and their own loss is not seen",
        name_of(own)));
  }

  emulator::PrecisionStudy study(model, checkpoint.conventions, weights, windows, report_progress);
  const bool seeks = request.model.precision.empty();
  const std::vector<emulator::Trial> trials =
      seeks ? study.try_formats(request.model.cache_format)
            : study.score({{request.model.precision,
                            emulator::variant_of(std::move(subject.model), subject.cache_format)}});
  for (const emulator::Trial& trial : trials) result.formats.push_back(row_of(trial));
  if (seeks) seek_recipe(request, model, study, trials, result);
  return result;
}

}  // namespace racktwin
