#pragma once

#include <algorithm>
#include <cstdint>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/model/role.hpp"

// Who holds what: the functions of a rank's coordinates that both readers of a Program use.
namespace racktwin {

struct Range {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
  friend bool operator==(Range, Range) = default;
};

// Part `index` of `parts`, cut only at multiples of `granule`. No part is larger than part 0.
inline Range share_of(int total, int parts, int index, int granule = 1) {
  const int granules = divide_up(total, granule);
  const auto edge = [&](int at) {
    return std::min(total, granule * (granules / parts * at + std::min(at, granules % parts)));
  };
  return {edge(index), edge(index + 1)};
}

// The context rank that computes a token.
inline int context_owner(int position, int cp) {
  return position % cp;
}

// The positions of a sequence that a rank's cache has: one in every `parts`.
struct CacheShare {
  int parts = 1;
  int part = 0;

  bool keeps(int position) const { return position % parts == part; }
  int entries_among(int tokens) const { return share_of(tokens, parts, part).size(); }
  friend bool operator==(CacheShare, CacheShare) = default;
};

// Experts over `ranks`. Every rank has the same number of slots. Slot s is on rank s % ranks and holds expert
// s % experts, so spare slots hold replicas.
struct ExpertSlots {
  int experts = 0;
  int ranks = 1;
  int per_rank = 0;
  int rank = 0;  // this one

  int slots() const { return ranks * per_rank; }
  int expert_in(int local_slot) const { return (local_slot * ranks + rank) % experts; }
  // Replicas take turns by the token's position in its sequence.
  int rank_for(int expert, int position) const {
    const int replicas = divide_up(slots() - expert, experts);
    return (expert + position % replicas * experts) % ranks;
  }
  friend bool operator==(const ExpertSlots&, const ExpertSlots&) = default;
};

// Part of one weight tensor, of [outputs, inputs].
struct WeightSlice {
  Role role = Role::embedding;
  Range outputs;
  Range inputs;
  WeightFormat format;
  int copies = 1;         // one for each expert slot
  bool borrowed = false;  // another op on this rank holds the memory

  std::int64_t elements() const { return std::int64_t{outputs.size()} * inputs.size() * copies; }
  Bytes bytes() const { return static_cast<double>(elements()) * bytes_per_element(format); }
  // What the product rounds its input to.
  Format input_format(Format activations) const {
    const FormatTraits& stored = traits(format.format);
    if (format.weight_only || stored.element_bits > 8 || stored.arithmetic == Arithmetic::bf16)
      return activations;
    return format.format == Format::mxfp4 ? Format::mxfp8 : format.format;
  }
  friend bool operator==(const WeightSlice&, const WeightSlice&) = default;
};

}  // namespace racktwin
