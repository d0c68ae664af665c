#include "racktwin/commands/model.hpp"

#include <cmath>

#include "racktwin/model/tensors.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

std::string show_parameters(std::int64_t count) {
  const auto number = static_cast<double>(count);
  if (number < 1e6) return show_count(count);
  return number < 1e9 ? show(number / 1e6) + "M" : show(number / 1e9) + "B";
}

void print_totals(Report& out, const ModelResult& result) {
  const Model& model = result.subject.model;
  out.format("{}: {} layers, up to {} tokens, {} weights, {} cache\n\n", bold(model.name), model.layers(),
             show_count(model.max_context), name_of(main_format(model)),
             name_of(result.subject.cache_format));
  TextTable table("lrl");
  table.row({"Parameters", show_parameters(result.parameters),
             model.draft_blocks.empty() ? "" : "without the draft layer"});
  table.row({"Active per token", show_parameters(result.active_parameters), "with the embedding"});
  if (model.vision && result.vision_parameters) {
    table.row({"Vision tower", show_parameters(*result.vision_parameters),
               "with its projector, in bf16; not in the other totals"});
  }
  table.row({"Weights", show(result.weights),
             traits(main_format(model)).scale_bits > 0 ? "with block scales" : ""});
  table.row({"Cache", show(result.cache),
             fmt::format("one unsharded sequence of {} tokens; grows by {} a token",
                         show_count(result.context), show(result.cache_per_token))});
  if (result.visual) {
    table.row({"Image tokens", show_count(std::llround(result.visual->tokens)),
               fmt::format("from {} patches", show_count(std::llround(result.visual->patches)))});
  }
  out.add(table);
}

void print_parts(Report& out, const ModelResult& result) {
  TextTable table("lrllrrr");
  table.header({"Kind", "Count", "Shape", "Formats", "Parameters", "Weights", "Cache"});
  for (const ModelPart& part : result.parts) {
    const char* owner = part.vision ? "vision " : "";
    table.row({(part.draft ? "draft " : owner) + part.kind, show_count(part.count), part.shape,
               join(part.formats, " + "), show_parameters(part.parameters), show(part.weights),
               part.cache > Bytes() ? show(part.cache) : ""});
  }
  out.heading("Blocks");
  out.add(table);
}

}  // namespace

Json to_json(const ModelResult& result) {
  const Model& model = result.subject.model;
  Json parts = Json::array();
  for (const ModelPart& part : result.parts) {
    parts.push_back({{"kind", part.kind},
                     {"shape", part.shape},
                     {"draft", part.draft},
                     {"vision", part.vision},
                     {"count", part.count},
                     {"formats", part.formats},
                     {"parameters", part.parameters},
                     {"weight_bytes", whole_bytes(part.weights)},
                     {"cache_bytes", whole_bytes(part.cache)}});
  }
  return {
      {"model", model.name},
      {"family", model.family},
      {"precision", name_of(main_format(model))},
      {"kv_cache_dtype", name_of(result.subject.cache_format)},
      {"layers", model.layers()},
      {"max_context_tokens", model.max_context},
      {"context_tokens", result.context},
      {"parameters", result.parameters},
      {"active_parameters", result.active_parameters},
      {"vision_parameters", result.vision_parameters ? Json(*result.vision_parameters) : Json()},
      {"weight_bytes", whole_bytes(result.weights)},
      {"cache_bytes", whole_bytes(result.cache)},
      {"cache_bytes_per_token", rounded(result.cache_per_token.value())},
      {"image_tokens", result.visual ? std::llround(result.visual->tokens) : 0},
      {"parts", parts},
      {"assumptions", model.assumptions},
  };
}

void print_report(Report& out, const ModelResult& result) {
  print_totals(out, result);
  print_parts(out, result);
  out.list("Assumptions", result.subject.model.assumptions);
}

}  // namespace racktwin
