#include <algorithm>

#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/precision.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/parts.hpp"

namespace racktwin::cli {
namespace {

void print_scores(const PrecisionResult& result) {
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
  print(table.text());
}

void print_sensitivities(std::vector<PrecisionResult::Sensitivity> blocks) {
  constexpr std::size_t kShown = 8;
  std::ranges::stable_sort(blocks, std::greater(), &PrecisionResult::Sensitivity::kl);
  blocks.resize(std::min(kShown, blocks.size()));
  print_heading("Most sensitive blocks, each alone in NVFP4 (--json lists all)");
  TextTable table("rlr");
  table.header({"Layer", "Block", "KL"});
  for (const auto& each : blocks)
    table.row({std::to_string(each.layer), each.block, fmt::format("{:.4f}", each.kl)});
  print(table.text());
}

void print_recipe(const PrecisionResult& result) {
  print_heading(fmt::format("Recipe for a KL of at most {:g}; a later line wins", result.max_kl));
  TextTable table("lll");
  table.header({"Format", "Part", "Layers"});
  for (const PrecisionRecipe::Rule& rule : result.recipe->rules) {
    table.row({name_of(rule.format), rule.part, rule.layers.empty() ? "all" : layers_text(rule.layers)});
  }
  print(table.text());
}

class PrecisionCommand : public Command {
 public:
  void declare(Flags& flags) override {
    declare_checkpoint(flags, request_.model, "Score only this format or recipe file, and seek no recipe");
    flags.group("Text");
    flags.text("--text", "FILE", "Text like the one you will serve", request_.text_path).required = true;
    flags.count("--max-tokens", "Tokens of it to score (default 512)", request_.max_tokens, 2, kMostTokens);
    flags.count("--window-tokens", "Tokens read as one sequence (default 512)", request_.window_tokens, 2,
                kMostTokens);
    flags.count("--sensitivity-tokens", "Tokens that each block is tried on (default 128)",
                request_.sensitivity_tokens, 2, kMostTokens);
    flags.group("Recipe");
    flags.add("--max-kl", "NATS", "The mean KL divergence from FP32 that it may have (default 0.05)",
              [&](const std::string& value) {
                request_.max_kl = parse_number(value);
                if (request_.max_kl <= 0) throw InputError("{} is not above 0; try 0.05", quote(value));
              });
    flags.add("--recipe-out", "FILE.toml", "Write it, for --precision", [&](const std::string& value) {
      // Found out now, not after the search.
      if (!names_a_recipe(value))
        throw InputError("{} does not end in .toml, as --precision needs", quote(value));
      const std::string folder = value.substr(0, value.rfind('/') + 1);
      if (!folder.empty() && !is_folder(folder))
        throw InputError("the folder {} does not exist", quote(folder));
      recipe_path_ = value;
    });
  }

  Exit run(const Common& common) override {
    if (!recipe_path_.empty() && !request_.model.precision.empty()) {
      throw InputError("--precision seeks no recipe for --recipe-out to write; give one of them");
    }
    request_.progress = show_progress;
    const PrecisionResult result = study_precision(request_);
    if (!recipe_path_.empty()) write_file(recipe_path_, to_toml(*result.recipe));
    common.deliver(result, [&] {
      print(fmt::format("{} on {} tokens of {}; KL is the mean divergence from FP32, in nats\n\n",
                        bold(result.model), show_count(result.scored_tokens), request_.text_path));
      print_scores(result);
      if (result.recipe) {
        print_sensitivities(result.sensitivities);
        print_recipe(result);
        print(recipe_path_.empty() ? "--recipe-out FILE.toml saves it.\n"
                                   : fmt::format("Saved: use it with --precision {}\n", recipe_path_));
      }
      print_list("Assumptions", result.assumptions);
    });
    return Exit::answered;
  }

 private:
  PrecisionRequest request_;
  std::string recipe_path_;
};

}  // namespace

const CommandEntry kPrecisionCommand = {
    "precision", "Measure what FP8 and FP4 do to a checkpoint, and find a mixed recipe",
    "racktwin precision HuggingFaceTB/SmolLM2-135M-Instruct --text notes.txt --recipe-out recipe.toml",
    make_command<PrecisionCommand>};

}  // namespace racktwin::cli
