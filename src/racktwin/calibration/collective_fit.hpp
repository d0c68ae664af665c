#pragma once

#include <map>
#include <string>
#include <vector>

#include "racktwin/calibration/collective_samples.hpp"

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

// For each sample, from the coefficients in data/fabric.
std::vector<Seconds> predict_with_stored(const std::vector<TransferSample>& samples);

// Of predicted / measured - 1.
struct SliceError {
  int rows = 0;
  double median = 0;  // of its size
  double p90 = 0;
  double bias = 0;  // its median, with its sign
};

std::map<std::string, SliceError> errors_by_slice(const std::vector<TransferSample>& samples,
                                                  const std::vector<Seconds>& predicted);

}  // namespace racktwin
