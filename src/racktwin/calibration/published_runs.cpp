#include "racktwin/calibration/published_runs.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "racktwin/core/text.hpp"
#include "racktwin/io/table_reader.hpp"
#include "racktwin/questions/launch_import.hpp"

namespace racktwin {
namespace {

void add_table(std::vector<PublishedRun>& runs, const std::string& path, Evidence by,
               bool has_mean_lengths = false) {
  TableReader table(path, ServingRowReader::columns());
  const ServingRowReader reader(kDefaultSystem, kDefaultEngine);
  const std::vector<std::string> systems = system_names();
  while (table.next()) {
    if (std::ranges::count(systems, table.text("system")) == 0) continue;
    if (!has_mean_lengths) {
      runs.push_back({reader.read(table), by});
      continue;
    }
    const auto length = [&](const char* column) {
      const auto mean = table.has(column) ? static_cast<int>(std::lround(table.number(column))) : 1;
      return LengthRange{mean, mean};
    };
    runs.push_back({{.setup = reader.read_setup(table),
                     .load = {.input = length("isl"), .output = length("osl")},
                     .origin = table.where()},
                    by});
  }
}

void add_recipes(std::vector<PublishedRun>& runs, const std::string& folder) {
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
    if (file.path().extension() != ".yaml") continue;
    try {
      const LaunchedSetup recipe = import_launch(file.path());
      runs.push_back({{.setup = recipe.setup, .load = recipe.load, .origin = file.path()}, Evidence::recipe});
    } catch (const InputError&) {
      continue;
    }
  }
}

}  // namespace

std::vector<PublishedRun> published_runs(const std::string& folder) {
  std::vector<PublishedRun> runs;
  for (const char* table : {"serving", "serving_wide", "serving_mi355x"})
    add_table(runs, fmt::format("{}/measurements/{}.csv", folder, table), Evidence::fitted);

  for (const char* table : {"agentic", "mlperf_runs"})
    add_table(runs, fmt::format("{}/measurements/{}.csv", folder, table), Evidence::measured, true);
  add_recipes(runs, folder + "/recipes");
  return runs;
}

EvidenceRecord record_of(const std::vector<PublishedRun>& runs, Software software) {
  EvidenceRecord record;
  Loader loader;
  for (const auto& [row, by] : runs) {
    const System& system = loader.system(row.setup.system);
    if (system.gpu.software != software) continue;
    const std::string engine(split(engine_on(system, row.setup.engine), '@').front());
    const Deployment deployment = row.setup.deployment.resolve();
    for (const PoolSettings& pool : deployment.pools) record.add(engine, {by, pool.role, pool.pool.layout});
    if (by != Evidence::fitted) continue;
    const Workload load = resolve_load(row.load, {});
    record.systems.insert(row.setup.system);
    record.families.insert(loader.model(row.setup.model.model).family);
    record.longest_input = std::max(record.longest_input, load.input.most);
    record.longest_output = std::max(record.longest_output, load.output.most);
    record.most_drafts = std::max(record.most_drafts, row.setup.options.spec_tokens);
    record.has_open_arrivals |= !load.concurrency;
    record.has_shared_prefixes |= load.prefix_tokens > 0 || load.has_turns();
    record.has_long_tails |= load.input.tail || load.output.tail;
  }
  return record;
}

}  // namespace racktwin
