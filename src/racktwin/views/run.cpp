#include "racktwin/commands/run.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

Json completion_json(const Completion& completion) {
  Json json = {{"text", completion.text},
               {"token_ids", completion.token_ids},
               {"prompt_token_ids", completion.prompt_ids},
               {"finish_reason", completion.ended ? "stop" : "length"}};
  if (!completion.logits.empty()) json["logits"] = completion.logits;
  return json;
}

void print_completion(Report& out, const Completion& completion) {
  if (!completion.text.empty()) return out.format("\n{}{}\n", dim(completion.prompt), completion.text);
  std::vector<std::string> ids;
  ids.reserve(completion.token_ids.size());
  for (const int id : completion.token_ids) ids.push_back(std::to_string(id));
  out.format("\nToken ids: {}\n", join(ids, ","));
}

void print_figures(Report& out, const RunResult& result) {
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
  out.add("\n" + table.text());
}

}  // namespace

Json to_json(const RunResult& result) {
  Json outputs = Json::array();
  for (const Completion& completion : result.completions) outputs.push_back(completion_json(completion));
  return {
      {"model", result.model},
      {"system", result.system},
      {"engine", result.engine},
      {"precision", result.precision},
      {"kv_cache_dtype", name_of(result.cache_format)},
      {"layout", to_string(result.layout)},
      {"gpus", result.layout.gpus()},
      {"algorithm", run_algorithm_name(result.algorithm)},
      {"text", result.completions.front().text},
      {"token_ids", result.completions.front().token_ids},
      {"outputs", outputs},
      {"fabric_bytes", whole_bytes(result.fabric_bytes)},
      {"route_bytes", whole_bytes(result.route_bytes)},
      {"nvlink_bytes", whole_bytes(result.traffic.nvlink)},
      {"scale_out_bytes", whole_bytes(result.traffic.scale_out)},
      {"peak_hbm_bytes", whole_bytes(result.most_hbm_used)},
      {"predicted_prefill_ms", rounded(result.predicted_prefill / kMillisecond)},
      {"predicted_step_ms", rounded(result.predicted_step / kMillisecond)},
      {"assumptions", result.assumptions},
  };
}

void print_report(Report& out, const RunResult& result) {
  out.format("{} on {} of {}: {}, {}, {} cache\n", bold(result.model),
             counted(result.layout.gpus(), "virtual GPU"), result.system, to_string(result.layout),
             result.precision, name_of(result.cache_format));
  for (const Completion& completion : result.completions) print_completion(out, completion);
  print_figures(out, result);
  out.list("Assumptions", result.assumptions);
}

}  // namespace racktwin
