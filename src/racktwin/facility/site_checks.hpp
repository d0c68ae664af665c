#pragma once

#include "racktwin/facility/site_operation.hpp"

namespace racktwin {

enum class CheckStatus { pass, fail, unknown };

const char* name_of(CheckStatus status);

struct SiteCheck {
  std::string name;  // snake_case
  std::string title;
  CheckStatus status = CheckStatus::unknown;
  // As text in the site's units. `available` is empty where it is unknown.
  std::string needed, available;
  std::optional<double> margin;           // available over needed, less 1
  std::optional<Kelvins> margin_degrees;  // for a temperature
  std::string remedy;                     // or what to state, where it is unknown
  // The racks that this allows: 0 for a failed check that no smaller number would pass.
  std::optional<int> most_racks;
};

struct SiteSheet {
  std::vector<SiteCheck> checks;
  // Over the checks that are known. Empty where none of them bounds the number.
  std::optional<int> most_racks, most_racks_on_peak;
  std::string limited_by, limited_on_peak_by;

  int count(CheckStatus status) const;
  // Empty while nothing fails and something is unknown.
  std::optional<bool> is_ready() const;
};

SiteSheet check_site(const Site& site, const SiteOperation& run);

// For a result's list of assumptions.
inline constexpr const char* kCheckAssumptions =
    "a power factor of 0.99; four feet; 0.3 m above a rack, 50 mm to pass a door, and 2 K above the dew "
    "point";

}  // namespace racktwin
