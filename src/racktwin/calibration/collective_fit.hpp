#pragma once

#include <map>
#include <string>
#include <vector>

#include "racktwin/calibration/collective_samples.hpp"
#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/fabric/collective_interval.hpp"

namespace racktwin {

// The files of data/fabric, and the fitted ones of data/networks and data/collectives.
struct FabricFiles {
  std::map<std::string, LinkCoefficients> links;
  std::map<std::string, NetworkCoefficients> networks;
  std::map<std::string, NetworkKind> kinds;
  CollectiveSpreads spreads;
};

struct FabricFit {
  FabricFiles files;
  // For each sample, from a fit that left out its fold, or across domains all that its site measured.
  std::vector<TransferCost> left_out;
  // For each site, the share of its rows across domains that lie in their intervals, and their number.
  // Neither the coefficients nor the intervals' spread saw the site.
  std::map<std::string, std::pair<double, int>> held_by_site;
};

// Fits every set of coefficients that the samples bear on. No fit starts from a stored value, so that a
// sample left out leaves no trace.
FabricFit fit_fabric(const std::vector<TransferSample>& samples, const std::string& measurements_folder);

std::map<std::string, ErrorSummary> errors_by_slice(const std::vector<TransferSample>& samples,
                                                    const std::vector<TransferCost>& predicted);

}  // namespace racktwin
