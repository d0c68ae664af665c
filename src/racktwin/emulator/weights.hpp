#pragma once

#include <compare>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "racktwin/emulator/conventions.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/numerics/matrix_view.hpp"
#include "racktwin/sharding/program.hpp"

namespace racktwin::emulator {

struct TensorId {
  int block = Visit::kNoBlock;
  Role role = Role::embedding;
  int expert = 0;
  bool in_tower = false;

  friend auto operator<=>(const TensorId&, const TensorId&) = default;
};

// One whole matrix of [outputs, inputs].
struct Tensor {
  std::vector<float> values;
  // The format that holds `values` exactly.
  Format format = Format::fp32;
  std::vector<float> bias;  // empty, or one for each output
  // The largest input that calibration saw, where that fixes the scale of the activations.
  std::optional<float> input_amax;
};

class WeightSource {
 public:
  virtual ~WeightSource() = default;
  virtual Tensor read(TensorId id, const TensorShape& shape) const = 0;
};

// The tensors of a block, or with Visit::kNoBlock the model's or the tower's own.
std::vector<TensorShape> tensors_in(const Model& model, const Conventions& conventions, int block,
                                    bool in_tower);

// What a rank sees of a tensor. Slices and replicas share the host's one copy.
struct HeldSlice {
  WeightSlice slice;
  ConstMatrix matrix;
  // Goes with the tensor's first input, so that a sum over slices counts it once.
  std::span<const float> bias;
  std::shared_ptr<const Tensor> tensor;
};

// An op's slices in order; for experts, those of one slot after another.
using OpWeights = std::vector<HeldSlice>;

// Reads each tensor once for each format, rounds it whole, and keeps it for as long as a slice of it is held.
class WeightStore {
 public:
  // All must outlive the store.
  WeightStore(const Model& model, const Conventions& conventions, const WeightSource& source)
      : model_(model), conventions_(conventions), source_(source) {}

  // For each op of a block's segment.
  std::vector<OpWeights> hold(const Segment& segment, int block, bool in_tower);

 private:
  HeldSlice hold(TensorId id, const WeightSlice& slice);
  std::shared_ptr<const Tensor> rounded(TensorId id, const TensorShape& shape, Format format);

  const Model& model_;
  const Conventions& conventions_;
  const WeightSource& source_;
  std::map<TensorId, Format> stored_formats_;
  std::map<std::pair<TensorId, Format>, std::weak_ptr<const Tensor>> held_;
};

}  // namespace racktwin::emulator
