#pragma once

#include <algorithm>
#include <cstddef>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/parallel.hpp"

namespace racktwin {

// Calls task(first, end) on all threads, for bands of rows that are large enough to repay a thread.
template <typename Task>
void for_each_band(std::size_t rows, std::size_t values_in_row, const Task& task) {
  constexpr std::size_t kValuesInBand = 1 << 16;
  if (rows == 0 || values_in_row == 0) return;
  const std::size_t band = divide_up(kValuesInBand, values_in_row);
  if (rows <= band) return task(std::size_t{0}, rows);
  parallel_for(divide_up(rows, band),
               [&](std::size_t index) { task(index * band, std::min(rows, (index + 1) * band)); });
}

}  // namespace racktwin
