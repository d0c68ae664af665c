#pragma once

#include <cmath>

#include "racktwin/core/random.hpp"
#include "racktwin/emulator/worker.hpp"
#include "racktwin/model/precision.hpp"

// Seeded models that need no checkpoint.
namespace racktwin::emulator {

inline constexpr int kTinyVocabulary = 53;
inline constexpr int kTinyExperts = 6;  // where a table chooses them
inline constexpr int kTinyRotatedWidth = 4;
inline constexpr LoweringOptions kExact{Format::fp32, Format::fp32};

class SeededWeights : public WeightSource {
 public:
  Tensor read(TensorId id, const TensorShape& shape) const override {
    Random random((id.block + 1) * 100'000 + static_cast<int>(id.role) * 1000 + id.expert, "weights");
    const bool is_gain = shape.inputs == 1 && id.role != Role::router_bias && id.role != Role::decay_rate &&
                         id.role != Role::decay_bias;
    const double spread = shape.inputs == 1 ? 0.4 : 3 / std::sqrt(shape.inputs);
    const auto draw = [&] {
      return static_cast<float>((is_gain ? 1 : 0) + spread * (random.uniform() - 0.5));
    };
    Tensor tensor{std::vector<float>(static_cast<std::size_t>(shape.outputs) * shape.inputs)};
    std::ranges::generate(tensor.values, draw);
    if (id.role == Role::expert_table)
      std::ranges::generate(tensor.values,
                            [&] { return static_cast<float>(random.between(0, kTinyExperts - 1)); });
    if (id.role == Role::key || id.role == Role::attention_output) tensor.bias.resize(shape.outputs);
    std::ranges::generate(tensor.bias, draw);
    return tensor;
  }
};

inline Model tiny_model(const std::vector<BlockShape>& shapes, bool tied = false, int hidden = 16) {
  Model model{.name = "tiny", .hidden = hidden, .vocabulary = kTinyVocabulary, .tied_embeddings = tied};
  for (int index = 0; index < std::ssize(shapes); ++index) model.blocks.push_back({shapes[index], index / 2});
  return with_precision(model, Format::fp32);
}

// Sizes are odd on purpose, so that slices are uneven.
inline std::vector<Model> tiny_models() {
  const Attention grouped{.heads = 12, .kv_heads = 2, .head_dim = kTinyRotatedWidth, .qk_norm = true};
  const Attention windowed{.heads = 12, .kv_heads = 12, .head_dim = kTinyRotatedWidth, .window = 5};
  const LatentAttention latent{.heads = 12,
                               .query_rank = 6,
                               .kv_rank = 7,
                               .nope_dim = 3,
                               .rope_dim = kTinyRotatedWidth,
                               .value_dim = 5};
  LatentAttention direct = latent;
  direct.query_rank = 0;
  const DenseFfn dense{.width = 23};
  const Experts plain{.count = 7, .top_k = 2, .width = 11};
  const Experts shared{
      .count = 10,
      .top_k = 3,
      .width = 5,
      .shared_width = 9,
      .routing = {
          .score = Routing::Score::sigmoid, .biased = true, .scale = 2.5, .groups = 5, .top_groups = 2}};
  return {tiny_model({grouped, dense, windowed, dense, grouped, dense}, true),
          tiny_model({grouped, plain, windowed, plain, grouped, plain}),
          tiny_model({latent, dense, direct, shared, latent, shared})};
}

inline Conventions tiny_conventions() {
  return {.blocks = {{.rotation = {rotary_frequencies(100, kTinyRotatedWidth)}}}};
}

inline std::vector<int> random_ids(Random& random, int count) {
  std::vector<int> ids(count);
  for (int& id : ids) id = random.between(0, kTinyVocabulary - 1);
  return ids;
}

}  // namespace racktwin::emulator
