#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "racktwin/model/model.hpp"

// What every reader of models refuses. The bounds are far above any real model, and keep the sides of
// every tensor inside an int.
namespace racktwin {

inline constexpr int kMostLayers = 2048;
inline constexpr int kMostHeads = 4096;     // also groups
inline constexpr int kWidestHead = 16'384;  // also ranks and states
inline constexpr int kWidestHidden = 1 << 17;
inline constexpr int kWidestFfn = 1 << 20;
inline constexpr int kMostExperts = 1 << 16;
inline constexpr int kLargestVocabulary = 1 << 24;
inline constexpr int kLongestContext = 1 << 30;
inline constexpr int kMostSmall = 64;  // streams, shared experts, convolution taps

// Sizes that contradict each other.
struct Flaw {
  std::string_view field;  // as in blocks.hpp
  std::string message;
};

std::optional<Flaw> flaw_in(const BlockShape& shape);

void refuse_absurd_total(const Model& model, const std::string& origin);

}  // namespace racktwin
