#include "racktwin/commands/run.hpp"

#include "racktwin/core/progress.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/cost/step_cost.hpp"
#include "racktwin/emulator/checkpoint_weights.hpp"
#include "racktwin/emulator/generate.hpp"
#include "racktwin/emulator/pictures.hpp"
#include "racktwin/emulator/scoring.hpp"
#include "racktwin/emulator/tokenizer.hpp"
#include "racktwin/hardware/unvalidated.hpp"
#include "racktwin/model/limits.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/questions/opened_checkpoint.hpp"
#include "racktwin/questions/serving_setup.hpp"

namespace racktwin {
namespace {

// Every rank's Program and slices are held at once.
constexpr int kMostEmulatedGpus = 1152;
constexpr std::array kAlgorithms = {Algorithm::direct, Algorithm::ring, Algorithm::in_switch};

const std::vector<std::string>& algorithm_names() {
  static const std::vector<std::string> names = {"direct", "ring", "in-switch"};
  return names;
}

emulator::Variant resolve_variant(const Model& checkpoint, const RunRequest& request, const Gpu& gpu) {
  ModelChoice choice = request.model;
  if (choice.precision.empty()) choice.precision = "fp32";
  Subject subject = resolve_subject(checkpoint, choice, gpu);
  // A GPU without tensor cores for a format widens the weights, and leaves the activations as they are.
  for (Block& block : subject.model.blocks) {
    for (const Role role : quantisable_roles(block.shape)) {
      WeightFormat& format = block.formats[role];
      if (traits(format.format).element_bits < 16 && gpu.arithmetic_for(format) == Arithmetic::bf16) {
        format.weight_only = true;
      }
    }
  }
  emulator::Variant variant = emulator::variant_of(std::move(subject.model), subject.cache_format);
  if (!choice.cache_format && variant.options.activations != Format::bf16) {
    variant.options.cache = variant.options.activations;
  }
  variant.options.redundant_experts = request.redundant_experts;
  variant.options.with_vision = !request.pixel_values.empty();
  return variant;
}

std::vector<Program> lower_worker(const emulator::Variant& variant, const Layout& layout) {
  return with_origin("--workers",
                     [&] { return emulator::lower_ranks(variant.model, layout, variant.options); });
}

std::vector<std::vector<int>> prompts_of(const RunRequest& request,
                                         const std::optional<Tokenizer>& tokenizer) {
  std::vector<std::vector<int>> prompts;
  prompts.reserve(request.prompts.size() + request.prompt_ids.size());
  for (const std::string& text : request.prompts) prompts.push_back(tokenizer->encode(text));
  prompts.insert(prompts.end(), request.prompt_ids.begin(), request.prompt_ids.end());
  return prompts;
}

void check_prompts(const RunRequest& request, std::span<const std::vector<int>> prompts, const Model& model) {
  for (const std::vector<int>& ids : prompts) {
    if (ids.empty()) throw InputError("--prompt: it has no tokens; give some text to continue");
    with_origin("the prompt", [&] { emulator::require_tokens(ids, model.vocabulary); });
    if (std::ssize(ids) + request.max_tokens <= model.max_context) continue;
    throw InputError(
        "a prompt of {} tokens and --max-tokens {} pass the model's context of {}; shorten them or "
        "raise --max-model-len",
        ids.size(), request.max_tokens, model.max_context);
  }
}

// Ids alone need no tokenizer, and so also serve models whose tokenizer is of another kind.
std::optional<Tokenizer> open_tokenizer(const std::string& folder, const RunRequest& request,
                                        std::vector<std::string>& notes) {
  try {
    return Tokenizer(folder);
  } catch (const InputError& error) {
    if (!request.prompts.empty()) throw InputError("{}. Or give --prompt-ids", error.what());
    notes.push_back(fmt::format("the output is not shown as text: {}", error.what()));
    return {};
  }
}

void predict_times(const Platform& platform, const emulator::Variant& variant,
                   const emulator::Conventions& conventions, std::span<const std::vector<float>> pixels,
                   RunResult& result) {
  const Layout& layout = result.layout;
  const StepCost cost(platform, lower_stages(variant.model, layout, variant.options));
  std::vector<Batch> prefills(layout.dp);
  std::vector<Batch> decodes(layout.dp);
  double prompt_tokens = 0;
  for (std::size_t index = 0; index < result.completions.size(); ++index) {
    const Completion& completion = result.completions[index];
    const auto prompt = static_cast<double>(completion.prompt_ids.size());
    prompt_tokens += prompt;
    prefills[index % layout.dp].add_prefill(prompt, 0, true);
    if (!pixels.empty()) {
      const emulator::Pictures& pictures = conventions.tower->pictures;
      const double count = static_cast<double>(pixels[index].size()) / static_cast<double>(pictures.values());
      prefills[index % layout.dp].pieces += count;
      prefills[index % layout.dp].patches += count * pictures.rows();
      prefills[index % layout.dp].merged_tokens += count * pictures.tokens();
    }
    decodes[index % layout.dp].decode_sequences += 1;
    decodes[index % layout.dp].decode_context +=
        prompt + static_cast<double>(completion.token_ids.size()) / 2;
  }
  for (int lane = 0; lane < layout.dp && decodes[lane].tokens() > 0; ++lane) {
    prefills[lane].worker_tokens = prompt_tokens;
    decodes[lane].worker_tokens = static_cast<double>(result.completions.size());
    result.predicted_prefill = std::max(result.predicted_prefill, cost.price(prefills[lane]).total());
    result.predicted_step = std::max(result.predicted_step, cost.price(decodes[lane]).total());
  }
  for (std::string& guess : cost.assumptions(decodes[0])) result.assumptions.push_back(std::move(guess));
}

void note_assumptions(const RunRequest& request, const emulator::Variant& variant, RunResult& result) {
  std::vector<std::string>& notes = result.assumptions;
  notes.insert(notes.end(), variant.model.assumptions.begin(), variant.model.assumptions.end());
  if (traits(main_format(variant.model)).element_bits < 16 || traits(result.cache_format).element_bits < 16 ||
      names_a_recipe(result.precision)) {
    notes.emplace_back(kRoundingAssumption);
  }
  if (variant.options.activations == Format::fp32) {
    notes.emplace_back(
        "times are for FP32, which engines do not serve; --precision bf16 gives a usual deployment's");
  }
  if (request.pool.workers > 1)
    notes.emplace_back("the workers are alike, so one of them ran all the prompts");
}

RunResult emulate(const RunRequest& request) {
  const Layout& layout = request.pool.layout;
  const System system = load_system(request.system);
  const Platform platform(system, load_engine(engine_on(system, request.engine)));
  const OpenedCheckpoint checkpoint = open_checkpoint(
      request.model.model,
      [&](const Model& own) {
        const emulator::Variant planned = resolve_variant(own, request, platform.system.gpu);
        emulator::require_fit(platform.system, planned.model, lower_worker(planned, layout));
      },
      !request.pixel_values.empty());
  const emulator::Variant variant = resolve_variant(checkpoint.model, request, platform.system.gpu);
  RunResult result{.model = checkpoint.model.name,
                   .system = platform.system.name,
                   .engine = platform.engine.name,
                   .precision = names_a_recipe(request.model.precision)
                                    ? request.model.precision
                                    : std::string(name_of(main_format(variant.model))),
                   .cache_format = variant.options.cache,
                   .layout = layout,
                   .algorithm = request.algorithm};
  mark_unvalidated(result.assumptions, system);
  note_assumptions(request, variant, result);
  const emulator::CheckpointWeights weights(checkpoint.folder, checkpoint.model, checkpoint.conventions);
  const std::optional<Tokenizer> tokenizer = open_tokenizer(checkpoint.folder, request, result.assumptions);
  std::vector<std::vector<int>> prompts = prompts_of(request, tokenizer);
  const std::vector<std::vector<float>> pixels =
      emulator::deal_pictures(request.pixel_values, checkpoint.conventions, prompts);
  check_prompts(request, prompts, variant.model);

  emulator::Worker worker(platform.system, variant.model, checkpoint.conventions, weights,
                          lower_worker(variant, layout), request.algorithm);
  std::vector<emulator::Generation> generations =
      emulator::generate(worker, prompts,
                         {request.max_tokens, request.chunk_tokens,
                          request.ignore_eos ? std::vector<int>() : checkpoint.conventions.end_tokens,
                          request.with_logits, [](double done) { report_progress("Generating", done); }},
                         pixels);
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    emulator::Generation& made = generations[index];
    result.completions.push_back({index < request.prompts.size() ? request.prompts[index] : "",
                                  prompts[index], made.ids, tokenizer ? tokenizer->decode(made.ids) : "",
                                  made.ended, std::move(made.logits)});
  }
  result.traffic = worker.memory().traffic();
  result.route_bytes = worker.executor().route_bytes();
  result.fabric_bytes = result.traffic.fabric() - result.route_bytes;
  result.most_hbm_used = worker.memory().most_hbm_used();
  predict_times(platform, variant, checkpoint.conventions, pixels, result);
  return result;
}

// Takes 1,2,3 and [1, 2, 3].
std::vector<int> parse_ids(std::string_view text) {
  text = trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::vector<int> ids;
  for (const std::string_view id : split(text, ',')) {
    ids.push_back(static_cast<int>(parse_count(trim(id), 0, kLargestVocabulary)));
  }
  return ids;
}

Algorithm parse_run_algorithm(std::string_view name) {
  return kAlgorithms[find_name("algorithm", name, algorithm_names())];
}

}  // namespace

