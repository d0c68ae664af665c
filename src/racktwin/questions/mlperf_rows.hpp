#pragma once

#include <string>
#include <utility>
#include <vector>

#include "racktwin/io/table_reader.hpp"

namespace racktwin {

// An MLPerf run has a `scenario` and a `dataset_size`, and its lengths are the means of that dataset's.
bool describes_mlperf(const TableReader& row);

// Its load, as options.
std::vector<std::pair<std::string, std::string>> mlperf_options(const TableReader& row);

}  // namespace racktwin
