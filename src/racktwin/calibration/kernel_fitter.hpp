#pragma once

#include <vector>

#include "racktwin/calibration/error_summary.hpp"
#include "racktwin/calibration/kernel_rows.hpp"

namespace racktwin {

// Fits the kernels of one table to the rows that are served and not held out, and adds them to `fits`. Whole
// blocks need the GEMMs and latent decode to be there already.
void fit_kernels(const MeasuredGpu& measured, KernelFits& fits);

// What the product gives for each row, from the coefficients that `measured.gpu.kernels` names. A whole block
// also gets an overhead, which belongs to the benchmark and is fitted here to the rows not held out.
std::vector<Seconds> predict_kernels(const MeasuredGpu& measured);

// Over the rows held out.
struct KernelScore {
  ErrorSummary all;
  ErrorSummary typical;  // of those that are served and typical
};

KernelScore score_kernels(const MeasuredGpu& measured);

}  // namespace racktwin
