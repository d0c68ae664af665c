#pragma once

#include <string>
#include <variant>
#include <vector>

#include "racktwin/calibration/kernel_blocks.hpp"
#include "racktwin/cost/kernel_fits.hpp"

namespace racktwin {

using KernelCall = std::variant<GemmShape, ExpertShape, AttentionShape, LatentShape, ScanShape, BlockCall,
                                EncoderShape, StreamsShape>;

// One measurement of one call.
struct KernelRow {
  KernelKey key;
  Phase phase = Phase::decode;
  KernelCall call;
  Seconds time;
  // False for a kernel that the engine would not serve with, or a timing of something else. Such a row is
  // scored, but not fitted.
  bool served = true;
  // A fifth of the shapes, the same for every GPU, engine and format.
  bool held_out = false;
  // For a recurrence: the same kernel also ran the convolution.
  bool fused = false;
};

struct MeasuredGpu {
  std::string system;
  Gpu gpu;
  std::vector<KernelRow> rows;
};

// Whether the call has sizes that serving commonly meets. The tables reach far beyond them.
bool is_typical(const KernelRow& row);

// One for each built-in system, without rows.
std::vector<MeasuredGpu> measured_gpus();

// The names of the tables, each after those that its fit stands on.
std::vector<std::string> kernel_tables();

// Replaces each GPU's rows by its rows in `folder`/`table`.csv.gz.
void read_kernel_table(const std::string& folder, const std::string& table, std::vector<MeasuredGpu>& gpus);

}  // namespace racktwin
