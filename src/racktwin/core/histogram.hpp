#pragma once

#include <vector>

#include "racktwin/core/units.hpp"

namespace racktwin {

// Times in constant memory. The mean is exact, and a quantile is within 0.8% of one of the samples.
class Histogram {
 public:
  void add(Seconds sample, double weight = 1);

  bool empty() const { return all_.weight == 0; }
  Seconds mean() const { return all_.mean(); }
  // The least value that `share` of the weight does not exceed.
  Seconds quantile(double share) const;

 private:
  struct Bin {
    double weight = 0;
    Seconds sum;

    Seconds mean() const { return sum / weight; }
  };

  Bin all_;
  int first_bin_ = 0;
  std::vector<Bin> bins_;
};

}  // namespace racktwin
