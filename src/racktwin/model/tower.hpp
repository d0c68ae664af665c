#pragma once

#include <cstdint>
#include <vector>

#include "racktwin/model/image_processor.hpp"
#include "racktwin/model/model.hpp"

namespace racktwin {

// One matrix between a tower's blocks and the text model.
struct Projection {
  int inputs = 0;
  int outputs = 0;
  bool merged = true;  // it has a row for each token; otherwise one for each patch

  friend bool operator==(const Projection&, const Projection&) = default;
};

// Turns an image's patches into tokens of the text model: an embedding, blocks and a projector, in BF16.
struct Tower {
  int hidden = 0;
  int patch_inputs = 0;  // channels * frames * pixels
  std::vector<Block> blocks;
  std::vector<Projection> projector;
  std::int64_t small_parameters = 0;  // as Model's
  ImageProcessor processor;

  friend bool operator==(const Tower&, const Tower&) = default;
};

std::int64_t parameters(const Tower& tower);

}  // namespace racktwin
