#pragma once

#include <vector>

#include "racktwin/workload/lengths.hpp"

namespace racktwin {

double to_three_digits(double value);

// Short tables of percentiles, to three digits, that keep the values' mean. There is at least one value.
LengthRange length_table(std::vector<double> lengths);
Pause pause_table(std::vector<double> seconds);

}  // namespace racktwin
