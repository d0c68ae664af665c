#pragma once

#include <cstdint>
#include <span>

#include "racktwin/numerics/quantize.hpp"

namespace racktwin {

// Each format's way from largest magnitudes to scales, in its source's order of FP32 operations.
class ScaleRule {
 public:
  // `tensor_amax` matters only to formats with a tensor scale.
  ScaleRule(const Quantization& how, float tensor_amax);

  float tensor_scale() const { return tensor_scale_; }

  // Takes each block's largest magnitude in `blocks`, and leaves there what its values are multiplied by
  // before the cast. Writes the blocks' stored scales to `scales`.
  void apply(std::span<float> blocks, std::uint8_t* scales) const;

 private:
  void nvfp4_transformer_engine(std::span<float> blocks, std::uint8_t* scales) const;
  void nvfp4_torchao(std::span<float> blocks, std::uint8_t* scales) const;

  Quantization how_;
  float encode_scale_ = 1;
  float tensor_scale_ = 1;
};

Element element_of(const Quantization& how);

}  // namespace racktwin
