#pragma once

#include <memory>
#include <string>
#include <vector>

#include "racktwin/emulator/rotation.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin::emulator {

// An FFN's activation f. With a gate g and a value u, it gives f(min(g, limit)) * (clamp(u, limit) + shift).
struct Nonlinearity {
  enum class Kind { silu, gelu, gelu_tanh, relu_squared };

  Kind kind = Kind::silu;
  float slope = 1;  // SiLU is x * sigmoid(slope * x)
  float limit = 0;  // 0: none
  float shift = 0;

  friend bool operator==(const Nonlinearity&, const Nonlinearity&) = default;
};

struct BlockConventions {
  // Of plain attention's queries and keys. `learnt` follows the block; `bare` has no gains.
  enum class HeadNorm { learnt, bare, none };

  Rotation rotation;
  Nonlinearity nonlinearity;
  HeadNorm head_norm = HeadNorm::learnt;
  // Queries are scaled by 1 + temperature * log(1 + floor((position + 1) / Conventions::temperature_span)).
  float temperature = 0;
};

// Square pictures in three colours. The tower's first row is a class token, and the patches follow it.
struct Pictures {
  int side = 0;
  int patch = 1;
  bool keeps_class = false;  // as one of the picture's tokens
  int placeholder = 0;       // the token id that they replace

  int rows() const { return 1 + (side / patch) * (side / patch); }
  int tokens() const { return rows() - (keeps_class ? 0 : 1); }
  std::size_t values() const { return std::size_t{3} * side * side; }
};

// What a model's sizes do not say about its arithmetic. data/emulator/usual.toml explains the rest.
struct Conventions {
  std::string family;                           // its file in data/emulator
  std::vector<BlockConventions> blocks = {{}};  // one for each block, or one for all
  std::vector<std::string> biased;              // roles
  float norm_epsilon = 1e-6F;
  float attention_norm_epsilon = 1e-6F;
  float index_norm_epsilon = 1e-6F;
  float output_norm_epsilon = 1e-6F;
  float softmax_factor = 1;
  bool scales_by_head_width = true;
  bool norms_values = false;
  float temperature_span = 1;
  bool index_interleaved = false;
  int local_runs = 1;
  float decay_floor = 0;
  float stream_epsilon = 1e-6F;
  int sinkhorn_rounds = 20;
  bool averages_streams = false;
  float embedding_factor = 1;
  bool norms_embedding = false;
  float router_factor = 1;
  float logit_factor = 1;
  float logit_cap = 0;
  std::vector<int> end_tokens;
  std::vector<int> placeholders;  // ids that stand for images, video or sound
  // Only where pictures are to be read.
  std::shared_ptr<const Conventions> tower;
  Pictures pictures;  // in a tower's conventions

  const BlockConventions& of(int block) const { return blocks[block < 0 ? 0 : block % blocks.size()]; }
};

// From the folder's config.json and generation_config.json. Refuses a family or an option that is not
// computed.
Conventions read_conventions(const std::string& folder, const Model& model);

// Adds those of LLaVA's CLIP tower, and drops from the model the tower's layers whose results go unused.
void add_tower(const std::string& folder, Model& model, Conventions& conventions);

}  // namespace racktwin::emulator
