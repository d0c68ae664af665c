#include "racktwin/api/list.hpp"

#include <nlohmann/json.hpp>

#include "racktwin/api/output.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

std::vector<Listed> described(std::string_view folder) {
  std::vector<Listed> all;
  for (const std::string& name : builtin_names(folder))
    all.push_back({name, open_settings(folder, folder, name).text("description", "")});
  return all;
}

Listed described(const std::string& name, const Model& model) {
  const auto billions = [](std::int64_t count) { return show(static_cast<double>(count) / 1e9) + "B"; };
  const bool is_sparse = active_parameters(model) < parameters(model);
  return {name, fmt::format("{}{}, {}", billions(parameters(model)),
                            is_sparse ? " (" + billions(active_parameters(model)) + " active)" : "",
                            name_of(main_format(model)))};
}

std::vector<std::string> names_of(const std::vector<Listed>& all) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Listed& each : all) names.push_back(each.name);
  return names;
}

}  // namespace

ListResult list_builtins() {
  ListResult result{
      .systems = described("systems"), .engines = described("engines"), .workloads = described("workloads")};
  for (const std::string& name : catalog_names()) result.models.push_back(described(name, load_model(name)));
  return result;
}

std::string to_json(const ListResult& result) {
  return json_document({{"systems", names_of(result.systems)},
                        {"models", names_of(result.models)},
                        {"engines", names_of(result.engines)},
                        {"workloads", names_of(result.workloads)}});
}

}  // namespace racktwin
