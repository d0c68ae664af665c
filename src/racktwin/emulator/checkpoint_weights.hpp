#pragma once

#include <string>

#include "racktwin/emulator/checkpoint.hpp"
#include "racktwin/emulator/conventions.hpp"
#include "racktwin/emulator/weights.hpp"

namespace racktwin::emulator {

// A checkpoint's tensors, found by the names that transformers gives them.
class CheckpointWeights : public WeightSource {
 public:
  // Checks every name and shape against the model, and reads no weights.
  CheckpointWeights(const std::string& folder, Model model, const Conventions& conventions);

  Tensor read(TensorId id, const TensorShape& shape) const override;

 private:
  struct Location {
    std::string name;
    Shape shape;
    std::size_t first_row = 0;
    std::string bias;  // empty if there is none
  };

  Location locate(TensorId id, const TensorShape& shape) const;
  Location locate_expert(const std::string& module, TensorId id, const TensorShape& shape) const;
  bool has_bias(TensorId id) const;
  void check(const std::string& folder) const;

  Checkpoint checkpoint_;
  Model model_;
  bool attention_bias_;
  bool feed_forward_bias_;
};

}  // namespace racktwin::emulator
