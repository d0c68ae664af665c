#include "racktwin/questions/launch_import.hpp"

#include <algorithm>
#include <filesystem>

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/launch/checkpoint_name.hpp"
#include "racktwin/launch/reader.hpp"
#include "racktwin/launch/slurm.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/training/question.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

// A script's paths are often another machine's, so a file is also sought by its name beside the script.
std::optional<std::string> find_file(const std::string& name, const std::vector<fs::path>& folders) {
  std::vector<fs::path> places;
  for (const fs::path& folder : folders)
    places.insert(places.end(), {folder / name, folder / fs::path(name).filename()});
  places.emplace_back(name);
  for (const fs::path& path : places) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && fs::file_size(path, ignored) <= launch::kLargestText)
      return read_text_file(path);
  }
  return std::nullopt;
}

launch::Launch read_launches(const std::vector<std::string>& launches) {
  std::vector<launch::Source> sources;
  std::vector<fs::path> folders;
  for (const std::string& each : launches) {
    const fs::path path = is_folder(each) ? fs::path(each) / launch::kJobFile : fs::path(each);
    if (is_file(path)) {
      sources.push_back({read_text_file(path), path});
      folders.push_back(path.parent_path());
    } else if (is_folder(each)) {
      throw InputError("--launch: the folder {} has no {}; give the script that starts the servers",
                       quote(each), launch::kJobFile);
    } else if (each.find_first_of(" \t\n") == std::string::npos) {
      throw InputError(
          "--launch: {} is no file or folder; check the path, or put the whole command in quotes",
          quote(each));
    } else {
      sources.push_back({each});
    }
  }
  return launch::read_launch(sources, [&](const std::string& name) { return find_file(name, folders); });
}

class Importer {
 public:
  Importer(const std::vector<std::string>& launches, const Schema& schema, ServingSetup& setup)
      : schema_(schema), setup_(setup), launch_(read_launches(launches)) {}

  ImportResult run() {
    set_engine();
    const Model model = set_model();
    set_deployment(model);
    set_options(model);
    return {{}, std::move(launch_.ignored), std::move(launch_.notes)};
  }

 private:
  void set_engine() {
    std::string& engine = setup_.engine;
    if (!schema_.was_given("--engine")) {
      engine = launch_.dialect->name;
    } else if (launch::dialect_of(with_origin("--engine", [&] { return load_engine(engine); })) !=
               launch_.dialect) {
      throw InputError(
          "--engine {} is not the launch's {}; leave it out, or give a version or profile of that",
          quote(engine), launch_.dialect->name);
    }
  }

  // A path is often on another machine. Its name may still say which model it is, and in what format.
  Model set_model() {
    ModelChoice& choice = setup_.model;
    const launch::Word& named = launch_.common.model;
    const launch::CheckpointName parts = launch::parse_checkpoint_name(named.text);
    std::optional<Format> weights = launch_.common.weights;
    std::optional<Model> model;
    std::string failure = named.text.empty() ? "it names no model" : quote(named.text) + " is not known here";
    if (choice.model.empty() && named.is_known && !named.text.empty()) {
      try {
        model = load_model(named.text);
        choice.model = named.text;
      } catch (const InputError& error) {
        if (is_file(named.text + "/config.json")) throw;
        failure = error.what();
      }
    }
    if (!model) {
      if (choice.model.empty() && parts.catalog_name.empty())
        throw InputError("--launch: give MODEL beside it, since {}", failure);
      if (choice.model.empty())
        launch_.notes.push_back(fmt::format("{} could not be opened; by its name, it is taken as {}",
                                            quote(named.text), parts.catalog_name));
      if (choice.model.empty()) choice.model = parts.catalog_name;
      model = load_model(choice.model);
      if (!weights && parts.weights && choice.precision.empty()) {
        weights = parts.weights;
        launch_.notes.push_back(fmt::format(
            "the weights are taken as {}, by the checkpoint's name; set --precision", name_of(*weights)));
      }
    }
    if (choice.precision.empty() && weights && weights != main_format(*model))
      choice.precision = name_of(*weights);
    if (!choice.max_context) choice.max_context = launch_.common.max_context;
    if (!choice.cache_format) choice.cache_format = launch_.common.cache;
    if (!choice.cache_format) {
      choice.cache_format = model->cache_format.value_or(Format::bf16);
      launch_.notes.push_back(
          fmt::format("the cache's format is left to the checkpoint, and taken as {}; set --kv-cache-dtype",
                      name_of(*choice.cache_format)));
    }
    return *model;
  }

  // Engines take the switches for experts on any model, and some make separate workers of its DP ranks.
  void fit_to_dense_model(PoolSettings& settings) {
    Layout& layout = settings.pool.layout;
    layout.ep = 1;
    if (layout.dp == 1 || launch_.dialect->name != "vllm") return;
    if (1.0 * settings.pool.workers * layout.dp > kMostGpus)
      throw InputError("--launch: it has over a million GPUs; give fewer workers");
    if (settings.max_batch) settings.max_batch = divide_up(*settings.max_batch, layout.dp);
    settings.pool.workers *= std::exchange(layout.dp, 1);
  }

  void set_deployment(const Model& model) {
    Deployment deployment = launch_.deployment;
    if (training::expert_count(model) == 0)
      std::ranges::for_each(deployment.pools, [&](PoolSettings& pool) { fit_to_dense_model(pool); });
    if (schema_.was_given("--replicas")) deployment.replicas = setup_.deployment.replicas();
    setup_.deployment = setup_.deployment.limited(deployment);
  }

  void set_options(const Model& model) {
    ServingOptions& options = setup_.options;
    const launch::Worker& worker = launch_.common;
    if (!options.memory_utilization) options.memory_utilization = worker.memory_utilization;
    if (!schema_.was_given("--enable-chunked-prefill")) options.chunked_prefill = worker.chunks_prefill;
    if (!schema_.was_given("--spec-tokens")) options.spec_tokens = worker.spec_tokens;
    if (!schema_.was_given("--cache-tiers")) options.tiers.local = worker.caches_prefixes;
    if (!schema_.was_given("--router") && !launch_.router.empty()) options.router = launch_.router;
    if (!schema_.was_given("--redundant-experts"))
      options.redundant_experts =
          std::max(worker.redundant_experts, worker.expert_slots - training::expert_count(model));
  }

  const Schema& schema_;
  ServingSetup& setup_;
  launch::Launch launch_;
};

}  // namespace

ImportResult import_launch(const std::vector<std::string>& launches, const Schema& schema,
                           ServingSetup& setup) {
  return Importer(launches, schema, setup).run();
}

}  // namespace racktwin
