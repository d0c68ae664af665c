#include "racktwin/commands/list.hpp"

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

}  // namespace

void declare(Schema& schema, ListRequest& /*request*/) {
  schema.about("List the built-in systems, models, engines and workloads", "racktwin list");
}

ListResult list_builtins(const ListRequest& /*request*/) {
  ListResult result{
      .systems = described("systems"), .engines = described("engines"), .workloads = described("workloads")};
  for (const std::string& name : catalog_names()) result.models.push_back(described(name, load_model(name)));
  return result;
}

}  // namespace racktwin
