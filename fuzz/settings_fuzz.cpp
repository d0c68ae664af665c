// config.json and the files beside it, saved results, and every kind of TOML file.
#include "harness.hpp"
#include "racktwin/commands/cost_work.hpp"
#include "racktwin/commands/fleet_file.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/cost/kernel_fits.hpp"
#include "racktwin/engine/engine.hpp"
#include "racktwin/fabric/coefficients.hpp"
#include "racktwin/fabric/network_kind.hpp"
#include "racktwin/facility/rack_design.hpp"
#include "racktwin/facility/site.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/jobs/job.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/recipe.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/model/tower.hpp"
#include "racktwin/reliability/failure_rates.hpp"
#include "racktwin/workload/workload_file.hpp"

namespace racktwin::fuzz {
namespace {

constexpr std::string_view kPlainConfig = R"({"model_type": "mixtral", "hidden_size": 256, "vocab_size": 512,
  "num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 512,
  "num_local_experts": 4, "num_experts_per_tok": 2, "max_position_embeddings": 4096})";

void model(const std::string& path) {
  const Model read = load_model(path);
  require(read.layers() > 0 && active_parameters(read) > 0 && active_parameters(read) <= parameters(read),
          "a model uses some of its parameters");
  require(weight_bytes(read) > Bytes() && cache_bytes(read, 1000, Format::fp8) >= Bytes(),
          "sizes are positive");
  if (!read.vision) return;
  for (const auto& [width, height] :
       {std::pair(640, 480), {30, 4000}, {kLongestImageSide, kLongestImageSide}}) {
    const ImageProcessor& processor = read.vision->processor;
    require(image_size(processor, width, height).tokens >= 0, "an image's tokens are counted");
    require(clip_size(processor, width, height, kHour, PerSecond(2)).tokens >= 0,
            "a clip's tokens are counted");
  }
}

// A line for each file.
void model_folder(const std::string& text) {
  std::vector<std::string_view> lines = split(text, '\n');
  lines.resize(5, "{}");
  file_with(lines[1], "folder/preprocessor_config.json");
  file_with(lines[2], "folder/video_preprocessor_config.json");
  file_with(lines[3], "folder/model.safetensors.index.json");
  file_with(with_length(std::string(lines[4])), "folder/model.safetensors");
  model(file_with(lines[0], "folder/config.json"));
}

void quant_config(const std::string& text) {
  static const std::string config = file_with(kPlainConfig, "quantised/config.json");
  file_with(text, "quantised/hf_quant_config.json");
  model(config);
}

void recipe(const std::string& path) {
  static const Model plain = load_model(file_with(kPlainConfig, "plain.json"));
  const PrecisionRecipe read = read_recipe(path);
  require(parse_recipe(to_toml(read), "written").rules == read.rules, "a written recipe reads back");
  with_recipe(plain, read);
}

void system(const std::string& path) {
  const System read = load_system(path);
  require(read.gpus_per_island() > 0 && read.gpus_per_rack() > 0, "a system has GPUs");
}

void rack(const std::string& path) {
  static const System usual = load_system("gb200-nvl72");
  load_rack_design(path, usual);
}

void workload(const std::string& path) {
  const Workload load = load_workload(path);
  require(load.input.least > 0 && load.output.least > 0 && load.turns.count.least > 0,
          "a workload has tokens");
}

void plan_config(const std::string& path) {
  PlanRequest request;
  Schema schema;
  declare(schema, request);
  schema.accept_config();
  schema.read({{"--config", path}});
}

void saved_result(const std::string& text) {
  const PricedWork work = read_priced_work(file_with(text), "");
  require(work.gpus > 0 && work.gpus_paid >= work.gpus && work.power > Watts(), "work takes GPUs and power");
}

template <typename Reader>
auto toml(Reader reader) {
  return [reader](const std::string& text) {
    if (!names_outside_path(text)) reader(file_with(text, "input.toml"));
  };
}

}  // namespace

Parsers parsers() {
  return {
      {"config", [](const std::string& text) { model(file_with(text, "input.json")); }},
      {"quant-config", quant_config},
      {"model-folder", model_folder},
      {"saved-result", saved_result},
      {"workloads", toml(workload)},
      {"options", toml(plan_config)},
      {"network-kind", toml([](const std::string& path) { load_network_kind(path); })},
      {"models", toml(model)},
      {"recipe", toml(recipe)},
      {"systems", toml(system)},
      {"engines", toml(load_engine)},
      {"kernels", toml(load_kernel_file)},
      {"links", toml(load_link_coefficients)},
      {"network", toml(load_network_coefficients)},
      {"facility", toml(rack)},
      {"reliability", toml(load_failure_rates)},
      {"sites", toml(read_site)},
      {"jobs", toml(job::read_job)},
      {"fleet", toml([](const std::string& path) { read_fleet(path, {}, {}); })},
  };
}

}  // namespace racktwin::fuzz
