#pragma once

#include <optional>
#include <string>

#include "racktwin/model/model.hpp"

namespace racktwin {

// How the size of the text model in `folder`'s safetensors headers, or else in their index, differs from
// `model`'s. Nothing if they agree, or if neither can be read.
std::optional<std::string> size_disagreement(const std::string& folder, const Model& model);

}  // namespace racktwin
