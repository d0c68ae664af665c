#include "racktwin/emulator/rotation.hpp"

#include <cmath>
#include <stdexcept>

namespace racktwin::emulator {

std::vector<float> rotary_frequencies(double theta, int width) {
  std::vector<float> frequencies(width / 2);
  for (int pair = 0; pair < width / 2; ++pair) {
    frequencies[pair] = static_cast<float>(std::pow(theta, -2.0 * pair / width));
  }
  return frequencies;
}

Turn::Turn(const Rotation& rotation, int position) : interleaved_(rotation.interleaved) {
  for (const float frequency : rotation.frequencies) {
    const float angle = static_cast<float>(position) * frequency;
    cosines_.push_back(std::cos(angle) * rotation.magnitude);
    sines_.push_back(std::sin(angle) * rotation.magnitude);
  }
}

void Turn::apply(std::span<float> heads, std::size_t head_width, Side side) const {
  const std::size_t pairs = cosines_.size();
  if (2 * pairs > head_width) throw std::logic_error("RoPE was set up for wider heads");
  const std::size_t stride = interleaved_ ? 2 : 1;
  const std::size_t partner = interleaved_ ? 1 : pairs;
  for (std::size_t at = side == Side::end ? head_width - 2 * pairs : 0; at < heads.size(); at += head_width) {
    for (std::size_t pair = 0; pair < pairs; ++pair) {
      float& x = heads[at + pair * stride];
      float& y = heads[at + pair * stride + partner];
      const float turned = x * cosines_[pair] - y * sines_[pair];
      y = y * cosines_[pair] + x * sines_[pair];
      x = turned;
    }
  }
}

}  // namespace racktwin::emulator
