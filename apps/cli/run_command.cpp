#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/run.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin::cli {
namespace {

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

void print_completion(const Completion& completion, std::string_view prompt) {
  if (!completion.text.empty()) return print(fmt::format("\n{}{}\n", dim(prompt), completion.text));
  std::vector<std::string> ids;
  ids.reserve(completion.token_ids.size());
  for (const int id : completion.token_ids) ids.push_back(std::to_string(id));
  print(fmt::format("\nToken ids: {}\n", join(ids, ",")));
}

void print_figures(const RunResult& result) {
  std::int64_t read = 0;
  std::int64_t written = 0;
  for (const Completion& completion : result.completions) {
    read += std::ssize(completion.prompt_ids);
    written += std::ssize(completion.token_ids);
  }
  TextTable table("lrl");
  table.row({"Tokens", show_count(written), fmt::format("after {} of prompt", show_count(read))});
  table.row({"Fabric traffic", show(result.fabric_bytes),
             fmt::format("of activations, with {} collectives", run_algorithm_name(result.algorithm))});
  if (result.route_bytes > Bytes())
    table.row({"Routes", show(result.route_bytes), "sent beside experts' tokens"});
  if (result.traffic.scale_out > Bytes()) {
    table.row({"Between domains", show(result.traffic.scale_out), "of that traffic"});
  }
  table.row({"Peak HBM", show(result.most_hbm_used), "on the fullest GPU"});
  const std::string basis = fmt::format("predicted for the real {} under {}", result.system, result.engine);
  table.row({"Prefill", show(result.predicted_prefill), basis});
  table.row({"Decode step", show(result.predicted_step), basis});
  print("\n" + table.text());
}

class RunCommand : public Command {
 public:
  void declare(Flags& flags) override {
    declare_checkpoint(flags, request_.model,
                       "fp32 (default), bf16, fp8, mxfp8, nvfp4, mxfp4, int4, fastest or a recipe file");
    flags.group("Prompts");
    flags.texts("--prompt", "TEXT", "Text to continue, with no chat template; repeat it for a batch",
                request_.prompts);
    flags
        .add("--prompt-ids", "1,2,3", "A prompt as token ids, which needs no tokenizer",
             [&](const std::string& value) { request_.prompt_ids.push_back(parse_ids(value)); })
        .repeatable = true;
    flags.count("--max-tokens", "Tokens to generate, greedily (default 32)", request_.max_tokens, 1,
                kMostTokens);
    flags.toggle("--ignore-eos", "Go on past an end-of-sequence token", request_.ignore_eos);
    flags.count("--chunk-tokens", "Of one prompt in one step (default 512)", request_.chunk_tokens, 1,
                kMostTokens);
    flags.toggle("--logits", "With --json, add the logits that chose each token", request_.with_logits);
    flags.group("Machine");
    flags.add("--workers", "LAYOUT", "tp8, tep8, dep32 or tp=3,cp=4,pp=6 (default tp1)",
              [&](const std::string& value) { request_.pool = parse_pool(value); });
    flags.count("--redundant-experts", "Spare slots for replicas of experts", request_.redundant_experts, 0,
                kMostExperts);
    flags.add("--algorithm", "NAME", "Of the emulated collectives: ring (default), in-switch or direct",
              [&](const std::string& value) { request_.algorithm = parse_run_algorithm(value); });
    declare_system(flags, request_.system);
    flags.text("--engine", "NAME", "For the predicted times: trtllm (default), sglang or vllm",
               request_.engine);
  }

  Exit run(const Common& common) override {
    request_.progress = [](double done) { show_progress("Generating", done); };
    const RunResult result = run_checkpoint(request_);
    common.deliver(result, [&] {
      const int gpus = result.layout.gpus();
      print(fmt::format("{} on {} virtual GPU{} of {}: {}, {}, {} cache\n", bold(result.model), gpus,
                        gpus == 1 ? "" : "s", result.system, to_string(result.layout), result.precision,
                        name_of(result.cache_format)));
      for (std::size_t index = 0; index < result.completions.size(); ++index) {
        print_completion(result.completions[index],
                         index < request_.prompts.size() ? request_.prompts[index] : "");
      }
      print_figures(result);
      print_list("Assumptions", result.assumptions);
    });
    return Exit::answered;
  }

 private:
  RunRequest request_;
};

}  // namespace

const CommandEntry kRunCommand = {
    "run", "Compute a real checkpoint on virtual GPUs",
    "racktwin run HuggingFaceTB/SmolLM2-135M-Instruct --workers tp=3,cp=4,pp=6 --prompt \"A GPU is\"",
    make_command<RunCommand>};

}  // namespace racktwin::cli
