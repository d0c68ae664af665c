#include "racktwin/hardware/unvalidated.hpp"

#include <algorithm>

#include "racktwin/core/text.hpp"

namespace racktwin {

bool is_unvalidated(const System& system) {
  return std::ranges::any_of(system.figures, [](const Figure& figure) {
    return figure.assumed && fold_name(figure.key) == fold_name("gpu.kernels");
  });
}

void mark_unvalidated(std::vector<std::string>& assumptions, const System& system) {
  if (!is_unvalidated(system)) return;
  const std::string line = fmt::format(
      "unvalidated: {} is priced from its specifications, and no measurement of it checks any figure here",
      system.name);
  if (std::ranges::count(assumptions, line) == 0) assumptions.insert(assumptions.begin(), line);
}

}  // namespace racktwin
