#pragma once

#include <optional>

#include "racktwin/hardware/system.hpp"

namespace racktwin {

inline constexpr const char* kDefaultSystem = "gb200-nvl72";
inline constexpr int kDefaultBudget = 72;

struct Budget {
  std::optional<int> gpus;
  std::optional<int> racks;

  // In GPUs, if either is given.
  std::optional<int> on(const System& system) const;
};

}  // namespace racktwin
