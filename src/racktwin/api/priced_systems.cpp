#include "racktwin/api/priced_systems.hpp"

#include "racktwin/core/text.hpp"

namespace racktwin {

std::vector<System> priced_systems(const std::vector<std::string>& names,
                                   const std::map<std::string, DollarsPerSecond>& prices,
                                   std::string_view origin) {
  std::vector<System> systems;
  std::vector<std::string> known = system_names();
  for (const std::string& name : names) {
    systems.push_back(with_origin(origin, [&] { return load_system(name); }));
    add_once(known, systems.back().name);
  }
  // The price for every system sorts first, so a system's own replaces it.
  for (const auto& [name, price] : prices) {
    const std::string& priced = name;
    if (!priced.empty()) with_origin("--gpu-hour-price", [&] { find_name("system", priced, known); });
    for (System& system : systems) {
      if (priced.empty() || same_name(priced, system.name))
        system.price = {price, "given by --gpu-hour-price"};
    }
  }
  return systems;
}

}  // namespace racktwin
