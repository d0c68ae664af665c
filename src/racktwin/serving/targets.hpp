#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "racktwin/core/units.hpp"

namespace racktwin {

// A bound on the mean, or on a percentile.
struct Target {
  Seconds limit;
  std::optional<double> percentile;

  bool operator==(const Target&) const = default;
};

// 2s, or p99:2s
Target parse_target(std::string_view text);
std::string to_string(const Target& target);

struct Targets {
  std::optional<Target> ttft;
  std::optional<Target> tpot;

  bool operator==(const Targets&) const = default;
};

}  // namespace racktwin
