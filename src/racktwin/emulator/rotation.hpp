#pragma once

#include <span>
#include <vector>

namespace racktwin::emulator {

// Rotary position embedding. With no frequencies, nothing is rotated.
struct Rotation {
  std::vector<float> frequencies;  // radians per position, for each pair of a head's rotated values
  float magnitude = 1;             // YaRN stretches what it rotates
  bool interleaved = false;        // a pair is two neighbours; otherwise one value from each half

  int width() const { return 2 * static_cast<int>(frequencies.size()); }
};

std::vector<float> rotary_frequencies(double theta, int width);

// The rotation for one position. That of its negative undoes it.
class Turn {
 public:
  enum class Side { start, end };

  Turn(const Rotation& rotation, int position);

  // Rotates that side of each of the heads.
  void apply(std::span<float> heads, std::size_t head_width, Side side) const;

 private:
  bool interleaved_;
  std::vector<float> cosines_;
  std::vector<float> sines_;
};

}  // namespace racktwin::emulator
