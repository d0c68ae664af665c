#pragma once

#include <optional>
#include <string>

#include "racktwin/emulator/tensor_names.hpp"
#include "racktwin/emulator/weights.hpp"

namespace racktwin::emulator {

// A checkpoint's tensors, found by the names that transformers or their makers give them.
class CheckpointWeights : public WeightSource {
 public:
  // Checks every name and shape against the model, and reads no matrices.
  CheckpointWeights(const std::string& folder, Model model, Conventions conventions);
  CheckpointWeights(const CheckpointWeights&) = delete;
  CheckpointWeights& operator=(const CheckpointWeights&) = delete;

  Tensor read(TensorId id, const TensorShape& shape) const override;

 private:
  Location locate(TensorId id, const TensorShape& shape) const;
  void check(const StoredRows& piece, const TensorShape& shape) const;
  void check(const std::string& folder) const;
  void check_tie(const std::string& folder) const;
  void read_piece(const StoredRows& piece, std::size_t expert, Matrix whole) const;

  Checkpoint checkpoint_;
  Model model_;
  Conventions conventions_;
  TensorNames names_;
  std::optional<TensorNames> tower_names_;
};

}  // namespace racktwin::emulator
