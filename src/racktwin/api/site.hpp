#pragma once

#include "racktwin/facility/site_checks.hpp"

namespace racktwin {

// What is given here replaces what the file states.
struct SiteRequest {
  std::string path;  // empty: a site of which nothing is known
  std::string system;
  std::optional<int> racks;
  std::optional<Watts> it_power, utility_power, power_cap;
  std::optional<Temperature> rack_supply, facility_supply;
  std::optional<double> load;
  std::optional<UnitSystem> units;
  std::vector<std::string> faults;
};

struct SiteResult {
  Site site;
  SiteOperation operation;
  SiteSheet sheet;
  std::vector<std::string> assumptions;  // without the rack's own figures
};

inline constexpr const char* kSiteNotice = "These are planning estimates, not an engineer's sign-off.";

SiteResult assess_site(const SiteRequest& request);
std::string to_json(const SiteResult& result);

}  // namespace racktwin
