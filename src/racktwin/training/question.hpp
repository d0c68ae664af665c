#pragma once

#include <string_view>

#include "racktwin/cost/kernels.hpp"
#include "racktwin/fabric/fabric.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin::training {

inline constexpr int kMostBatch = 10'000'000;
inline constexpr int kLongestSequence = 100'000'000;

// A system with its kernel and transfer times.
struct Machine {
  explicit Machine(System described);

  System system;
  Kernels kernels;
  Fabric fabric;
};

// What is trained.
struct Task {
  Model model;
  Format precision = Format::bf16;  // of the blocks' products
  int global_batch = 1;             // sequences
  int sequence_length = 1;
  bool with_mtp = false;  // also trains the multi-token-prediction layer
  int lora_rank = 0;      // above 0: the weights are frozen, and adapters of this rank learn

  double tokens_per_step() const { return 1.0 * global_batch * sequence_length; }
};

// In the model's first expert block; 0 for a dense model.
int expert_count(const Model& model);

// bf16, fp8, mxfp8, nvfp4, or fastest for this GPU's best.
Format parse_training_precision(std::string_view name, const Gpu& gpu);

}  // namespace racktwin::training
