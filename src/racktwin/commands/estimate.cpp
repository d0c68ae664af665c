#include "racktwin/commands/estimate.hpp"

#include <algorithm>
#include <array>

#include "racktwin/questions/serving_rows.hpp"

namespace racktwin {

void declare(Schema& schema, EstimateRequest& request) {
  schema.about("Predict one deployment under one load",
               "racktwin estimate llama-3.1-70b --workers tp4 --isl 1024 --osl 1024 --concurrency 64");
  schema
      .text("--table", "FILE", "Answer every row of a CSV table; --system and --engine fill empty cells",
            request.table)
      .alone({"--system", "--engine"});
  declare_model(schema, request.setup.model, {"--table", "--launch"});
  request.setup.deployment.declare_pools(schema);
  declare_launch(schema, request.launch, request.setup, &request.load);
  declare_load(schema, request.load);
  schema.group("Trace");
  schema
      .text("--trace", "FILE", "Play its sessions again and again, in place of drawn ones",
            request.load.trace.path)
      .needs({"--sessions", "--concurrency"});
  declare_trace(schema, request.load.trace, {"--trace"});
  declare_serving(schema, request.setup);
  declare_serving_export(schema, request.export_to, "this deployment");
}

EstimateResult estimate(const EstimateRequest& request) {
  EstimateRequest asked{request.setup, request.load};
  Loader loader;
  const Workload load = resolve_load(request.load, loader.model(request.setup.model.model));
  asked.setup = with_fastest_precision(asked.setup, load, loader);
  if (request.launch.imported) asked.setup = as_launched(asked.setup, load, loader);
  const ServingQuestion question = resolve(asked.setup, load, loader);
  EstimateResult result{simulate_question(question, request.load), request.launch.imported};
  if (!result.faults) result.domain_worth = domain_worth(*question.service, result);

  const Arguments argv = arguments_of({"estimate"}, asked, declare);
  if (result.imported) result.imported->argv = argv;
  if (!request.export_to.folder.empty())
    result.exported = export_serving(request.export_to, question, result, argv,
                                     result.imported.value_or(ImportResult()).recipe);
  return result;
}

AnsweredTable estimate_table(const std::string& path, const std::string& system, const std::string& engine) {
  TableReader reader(path, ServingRowReader::columns());
  for (const char* required : {"model", "isl", "osl"}) reader.column(required);
  const ServingRowReader rows(system, engine);
  Loader loader;
  std::vector<std::string> columns = {"predicted_ttft_ms", "predicted_tpot_ms",
                                      "predicted_output_tok_s_per_gpu"};
  const auto has_any = [&](const auto& names) {
    return std::ranges::any_of(names, [&](const char* name) { return reader.find(name).has_value(); });
  };
  const bool has_hits = has_any(std::array{"turn_delay_s", "ideal_hit_rate", "gpu_hit_rate"});
  const bool has_tails = has_any(kTailColumns);
  if (has_hits) columns.insert(columns.end(), {"predicted_gpu_hit_rate", "predicted_offload_hit_rate"});
  for (const char* tail : std::span(kTailColumns).first(has_tails ? kTailColumns.size() : 0))
    columns.push_back(fmt::format("predicted_{}", tail));
  const auto read_row = [&](const TableReader& cells) -> RowAnswer {
    return [&loader, row = rows.read(cells), has_hits, has_tails]() -> std::vector<std::string> {
      const auto cell = [](double number) { return fmt::format("{:.6g}", number); };
      const auto time = [&](std::optional<Seconds> value) {
        return value ? cell(*value / kMillisecond) : "";
      };
      const ServingFigures figures = predict(resolve(row, loader));
      std::vector answers = {time(figures.ttft), time(figures.tpot), cell(figures.output_per_gpu.value())};
      if (has_hits) answers.insert(answers.end(), {cell(figures.gpu_hits), cell(figures.offload_hits)});
      if (has_tails) std::ranges::transform(figures.tails, std::back_inserter(answers), time);
      return answers;
    };
  };
  return answer_table(reader, columns, read_row);
}

std::variant<EstimateResult, AnsweredTable> estimate_one_or_table(const EstimateRequest& request) {
  if (request.table.empty()) return estimate(request);
  return with_unvalidated_marks(estimate_table(request.table, request.setup.system, request.setup.engine),
                                request.setup.system);
}

}  // namespace racktwin
