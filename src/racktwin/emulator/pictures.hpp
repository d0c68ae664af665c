#pragma once

#include <span>
#include <string>
#include <vector>

#include "racktwin/emulator/conventions.hpp"

namespace racktwin::emulator {

// Gives each prompt the pixels of its pictures, from the tensor `pixel_values` in a .safetensors file.
// Prompts with one placeholder for each picture get one for each of its tokens. Without a path, they must
// have none.
std::vector<std::vector<float>> deal_pictures(const std::string& path, const Conventions& conventions,
                                              std::span<std::vector<int>> prompts);

}  // namespace racktwin::emulator
