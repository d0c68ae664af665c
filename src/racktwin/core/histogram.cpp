#include "racktwin/core/histogram.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace racktwin {

void Histogram::add(Seconds sample, double weight) {
  // The exponent and the first seven bits of the mantissa: 128 bins for each doubling.
  const auto index =
      static_cast<int>(std::bit_cast<std::uint64_t>(std::max(sample, kNanosecond).value()) >> 45);
  if (bins_.empty()) first_bin_ = index;
  if (index < first_bin_) {
    bins_.insert(bins_.begin(), first_bin_ - index, Bin());
    first_bin_ = index;
  }
  if (index - first_bin_ >= std::ssize(bins_)) bins_.resize(index - first_bin_ + 1);
  for (Bin* bin : {&all_, &bins_[index - first_bin_]}) {
    bin->weight += weight;
    bin->sum += sample * weight;
  }
}

Seconds Histogram::quantile(double share) const {
  double below = 0;
  for (const Bin& bin : bins_) {
    below += bin.weight;
    if (bin.weight > 0 && below >= share * all_.weight) return bin.mean();
  }
  return bins_.back().mean();
}

}  // namespace racktwin
