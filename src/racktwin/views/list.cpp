#include "racktwin/commands/list.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

void print_section(Report& out, std::string_view title, const std::vector<Listed>& all) {
  TextTable table("ll");
  for (const Listed& each : all) table.row({each.name, each.description});
  out.heading(title);
  out.add(table);
}

std::vector<std::string> names_of(const std::vector<Listed>& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Listed& each : all) names.push_back(each.name);
  return names;
}

}  // namespace

Json to_json(const ListResult& result) {
  return {{"systems", names_of(result.systems)},
          {"models", names_of(result.models)},
          {"engines", names_of(result.engines)},
          {"workloads", names_of(result.workloads)}};
}

void print_report(Report& out, const ListResult& result) {
  out.add("A TOML file of your own works wherever one of these names does.\n");
  print_section(out, "Systems", result.systems);
  print_section(out, "Models (or any Hugging Face id, folder or config.json)", result.models);
  print_section(out, "Engines", result.engines);
  print_section(out, "Workloads", result.workloads);
}

}  // namespace racktwin
