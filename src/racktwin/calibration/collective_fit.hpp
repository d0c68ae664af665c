#pragma once

#include <map>
#include <string>
#include <vector>

#include "racktwin/calibration/collective_samples.hpp"
#include "racktwin/calibration/error_summary.hpp"

namespace racktwin {

// The files of data/fabric, by name.
struct FabricFiles {
  std::map<std::string, LinkCoefficients> links;
  std::map<std::string, NetworkCoefficients> networks;
};

struct FabricFit {
  FabricFiles files;
  // For each sample, from a fit that left out its fold.
  std::vector<Seconds> left_out;
};

// Fits every set of coefficients that the samples bear on. No fit starts from a stored value, so that a
// sample left out leaves no trace.
FabricFit fit_fabric(const std::vector<TransferSample>& samples, const std::string& measurements_folder);

std::map<std::string, ErrorSummary> errors_by_slice(const std::vector<TransferSample>& samples,
                                                    const std::vector<Seconds>& predicted);

}  // namespace racktwin
