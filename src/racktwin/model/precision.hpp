#pragma once

#include "racktwin/model/model.hpp"

namespace racktwin {

// The model with its main weights in `format`, under its family's usual exclusions.
// A checkpoint that is already in that format is returned as it is.
Model with_precision(Model model, Format format);

// BF16 with 16-bit or wider weights, otherwise FP8.
Format default_cache_format(const Model& model);

}  // namespace racktwin
