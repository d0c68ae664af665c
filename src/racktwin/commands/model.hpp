#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/options/schema.hpp"
#include "racktwin/questions/machine.hpp"
#include "racktwin/questions/media_choice.hpp"
#include "racktwin/questions/subject.hpp"

namespace racktwin {

struct ModelRequest {
  ModelChoice model;
  std::string system = kDefaultSystem;  // decides what "fastest" means
  std::optional<int> context;           // default: the model's limit
  MediaChoice media;
};
void declare(Schema& schema, ModelRequest& request);

// Equal blocks, or the embedding, or the head. Sizes are for all `count` together.
struct ModelPart {
  std::string kind;
  std::string shape;
  bool draft = false;
  bool vision = false;
  int count = 0;
  std::vector<std::string> formats;  // of its matrices, the largest share first
  std::int64_t parameters = 0;
  Bytes weights;
  Bytes cache;
};

// Whole and unsharded. Totals leave out the draft layer and the vision tower.
struct ModelResult {
  Subject subject;
  int context = 0;
  std::int64_t parameters = 0;
  std::int64_t active_parameters = 0;
  std::optional<std::int64_t> vision_parameters;  // 0 without a tower; none if it is not understood
  Bytes weights;
  Bytes cache;                   // of one sequence of `context` tokens
  Bytes cache_per_token;         // its growth, once windows are full
  std::optional<Visual> visual;  // of the images and the clip that were asked about
  std::vector<ModelPart> parts;
};

ModelResult describe_model(const ModelRequest& request);

}  // namespace racktwin
