#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace racktwin {

// The names of each layer's blocks, from text such as "2 x (3 x local + ffn, global + ffn)".
// Commas part layers, "+" joins the blocks of one layer, and "N x" repeats a layer or a bracket.
std::vector<std::vector<std::string>> parse_layer_pattern(std::string_view text);

}  // namespace racktwin
