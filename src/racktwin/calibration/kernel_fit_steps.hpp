#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "racktwin/calibration/kernel_rows.hpp"
#include "racktwin/calibration/least_squares.hpp"

// What the fits of single kernels and of whole blocks share.
namespace racktwin {

using KernelRows = std::vector<const KernelRow*>;

// All the coefficients of `fit` but those named, which the rows cannot tell from the others.
template <typename Fit>
void add_unknowns(std::vector<Unknown>& unknowns, Fit& fit, const std::vector<std::string_view>& held = {}) {
  for (const auto& each : coefficients_of(fit)) {
    if (std::ranges::count(held, each.key) == 0)
      unknowns.push_back({&(fit.*each.member), each.least, each.most});
  }
}

// `predict` prices the row of that index under the unknowns' present values.
void fit_rows(const std::vector<Unknown>& unknowns, const KernelRows& rows,
              const std::function<Seconds(std::size_t)>& predict);

bool is_block(const KernelRow& row);

// The rows that each fit sees. One engine's blocks are fitted together, as they share an indexer.
std::map<KernelKey, KernelRows> rows_to_fit(const MeasuredGpu& measured);

}  // namespace racktwin
