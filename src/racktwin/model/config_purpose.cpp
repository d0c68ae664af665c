#include "racktwin/model/config_purpose.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin {
namespace {

constexpr std::string_view kOnlyDecoders = "only decoders that generate text are modelled";

bool is_found(const char* pattern, std::string_view text) {
  const auto [start, end] = Regex(pattern).find(text, 0);
  return start != end;
}

void refuse_by_class(const Config& outer) {
  const std::vector<std::string> classes = outer.texts("architectures");
  if (classes.empty()) return;
  const std::string& name = classes.front();
  if (name.ends_with("ForCausalLM")) return;
  const bool has_generator =
      outer.has_child("auto_map") && outer.child("auto_map").has("AutoModelForCausalLM");
  const bool lacks_head =
      name.ends_with("Model") && !has_generator && !is_found("LMHead|Causal|Chat|Omni|Eagle", name);
  if (lacks_head || is_found("Classif|Reward|Embed|Retriev|[Rr]ank|MaskedLM|QuestionAnswering|MultipleChoice|"
                             "PreTraining|ValueHead|Diffusion",
                             name)) {
    outer.fail("architectures",
               fmt::format("{} embeds, scores or fills in text; {}", quote(name), kOnlyDecoders));
  }
}

void refuse_by_keys(const Config& config, bool is_wrapped) {
  if (config.flag("is_encoder_decoder"))
    config.fail("is_encoder_decoder", fmt::format("this is an encoder-decoder; {}", kOnlyDecoders));
  // "vision" looks ahead only within an image, and a wrapper's text model only within its prompt.
  constexpr std::string_view kBothWays = "use_bidirectional_attention";
  const bool looks_ahead = config.is_on(kBothWays) && config.value(kBothWays) != "vision" &&
                           !(is_wrapped && config.value(kBothWays) == true);
  if (looks_ahead || !config.flag("is_causal", true))
    config.fail(looks_ahead ? kBothWays : "is_causal", fmt::format("this is an encoder; {}", kOnlyDecoders));
}

}  // namespace

void refuse_unless_generative(const std::vector<Config>& levels, const std::string& name,
                              const std::string& folder) {
  refuse_by_class(levels.front());
  for (const Config& level : levels) refuse_by_keys(level, levels.size() > 1);
  if (!folder.empty() && is_file(folder + "modules.json"))
    throw InputError("{}modules.json makes this an embedding model; {}", folder, kOnlyDecoders);
  if (is_found("(?i)(?<![a-z])(embed(ding)?|rerank(er)?|reward)(?![a-z])",
               name.substr(name.rfind('/') + 1))) {
    throw InputError(
        "{} is an embedding, reranking or reward model by its name; {}. If it does generate, rename it",
        quote(name), kOnlyDecoders);
  }
}

void read_draft_head(const std::vector<Config>& levels, Model& model) {
  const Config& outer = levels.front();
  const Config settings = outer.has_child("eagle_config") ? outer.child("eagle_config") : outer;
  // The first heads have their target's config, cut to one layer.
  const std::string marks =
      fold_name(join(outer.texts("architectures"), " ") + outer.text("speculators_model_type", "") +
                (model.layers() == 1 ? model.name : ""));
  const bool is_third = marks.find("eagle3") != std::string::npos ||
                        settings.flag("use_aux_hidden_state", outer.has("draft_vocab_size"));
  if (!is_third && marks.find("eagle") == std::string::npos && !outer.has("eagle_config")) {
    if (outer.has("speculators_model_type"))
      outer.fail("speculators_model_type", "this kind of draft is not modelled; give an EAGLE head");
    return;
  }
  if (outer.count_or("target_hidden_size", kWidestHidden, model.hidden) != model.hidden)
    outer.fail("target_hidden_size", "a head of another width than its target is not modelled");
  const auto layers_key = "eagle_aux_hidden_state_layer_ids";
  const int listed = settings.has_list(layers_key) ? static_cast<int>(settings.value(layers_key).size()) : 0;
  model.joined_states = is_third ? std::clamp(listed, 3, kMostSmall) : 2;
  model.draft_vocabulary = outer.count_or_zero("draft_vocab_size", model.vocabulary);
  model.draft_blocks.clear();
}

}  // namespace racktwin
