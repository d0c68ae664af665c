#pragma once

#include "racktwin/calibration/kernel_fit_steps.hpp"

namespace racktwin {

// Fits one engine's attention and index to timings of whole blocks, less their projections.
void fit_blocks(const Gpu& gpu, const KernelKey& group, const KernelRows& rows, KernelFits& fits);

// Adds the benchmark's own overhead to each row's time, having fitted it to the rows not held out.
void add_block_overheads(const MeasuredGpu& measured, std::vector<Seconds>& times);

}  // namespace racktwin
