#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/model/blocks.hpp"
#include "racktwin/model/role.hpp"

namespace racktwin {

struct Block {
  BlockShape shape;
  // The checkpoint's layer number. A pipeline is cut between layers.
  int layer = 0;
  RoleFormats formats;

  friend bool operator==(const Block&, const Block&) = default;
};

// How a model's family is usually quantised.
struct Recipe {
  Format fp8 = Format::fp8;  // what plain "fp8" means
  // The parts (see parts.hpp) that 4-bit exports leave in `kept_format`.
  std::vector<std::string> kept;
  Format kept_format = Format::bf16;
};

// An embedding, a flat list of blocks, and a head.
struct Model {
  std::string name;
  std::string family;  // config.json's model_type
  int hidden = 0;
  int vocabulary = 0;
  int max_context = 0;
  int checkpoint_context = 0;  // the checkpoint's own limit, where max_context has replaced it
  bool tied_embeddings = false;
  int residual_streams = 1;  // above 1 where hyper-connections widen the residual
  std::vector<Block> blocks;
  // One multi-token-prediction layer, charged only under speculation. Empty if the model has none.
  std::vector<Block> draft_blocks;
  RoleFormats formats;  // of the model's own roles
  // Where the checkpoint names one.
  std::optional<Format> cache_format;
  Recipe recipe;
  // What is guessed or left out, for the user to read.
  std::vector<std::string> assumptions;

  int layers() const { return blocks.back().layer + 1; }
};

}  // namespace racktwin
