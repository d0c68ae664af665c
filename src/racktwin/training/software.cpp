#include "racktwin/training/software.hpp"

#include <algorithm>
#include <array>

#include "racktwin/io/builtin_data.hpp"

namespace racktwin::training {
namespace {

constexpr auto kCommon = std::to_array<Coefficient<Overheads>>({
    {"sustained_slowdown", &Overheads::sustained_slowdown, 0, 0.6,
     "added to products, as a share of their time at peak: clocks fall under a long load"},
    {"mxfp8_slowdown", &Overheads::mxfp8_slowdown, 0, 0.5, "the same for MXFP8 over FP8: its block scales"},
    {"nvfp4_slowdown", &Overheads::nvfp4_slowdown, 0, 1.5,
     "the same for NVFP4: Hadamard transforms, stochastic rounding and layers kept wider"},
    {"attention_backward_ratio", &Overheads::attention_backward_ratio, 2, 4,
     "attention's backward kernel over its forward one; the products alone give 2.5"},
    {"recurrence_ratio", &Overheads::recurrence_ratio, 1, 8,
     "a recurrent block's training kernels over serving's, with the states that they write and rebuild"},
    // Even a hidden transfer takes multiprocessors and HBM bandwidth from the products beside it.
    {"transfer_exposed", &Overheads::transfer_exposed, 0.15, 1,
     "share of tensor, context, FSDP, offload and interleaved pipeline transfers that compute does not hide"},
    {"data_exposed", &Overheads::data_exposed, 0.05, 1,
     "the same for the distributed optimiser's gradients and weights"},
    {"rack_exchange_ratio", &Overheads::rack_exchange_ratio, 0.15, 4,
     "exposed time of the expert exchange on a rack's NVLink, over that of serving's kernels"},
    {"server_exchange_ratio", &Overheads::server_exchange_ratio, 0.3, 4,
     "the same inside one server, whose dispatchers differ"},
    {"network_exchange_ratio", &Overheads::network_exchange_ratio, 0.3, 3, "the same across domains"},
    {"straggler_share", &Overheads::straggler_share, 0, 0.02,
     "waiting for the slowest GPU, for each doubling of the GPUs"},
    {"launch_ms_per_expert", &Overheads::launch_ms_per_expert, 0, 1,
     "host time to cast and launch one local expert, forward and backward"},
});

constexpr auto kByRelease = std::to_array<Coefficient<Overheads>>({
    {"pointwise_passes", &Overheads::pointwise_passes, 0.4, 4,
     "passes over memory by norms, activations and casts; below 1 where they are fused"},
    {"routing_passes", &Overheads::routing_passes, 0.5, 12,
     "the same for sorting, padding and weighing the tokens of experts"},
    {"grouped_slowdown", &Overheads::grouped_slowdown, 0.05, 2.5,
     "added to experts' grouped products, as a share of their time at peak"},
    {"expert_host_ms", &Overheads::expert_host_ms, 0.5, 30,
     "host time to launch one expert block, forward and backward"},
});

}  // namespace

Coefficients<Overheads> common_coefficients() {
  return kCommon;
}

Coefficients<Overheads> release_coefficients() {
  return kByRelease;
}

std::vector<Release> load_releases() {
  const Settings file = open_settings("training", "training software", "megatron");
  const auto common = read_coefficients<Overheads>(file, kCommon);
  std::vector<Release> releases;
  for (const Settings& table : file.tables("release")) {
    Release& release = releases.emplace_back(Release{table.text("name"), common});
    for (const auto& each : kByRelease)
      release.overheads.*each.member = table.number(each.key, each.least, each.most);
  }
  file.reject_unknown_keys();
  return releases;
}

std::string to_toml(const std::vector<Release>& releases) {
  std::string text = "# Written by racktwin-fit-training; docs/training.md has the method.\nformat = 1\n\n" +
                     write_coefficients(releases.front().overheads, kCommon);
  for (const Release& release : releases) {
    text += fmt::format("\n[[release]]\nname = \"{}\"\n{}", release.name,
                        write_coefficients(release.overheads, kByRelease));
  }
  return text;
}

std::string release_number(std::string_view version) {
  constexpr std::string_view kPattern = "00.00";
  const auto matches = [](char letter, char wanted) {
    return wanted == '0' ? letter >= '0' && letter <= '9' : letter == wanted;
  };
  const auto found = std::ranges::search(version, kPattern, matches);
  return {found.begin(), found.end()};
}

std::size_t release_index(const std::vector<Release>& releases, std::string_view version) {
  const std::string number = release_number(version);
  std::size_t index = releases.size() - 1;
  while (index > 0 && !number.empty() && releases[index].name > number) --index;
  return index;
}

}  // namespace racktwin::training
