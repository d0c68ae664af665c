#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/model.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin::cli {
namespace {

std::string show_parameters(std::int64_t count) {
  const auto number = static_cast<double>(count);
  if (number < 1e6) return show_count(count);
  return number < 1e9 ? show(number / 1e6) + "M" : show(number / 1e9) + "B";
}

void print_totals(const ModelResult& result) {
  const Model& model = result.subject.model;
  print(fmt::format("{}: {} layers, up to {} tokens, {} weights, {} cache\n\n", bold(model.name),
                    model.layers(), show_count(model.max_context), name_of(main_format(model)),
                    name_of(result.subject.cache_format)));
  TextTable table("lrl");
  table.row({"Parameters", show_parameters(result.parameters),
             model.draft_blocks.empty() ? "" : "without the draft layer"});
  table.row({"Active per token", show_parameters(result.active_parameters), "with the embedding"});
  table.row({"Weights", show(result.weights),
             traits(main_format(model)).scale_bits > 0 ? "with block scales" : ""});
  table.row({"Cache", show(result.cache),
             fmt::format("one unsharded sequence of {} tokens; grows by {} a token",
                         show_count(result.context), show(result.cache_per_token))});
  print(table.text());
}

void print_parts(const ModelResult& result) {
  TextTable table("lrllrrr");
  table.header({"Kind", "Count", "Shape", "Formats", "Parameters", "Weights", "Cache"});
  for (const ModelPart& part : result.parts) {
    table.row({(part.draft ? "draft " : "") + part.kind, show_count(part.count), part.shape,
               join(part.formats, " + "), show_parameters(part.parameters), show(part.weights),
               part.cache > Bytes() ? show(part.cache) : ""});
  }
  print_heading("Blocks");
  print(table.text());
}

class ModelCommand : public Command {
 public:
  void declare(Flags& flags) override {
    declare_model(flags, request_.model);
    flags.count("--context", "The tokens to size the cache for (default: the model's limit)",
                request_.context, 1, kMostTokens);
    declare_system(flags, request_.system);
  }

  Exit run(const Common& common) override {
    const ModelResult result = describe_model(request_);
    common.deliver(result, [&] {
      print_totals(result);
      print_parts(result);
      print_list("Assumptions", result.subject.model.assumptions);
    });
    return Exit::answered;
  }

 private:
  ModelRequest request_;
};

}  // namespace

const CommandEntry kModelCommand = {"model", "Describe a model: its blocks, weights and cache",
                                    "racktwin model deepseek-r1 --precision nvfp4 --context 32K",
                                    make_command<ModelCommand>};

}  // namespace racktwin::cli
