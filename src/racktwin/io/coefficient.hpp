#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "racktwin/io/settings.hpp"

namespace racktwin {

// One fitted number of the struct `Set`. A single table of these serves the reader, the fitter and the
// writer of a data file, so the bounds hold in all three. The key ends in the unit, if there is one.
template <typename Set>
struct Coefficient {
  std::string_view key;
  double Set::* member;
  double least;
  double most;
  std::string_view meaning;
};

template <typename Set>
using Coefficients = std::span<const Coefficient<std::type_identity_t<Set>>>;

template <typename Set>
Set read_coefficients(const Settings& table, Coefficients<Set> coefficients) {
  Set set;
  for (const auto& each : coefficients) set.*each.member = table.number(each.key, each.least, each.most);
  return set;
}

// TOML lines, one for each coefficient.
template <typename Set>
std::string write_coefficients(const Set& set, Coefficients<Set> coefficients) {
  std::string lines;
  for (const auto& each : coefficients) {
    lines += fmt::format("{} = {:.4g}  # {}\n", each.key, set.*each.member, each.meaning);
  }
  return lines;
}

}  // namespace racktwin
