#include "racktwin/fabric/network_kind.hpp"

#include <algorithm>
#include <cctype>
#include <map>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

constexpr auto kFittedOfKind = std::to_array<Coefficient<NetworkKind>>({
    {"delay_ratio", &NetworkKind::delay_ratio, 0.5, 10, "of a hop and of posting a send, over InfiniBand's"},
});

std::map<std::string, std::string> kinds_by_word() {
  std::map<std::string, std::string> kinds;
  for (const std::string& name : builtin_names("networks")) {
    kinds.emplace(name, name);
    for (const std::string& word : load_network_kind(name).other_names) kinds.emplace(word, name);
  }
  return kinds;
}

}  // namespace

BytesPerSecond NetworkKind::gpu_bandwidth(const ScaleOut& network) const {
  return most_per_gpu > BytesPerSecond() ? std::min(most_per_gpu, network.gpu_bandwidth())
                                         : network.gpu_bandwidth();
}

Coefficients<NetworkKind> network_kind_coefficients() {
  return kFittedOfKind;
}

NetworkKind load_network_kind(const std::string& name_or_path) {
  const Settings file = open_settings("networks", "kind of network", name_or_path);
  auto kind = read_coefficients<NetworkKind>(file, kFittedOfKind);
  if (file.has("collision_loss")) kind.collision_loss = file.number("collision_loss", 0, 1);
  if (file.has("most_per_gpu_one_way"))
    kind.most_per_gpu = file.positive<BytesPerSecond>("most_per_gpu_one_way");
  kind.is_measured = file.flag("measured", true);
  kind.other_names = file.texts("other_names");
  file.reject_unknown_keys();
  return kind;
}

NetworkKind load_network_kind(const System& system) {
  return with_origin(system.name + ": scale_out.kind",
                     [&] { return load_network_kind(system.scale_out.kind); });
}

std::string to_toml(const NetworkKind& kind) {
  return "# Written by racktwin-fit-fabric. See docs/fabric.md.\nformat = 1\n\n" +
         write_coefficients(kind, kFittedOfKind);
}

std::string network_kind_in(std::string_view description) {
  static const auto kKinds = kinds_by_word();
  std::string words = lower_case(description);
  std::ranges::replace_if(words, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
  for (const std::string_view word : split(words, ' ')) {
    if (const auto found = kKinds.find(std::string(word)); found != kKinds.end()) return found->second;
  }
  return "other";
}

}  // namespace racktwin
