#include "racktwin/launch/write/tuning.hpp"

#include <algorithm>
#include <map>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin::launch {
namespace {

std::map<std::string_view, bool> facts_of_worker(const WorkerOrder& order, bool uses_deepep) {
  const Model& model = order.service->model;
  const BlockShape& attention = model.blocks.front().shape;
  const auto* latent = std::get_if<LatentAttention>(&attention);
  const std::optional<Format> experts = experts_format(model);
  return {{"aggregated", order.role == WorkerRole::aggregated},
          {"prefill", order.role == WorkerRole::prefill},
          {"decode", order.role == WorkerRole::decode},
          {"blackwell", order.system().gpu.generation == Generation::blackwell},
          {"rack_nvlink", order.has_rack_nvlink()},
          {"pipeline", order.layout.pp > 1},
          {"attention_dp", order.layout.dp > 1},
          {"data_experts", order.has_data_experts()},
          {"spare_experts", order.spare_experts > 0},
          {"deepep", uses_deepep},
          {"latent_attention", latent != nullptr && latent->indexer.top_k == 0},
          {"compressed_attention", std::holds_alternative<CompressedAttention>(attention)},
          {"bf16_experts", experts == Format::bf16},
          {"fp8_block_experts", experts == Format::fp8_block},
          {"nvfp4_experts", experts == Format::nvfp4},
          {"mxfp4_experts", experts == Format::mxfp4},
          {"drafts", order.drafts() > 0},
          {"cache_aware", order.service->options.router == "cache-aware"}};
}

}  // namespace

Settings export_data(std::string_view name) {
  const auto files = builtin_files();
  const auto file = std::ranges::find_if(
      files, [&](const BuiltinFile& each) { return each.folder == "export" && each.name == name; });
  return Settings::parse(file->text, fmt::format("data/export/{}.toml", name));
}

std::string written_for(const Engine& engine) {
  return fmt::format("{} {}", export_data(engine.kernel_libraries).text("title"), engine.version);
}

bool may_need_own_code(const Service& service) {
  const auto lists = [&](std::string_view file) {
    return std::ranges::count(export_data(file).texts("families_with_code"), service.model.family) > 0;
  };
  return lists("common") || lists(service.platform.engine.kernel_libraries);
}

std::optional<Format> experts_format(const Model& model) {
  for (const Block& block : model.blocks) {
    if (std::holds_alternative<Experts>(block.shape)) return block.formats[Role::expert_up].format;
  }
  return std::nullopt;
}

void add_tuning(EngineSettings& settings, const WorkerOrder& order, bool uses_deepep) {
  const std::map<std::string_view, bool> facts = facts_of_worker(order, uses_deepep);
  const auto holds = [&](const std::string& condition) {
    return std::ranges::any_of(split(condition, '|'), [&](std::string_view word) {
      return word.starts_with('!') ? !facts.at(word.substr(1)) : facts.at(word);
    });
  };
  for (const Settings& table : export_data(order.engine().kernel_libraries).tables("tuning")) {
    if (!std::ranges::all_of(table.texts("when"), holds)) continue;
    if (table.has("before") && !order.engine().is_before(table.text("before"))) continue;
    for (const std::string& line : table.texts("options"))
      settings.set(line.substr(0, line.find('=')), line.substr(line.find('=') + 1));
    for (const std::string& line : table.texts("variables"))
      settings.set_variable(line.substr(0, line.find('=')), line.substr(line.find('=') + 1));
  }
  for (NamedValue& option : settings.options) {
    if (order.most_stream_interval && setting_name(option.name) == "stream-interval")
      option.value = std::to_string(std::min(std::stoi(option.value), *order.most_stream_interval));
  }
}

void keep_recipes_tuning(EngineSettings& settings, const WorkerOrder& order) {
  const Settings kept = export_data(order.engine().kernel_libraries).table("recipe");
  const auto stated = [&](const std::string& name) {
    const auto last =
        std::ranges::find(order.recipe.rbegin(), order.recipe.rend(), setting_name(name), &Setting::name);
    return last == order.recipe.rend() ? nullptr : &last->value.text;
  };
  const auto keep = [&](const std::string& name) {
    const bool is_variable = name.starts_with('$');
    std::vector<NamedValue>& list = is_variable ? settings.variables : settings.options;
    const std::string bare = name.substr(is_variable ? 1 : 0);
    std::erase_if(list, [&](const NamedValue& each) { return each.name == bare; });
    const std::string* value = stated(name);
    if (value == nullptr) return;
    const std::string truth = is_variable ? "" : lower_case(*value);
    if (truth != "false") list.push_back({bare, truth == "true" ? truth : *value});
  };
  if (const std::vector<std::string> choices = kept.texts("choices"); std::ranges::any_of(choices, stated))
    std::ranges::for_each(choices, keep);
  for (const std::string& name : kept.texts("sizes")) {
    if (stated(name) != nullptr) keep(name);
  }
}

}  // namespace racktwin::launch
