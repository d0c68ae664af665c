#pragma once

#include <string>
#include <vector>

#include "racktwin/model/config.hpp"
#include "racktwin/model/model.hpp"

// What a checkpoint is for, which its shapes do not say. `levels` is from unwrap().
namespace racktwin {

// Refuses encoders, encoder-decoders, and embedding, reward and classification models. `folder` may be empty.
void refuse_unless_generative(const std::vector<Config>& levels, const std::string& name,
                              const std::string& folder);

// Marks a model that has its name and blocks as an EAGLE head, if it is one.
void read_draft_head(const std::vector<Config>& levels, Model& model);

}  // namespace racktwin
