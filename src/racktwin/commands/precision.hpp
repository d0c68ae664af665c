#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/emulator/precision_study.hpp"
#include "racktwin/options/schema.hpp"
#include "racktwin/questions/subject.hpp"

namespace racktwin {

struct PrecisionRequest {
  // A checkpoint. With a precision, that alone is scored, and no recipe is sought.
  ModelChoice model;
  std::string text_path;
  int max_tokens = 512;
  int window_tokens = 512;
  int sensitivity_tokens = 128;
  double max_kl = 0.05;
  std::string recipe_path;  // to write, if not empty
};
void declare(Schema& schema, PrecisionRequest& request);

struct PrecisionResult {
  struct Row {
    std::string name;
    Format weights = Format::fp32;  // of most of them
    Format cache = Format::fp32;
    double bits_per_weight = 0;
    Bytes weight_bytes;
    emulator::Score score;
  };
  struct Sensitivity {
    int layer = 0;
    std::string block;
    double kl = 0;
  };

  std::string model;
  std::string text_path, recipe_path;
  int scored_tokens = 0;
  double max_kl = 0;
  std::vector<Row> formats;
  std::vector<Sensitivity> sensitivities;
  std::optional<PrecisionRecipe> recipe;
  Row recipe_run;
  std::vector<std::string> assumptions;
};

PrecisionResult study_precision(const PrecisionRequest& request);

}  // namespace racktwin
