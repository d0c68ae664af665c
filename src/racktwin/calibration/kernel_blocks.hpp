#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "racktwin/cost/kernel_shapes.hpp"

namespace racktwin {

// A whole sparse or compressed attention block, as the `*_block_*` tables time it.
struct BlockCall {
  std::variant<SparseShape, BlockSparseShape> attention;
  IndexShape index;  // without heads where the block runs no indexer
  double tokens = 0;
  int hidden = 0;
  int query_width = 0;
  std::vector<GemmShape> projections;
};

struct BlockSetup {
  std::string_view model;
  Sequences batch;
  int heads = 0;  // on this GPU
  int ratio = 1;
  bool indexed = true;
  WeightFormat weights;
  Format cache = Format::bf16;
};

// Throws for a model that the tables were not known to hold.
BlockCall block_call(const BlockSetup& setup);

}  // namespace racktwin