void declare(Schema& schema, RunRequest& request) {
  schema.about(
      "Compute a real checkpoint on virtual GPUs",
      "racktwin run HuggingFaceTB/SmolLM2-135M-Instruct --workers tp=3,cp=4,pp=6 --prompt \"A GPU is\"");
  declare_checkpoint(schema, request.model,
                     "fp32 (default), bf16, fp8, mxfp8, nvfp4, mxfp4, int4, int8, fastest or a recipe file");
  schema.group("Prompts");
  schema.text("--prompt", "TEXT", "Text to continue, with no chat template; repeat it for a batch",
              request.prompts);
  schema.add("--prompt-ids", "1,2,3", "A prompt as token ids, which needs no tokenizer", request.prompt_ids,
             parse_ids);
  schema.text("--pixel-values", "FILE",
              "A .safetensors file with the pictures for the prompts' placeholders, in order",
              request.pixel_values);
  schema.count("--max-tokens", "Tokens to generate, greedily", request.max_tokens, 1, kMostTokens);
  schema.toggle("--ignore-eos", "Go on past an end-of-sequence token", request.ignore_eos);
  schema.count("--chunk-tokens", "Of one prompt in one step", request.chunk_tokens, 1, kMostTokens);
  schema.toggle("--logits", "With --json, add the logits that chose each token", request.with_logits);
  schema.group("Machine");
  schema.add("--workers", "LAYOUT", "tp8, tep8, dep32 or tp=3,cp=4,pp=6", request.pool, parse_pool);
  schema.count("--redundant-experts", "Spare slots for replicas of experts", request.redundant_experts, 0,
               kMostExperts);
  schema.add("--algorithm", "NAME", "Of the emulated collectives: ring, in-switch or direct",
             request.algorithm, parse_run_algorithm);
  declare_system(schema, request.system);
  schema
      .text("--engine", "NAME",
            "For the predicted times: trtllm (the default, where it runs), sglang or vllm", request.engine)
      .names("engines");
}

std::string_view run_algorithm_name(Algorithm algorithm) {
  return algorithm_names().at(std::ranges::find(kAlgorithms, algorithm) - kAlgorithms.begin());
}

RunResult run_checkpoint(const RunRequest& request) {
  const Layout& layout = request.pool.layout;
  if (request.prompts.empty() && request.prompt_ids.empty())
    throw InputError("give --prompt TEXT, or --prompt-ids");
  if (layout.gpus() > kMostEmulatedGpus) {
    throw InputError("--workers: the emulator runs a worker of up to {} GPUs, and this has {}",
                     kMostEmulatedGpus, layout.gpus());
  }
  try {
    return emulate(request);
  } catch (const Infeasible& error) {
    throw Infeasible("{}; split the model further with --workers, or lower --precision", error.what());
  }
}

}  // namespace racktwin
