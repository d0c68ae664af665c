#include "racktwin/cost/memory_rules.hpp"

#include <algorithm>
#include <array>

#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

constexpr auto kWorkingMemoryCoefficients = std::to_array<Coefficient<WorkingMemory>>({
    {"logit_bytes", &WorkingMemory::logit_bytes, 4, 48,
     "that the sampler holds for each logit of a sequence"},
    {"expert_scratch_share", &WorkingMemory::expert_scratch_share, 0.2, 1,
     "of the experts' inputs, inner values and outputs, which share a workspace"},
    {"workspace_gib", &WorkingMemory::workspace_gib, 0, 2, "libraries' code and workspaces"},
    {"communicator_gib", &WorkingMemory::communicator_gib, 0, 4,
     "NCCL's and the fused collectives' buffers, where a stage has several GPUs"},
});

}  // namespace

Coefficients<WorkingMemory> working_memory_coefficients() {
  return kWorkingMemoryCoefficients;
}

MemoryRules load_memory_rules(const Engine& engine, const Gpu& gpu) {
  const Settings file = open_settings("memory", "set of kernel libraries", engine.kernel_libraries);
  // The first of these to have a key gives it.
  std::vector<Settings> tables;
  for (const Settings& era : file.tables("era")) {
    if (engine.is_before(era.text("before"))) tables.push_back(era);
  }
  if (gpu.generation == Generation::hopper && file.has("hopper")) tables.push_back(file.table("hopper"));
  const auto giving = [&](std::string_view key) -> const Settings& {
    const auto found = std::ranges::find_if(tables, [&](const Settings& table) { return table.has(key); });
    return found == tables.end() ? file : *found;
  };
  const auto flag = [&](std::string_view key) { return giving(key).flag(key, false); };
  const auto size = [&](std::string_view key) { return giving(key).quantity<Bytes>(key); };
  const auto number = [&](std::string_view key, double least, double most) {
    return giving(key).number(key, least, most);
  };
  const auto count = [&](std::string_view key, int least) {
    return static_cast<int>(giving(key).count(key, least, 1 << 20));
  };

  MemoryRules rules{.weights = {.expert_width_tile = count("expert_width_tile", 1),
                                .expert_hidden_tile = count("expert_hidden_tile", 1),
                                .keeps_loaded_scales = flag("keeps_loaded_scales"),
                                .widens_grouped_output = flag("widens_grouped_output")},
                    .cache = {.scales_sparse_entries = flag("scales_sparse_entries"),
                              .scales_compressed_entries = flag("scales_compressed_entries"),
                              .compressed_rotary_dim = count("compressed_rotary_dim", 0),
                              .pads_layer_groups = flag("pads_layer_groups"),
                              .state_page_ratio = number("state_page_ratio", 1, 2),
                              .window_pool = number("window_pool", 0, 1),
                              .compressed_window_pool = number("compressed_window_pool", 0, 1),
                              .counts_longest_requests = flag("counts_longest_requests")},
                    .driver = size("driver"),
                    .context = size("context"),
                    .block_graphs = size("block_graphs"),
                    .largest_graph = count("largest_graph", 1),
                    .counts_graphs = flag("counts_graphs"),
                    .most_low_latency_tokens = count("most_low_latency_tokens", 0),
                    .gathered_contexts = count("gathered_contexts", 0),
                    .expanded_entries = count("expanded_entries", 0)};
  for (const auto& each : kWorkingMemoryCoefficients)
    rules.working.*each.member = number(each.key, each.least, each.most);
  return rules;
}

}  // namespace racktwin
