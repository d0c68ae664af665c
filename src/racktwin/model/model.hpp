#pragma once

#include <cstdint>
#include <memory>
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

struct Tower;

// An embedding, a flat list of blocks, and a head.
struct Model {
  std::string name;
  std::string family;  // config.json's model_type
  int hidden = 0;
  int vocabulary = 0;
  int max_context = 0;
  int checkpoint_context = 0;  // the checkpoint's own limit, where max_context has replaced it
  bool tied_embeddings = false;
  int residual_streams = 1;   // above 1 where hyper-connections widen the residual
  bool output_norms = false;  // each block's result passes a norm of its own
  // Weights that take memory and next to no time: biases, further norms and tables of positions.
  std::int64_t small_parameters = 0;
  std::vector<Block> blocks;
  // The checkpoint's own draft layers, charged only under speculation. Empty if it has none.
  std::vector<Block> draft_blocks;
  bool drafts_at_once = false;  // one pass gives all of a step's drafts
  // Another checkpoint, which drafts in place of those layers.
  std::shared_ptr<const Model> drafter;
  // Above 0 in an EAGLE head, which starts from so many of its target's vectors and borrows its embedding.
  int joined_states = 0;
  int draft_vocabulary = 0;             // of such a head. 0: it borrows its target's head too
  std::shared_ptr<const Tower> vision;  // null if it has none, or none that is understood
  RoleFormats formats;                  // of the model's own roles
  // Where the checkpoint names one.
  std::optional<Format> cache_format;
  Recipe recipe;
  // What is guessed or left out, for the user to read.
  std::vector<std::string> assumptions;

  int layers() const { return blocks.back().layer + 1; }
};

}  // namespace racktwin
