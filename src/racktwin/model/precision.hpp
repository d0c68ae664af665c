#pragma once

#include "racktwin/model/model.hpp"

namespace racktwin {

// The model with its main weights in `format`, under its family's usual exclusions.
// A checkpoint that is already in that format is returned as it is.
Model with_precision(Model model, Format format);

// Gives per-layer embeddings the format of the embedding, which no export quantises.
void widen_layer_embeddings(Model& model);

// With its FP32 weights in BF16, as serving engines load them unless told not to.
Model narrowed(Model model);

// BF16 with 16-bit or wider weights, otherwise FP8.
Format default_cache_format(const Model& model);

}  // namespace racktwin
