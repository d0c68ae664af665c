#pragma once

#include <cstdint>
#include <string>

#include "racktwin/workload/trace/row_source.hpp"

namespace racktwin::trace {

// A row's counts, which are totals where it stands for several requests.
struct Counts {
  std::int64_t requests = 1;
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t cache_read = 0;
  std::int64_t cache_written = 0;
  std::int64_t images = 0;
  std::int64_t image_tokens = 0;

  // Returns why the row is of no use, or nothing.
  std::string read(const RowSource& source, bool has_turns);
  // The shares of all the requests add up to the total.
  int share(std::int64_t total, std::int64_t request) const {
    return static_cast<int>((total + request) / requests);
  }
};

}  // namespace racktwin::trace
