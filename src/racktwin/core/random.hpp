#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

namespace racktwin {

// One named stream of a seed, so that drawing more in one subsystem leaves the others unchanged.
// SplitMix64, with our own distributions: the standard library's differ between implementations.
class Random {
 public:
  constexpr Random(std::uint64_t seed, std::string_view stream) : state_(mix(seed)) {
    for (const char letter : stream) state_ = mix(state_ ^ static_cast<unsigned char>(letter));
  }

  static constexpr std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  constexpr std::uint64_t bits() { return mix(state_ += 0x9E3779B97F4A7C15); }
  // In [0, 1).
  constexpr double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  // In [least, most], both included.
  constexpr int between(int least, int most) {
    return least + static_cast<int>(uniform() * (1.0 + most - least));
  }
  // Mean 1.
  double exponential() { return -std::log1p(-uniform()); }
  // Mean 0, deviation 1 (Box-Muller).
  double normal() {
    const double radius = std::sqrt(2 * exponential());
    return radius * std::cos(6.283185307179586 * uniform());
  }

 private:
  std::uint64_t state_;
};

}  // namespace racktwin
