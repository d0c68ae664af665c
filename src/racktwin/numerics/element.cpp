#include "racktwin/numerics/element.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <vector>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/numerics/vector_targets.hpp"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "racktwin/numerics/element.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace racktwin::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, BlockFactors::kMultiple> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;
constexpr hn::RebindToUnsigned<decltype(kFloats)> kUnsigned;
constexpr std::size_t kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;

// The fields of an FP32 number.
constexpr int kMantissaBits = 23;
constexpr int kBias = 127;
constexpr std::int32_t kExponentField = 0x7F800000;
constexpr std::int32_t kMagnitudeField = 0x7FFFFFFF;

HWY_INLINE Ints all(std::int32_t value) {
  return hn::Set(kInts, value);
}
HWY_INLINE Ints bits_of(Floats values) {
  return hn::BitCast(kInts, values);
}
HWY_INLINE Floats floats_of(Ints bits) {
  return hn::BitCast(kFloats, bits);
}
// As integers, magnitudes keep their order and NaN is above them all.
HWY_INLINE Ints magnitude_bits(Floats values) {
  return hn::And(bits_of(values), all(kMagnitudeField));
}
HWY_INLINE Ints sign_bit(Floats values) {
  return hn::BitCast(kInts, hn::ShiftRight<31>(hn::BitCast(kUnsigned, values)));
}

// Each codec turns a vector of floats into a vector of codes of type Code, and back.
struct Fp32 {
  using Code = std::int32_t;
  HWY_INLINE Ints encode(Floats values) const { return bits_of(values); }
  HWY_INLINE Floats decode(Ints codes) const { return floats_of(codes); }
};

struct Bf16 {
  using Code = std::uint16_t;
  HWY_INLINE Ints encode(Floats values) const {
    const Ints magnitude = magnitude_bits(values);
    const Ints clamped = hn::Min(magnitude, all(0x7F7F0000));
    const Ints odd = hn::And(hn::ShiftRight<16>(clamped), all(1));
    const Ints rounded = hn::ShiftRight<16>(clamped + all(0x7FFF) + odd);
    return hn::Or(hn::IfThenElse(magnitude > all(kExponentField), all(0x7FFF), rounded),
                  hn::ShiftLeft<15>(sign_bit(values)));
  }
  HWY_INLINE Floats decode(Ints codes) const {
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kUnsigned, codes)));
  }
};

struct E8m0 {
  using Code = std::uint8_t;
  static constexpr std::int32_t kHalf = 1 << (kMantissaBits - 1);
  HWY_INLINE Ints encode(Floats values) const {
    const Ints magnitude = magnitude_bits(values);
    const Ints rounded = hn::ShiftRight<kMantissaBits>(hn::Min(magnitude, all(0x7F000000)) + all(kHalf));
    // Code 0 is 2^-127, which FP32 holds as a subnormal.
    const Ints finite = hn::IfThenElseZero(magnitude > all(kHalf + kHalf / 2 - 1), rounded);
    return hn::IfThenElse(magnitude > all(kExponentField), all(0xFF), finite);
  }
  // The top mantissa bit turns code 0 into 2^-127 and code 255 into NaN.
  HWY_INLINE Floats decode(Ints codes) const {
    const auto at_an_end = hn::Or(codes == all(0), codes == all(0xFF));
    return floats_of(hn::Or(hn::ShiftLeft<kMantissaBits>(codes), hn::IfThenElseZero(at_an_end, all(kHalf))));
  }
};

struct Int4 {
  using Code = std::uint8_t;
  HWY_INLINE Ints encode(Floats values) const {
    return hn::NearestInt(hn::Min(hn::Max(values, hn::Set(kFloats, -8)), hn::Set(kFloats, 7))) + all(8);
  }
  HWY_INLINE Floats decode(Ints codes) const { return hn::ConvertTo(kFloats, codes - all(8)); }
};

struct Int8 {
  using Code = std::uint8_t;
  HWY_INLINE Ints encode(Floats values) const {
    return hn::NearestInt(hn::Min(hn::Max(values, hn::Set(kFloats, -128)), hn::Set(kFloats, 127)));
  }
  HWY_INLINE Floats decode(Ints codes) const {
    return hn::ConvertTo(kFloats, hn::Xor(codes, all(128)) - all(128));
  }
};

// In the order of Element.
constexpr std::array<ElementTraits, 9> kElements = {{
    {32, 23, 127, std::numeric_limits<float>::max()},
    {16, 10, 15, 65504},
    {16, 7, 127, 0x1.FEp127F},
    {8, 3, 7, 448},
    {8, 2, 15, 57344},
    {4, 1, 1, 6},
    {8, 0, 127, 0x1p127F},
    {4, 0, 0, 7},
    {8, 0, 0, 127},
}};

// FP16, E4M3, E5M2 and E2M1.
template <Element Kind, typename Storage>
struct SmallFloat {
  using Code = Storage;
  static constexpr ElementTraits kRow = kElements[static_cast<std::size_t>(Kind)];
  static constexpr int kDropped = kMantissaBits - kRow.mantissa_bits;
  static constexpr std::int32_t kRebias = (kBias - kRow.bias) << kMantissaBits;
  static constexpr std::int32_t kLeastNormal = kRebias + (1 << kMantissaBits);
  static constexpr std::int32_t kLargest = std::bit_cast<std::int32_t>(kRow.largest);
  static constexpr std::int32_t kAllOnes = (1 << (kRow.bits - 1)) - 1;

  // Adding a power of two whose last place is the narrow type's step makes the FPU do the rounding, and
  // leaves the count of steps in the low bits of the sum.
  HWY_INLINE Ints encode(Floats values) const {
    const Ints magnitude = magnitude_bits(values);
    const Ints clamped = hn::Min(magnitude, all(kLargest));
    const Ints binade = hn::Max(hn::And(clamped, all(kExponentField)), all(kLeastNormal));
    const Ints anchor = binade + all(kDropped << kMantissaBits);
    const Ints steps = bits_of(floats_of(clamped) + floats_of(anchor)) - anchor;
    Ints codes = steps + hn::ShiftRight<kDropped>(binade - all(kLeastNormal));
    if constexpr (kRow.bits > 4)
      codes = hn::IfThenElse(magnitude > all(kExponentField), all(kAllOnes), codes);
    return hn::Or(codes, hn::ShiftLeft<kRow.bits - 1>(sign_bit(values)));
  }

  HWY_INLINE Floats decode(Ints codes) const {
    const Ints magnitude = hn::And(codes, all(kAllOnes));
    const Ints normal = hn::ShiftLeft<kDropped>(magnitude) + all(kRebias);
    const Floats least_step = floats_of(all(kLeastNormal - (kRow.mantissa_bits << kMantissaBits)));
    const Ints subnormal = bits_of(hn::ConvertTo(kFloats, magnitude) * least_step);
    Ints bits = hn::IfThenElse(normal < all(kLeastNormal), subnormal, normal);
    bits = hn::IfThenElse(normal > all(kLargest), hn::Or(normal, all(kExponentField)), bits);
    const auto sign = hn::ShiftLeft<32 - kRow.bits>(hn::BitCast(kUnsigned, hn::Xor(codes, magnitude)));
    return floats_of(hn::Or(bits, hn::BitCast(kInts, sign)));
  }
};

template <typename Action>
HWY_INLINE void with_codec(Element element, const Action& action) {
  switch (element) {
    case Element::fp32:
      return action(Fp32{});
    case Element::fp16:
      return action(SmallFloat<Element::fp16, std::uint16_t>{});
    case Element::bf16:
      return action(Bf16{});
    case Element::e4m3:
      return action(SmallFloat<Element::e4m3, std::uint8_t>{});
    case Element::e5m2:
      return action(SmallFloat<Element::e5m2, std::uint8_t>{});
    case Element::e2m1:
      return action(SmallFloat<Element::e2m1, std::uint8_t>{});
    case Element::e8m0:
      return action(E8m0{});
    case Element::int4:
      return action(Int4{});
    case Element::int8:
      return action(Int8{});
  }
}

// Codes pass through a byte vector's worth of memcpy, since a file may hold them at any address.
template <typename Code>
HWY_INLINE void store_codes(Ints codes, std::uint8_t* to) {
  const hn::Rebind<Code, decltype(kFloats)> tag;
  HWY_ALIGN Code narrow[kLanes];
  if constexpr (sizeof(Code) == 4) {
    hn::Store(codes, tag, narrow);
  } else {
    hn::Store(hn::TruncateTo(tag, hn::BitCast(kUnsigned, codes)), tag, narrow);
  }
  std::memcpy(to, narrow, sizeof(narrow));
}

template <typename Code>
HWY_INLINE Ints load_codes(const std::uint8_t* from) {
  const hn::Rebind<Code, decltype(kFloats)> tag;
  HWY_ALIGN Code narrow[kLanes];
  std::memcpy(narrow, from, sizeof(narrow));
  if constexpr (sizeof(Code) == 4) {
    return hn::Load(tag, narrow);
  } else {
    return hn::PromoteTo(kInts, hn::Load(tag, narrow));
  }
}

template <typename Step>
HWY_INLINE void for_each_vector(std::size_t count, BlockFactors scale, const Step& step) {
  for (std::size_t at = 0; at < count; ++scale.factors) {
    const Floats factor = hn::Set(kFloats, *scale.factors);
    for (const std::size_t end = std::min(count, at + scale.block); at < end; at += kLanes) step(at, factor);
  }
}

// In the next two, `count` is a multiple of BlockFactors::kMultiple and a 4-bit code takes a byte.
void encode_vectors(Element element, const float* values, std::size_t count, std::uint8_t* codes,
                    BlockFactors scale) {
  with_codec(element, [=](auto codec) HWY_ATTR {
    using Code = typename decltype(codec)::Code;
    for_each_vector(count, scale, [=](std::size_t at, Floats factor) HWY_ATTR {
      store_codes<Code>(codec.encode(hn::LoadU(kFloats, values + at) * factor), codes + at * sizeof(Code));
    });
  });
}

void decode_vectors(Element element, const std::uint8_t* codes, std::size_t count, float* values,
                    BlockFactors scale) {
  with_codec(element, [=](auto codec) HWY_ATTR {
    using Code = typename decltype(codec)::Code;
    for_each_vector(count, scale, [=](std::size_t at, Floats factor) HWY_ATTR {
      hn::StoreU(codec.decode(load_codes<Code>(codes + at * sizeof(Code))) * factor, kFloats, values + at);
    });
  });
}

void pack_nibbles(const std::uint8_t* loose, std::size_t bytes, std::uint8_t* packed) {
  std::size_t at = 0;
  for (; at + kLanes <= bytes; at += kLanes) {
    const Ints pairs = load_codes<std::uint16_t>(loose + 2 * at);
    store_codes<std::uint8_t>(hn::Or(pairs, hn::ShiftRight<4>(pairs)), packed + at);
  }
  for (; at < bytes; ++at) packed[at] = loose[2 * at] | loose[2 * at + 1] << 4;
}

void unpack_nibbles(const std::uint8_t* packed, std::size_t bytes, std::uint8_t* loose) {
  std::size_t at = 0;
  for (; at + kLanes <= bytes; at += kLanes) {
    const Ints pairs = load_codes<std::uint8_t>(packed + at);
    store_codes<std::uint16_t>(hn::And(hn::Or(pairs, hn::ShiftLeft<4>(pairs)), all(0x0F0F)), loose + 2 * at);
  }
  for (; at < bytes; ++at) {
    loose[2 * at] = packed[at] & 0xF;
    loose[2 * at + 1] = packed[at] >> 4;
  }
}

void find_maxima(const float* values, std::size_t count, std::size_t block, float* maxima) {
  for (std::size_t at = 0; at < count; ++maxima) {
    const std::size_t end = std::min(count, at + block);
    Ints lanes = all(0);
    for (; at + kLanes <= end; at += kLanes) {
      lanes = hn::Max(lanes, magnitude_bits(hn::LoadU(kFloats, values + at)));
    }
    std::int32_t most = hn::GetLane(hn::MaxOfLanes(kInts, lanes));
    for (; at < end; ++at) most = std::max(most, std::bit_cast<std::int32_t>(values[at]) & kMagnitudeField);
    *maxima = std::bit_cast<float>(most);
  }
}

}  // namespace
}  // namespace racktwin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace racktwin {
namespace {

static_assert(std::endian::native == std::endian::little, "codes are stored as checkpoints hold them");

HWY_EXPORT(encode_vectors);
HWY_EXPORT(decode_vectors);
HWY_EXPORT(pack_nibbles);
HWY_EXPORT(unpack_nibbles);
HWY_EXPORT(find_maxima);

constexpr std::size_t kGroup = BlockFactors::kMultiple;

// Room for `count` 4-bit codes at one a byte, and for the odd one's partner.
std::uint8_t* loose_codes(std::size_t count) {
  thread_local std::vector<std::uint8_t> codes;
  if (codes.size() <= count) codes.resize(count + 1);
  codes[count] = 0;
  return codes.data();
}

}  // namespace

const ElementTraits& traits(Element element) {
  return HWY_NAMESPACE::kElements[static_cast<std::size_t>(element)];
}

std::size_t packed_bytes(Element element, std::size_t count) {
  return divide_up<std::size_t>(count * traits(element).bits, 8);
}

void encode(Element element, std::span<const float> values, std::uint8_t* codes, BlockFactors scale) {
  const bool nibbles = traits(element).bits == 4;
  const std::size_t width = packed_bytes(element, 1);
  const std::size_t rest = values.size() % kGroup;
  const std::size_t body = values.size() - rest;
  std::uint8_t* whole = nibbles ? loose_codes(values.size()) : codes;
  HWY_DYNAMIC_DISPATCH(encode_vectors)(element, values.data(), body, whole, scale);
  if (rest > 0) {
    std::array<float, kGroup> padded{};
    std::array<std::uint8_t, sizeof(padded)> last{};
    std::ranges::copy(values.last(rest), padded.begin());
    scale.factors += body / scale.block;
    HWY_DYNAMIC_DISPATCH(encode_vectors)(element, padded.data(), kGroup, last.data(), scale);
    std::memcpy(whole + body * width, last.data(), rest * width);
  }
  if (nibbles) HWY_DYNAMIC_DISPATCH(pack_nibbles)(whole, packed_bytes(element, values.size()), codes);
}

void decode(Element element, const std::uint8_t* codes, std::span<float> values, BlockFactors scale) {
  if (traits(element).bits == 4) {
    std::uint8_t* loose = loose_codes(values.size());
    HWY_DYNAMIC_DISPATCH(unpack_nibbles)(codes, packed_bytes(element, values.size()), loose);
    codes = loose;
  }
  const std::size_t width = packed_bytes(element, 1);
  const std::size_t rest = values.size() % kGroup;
  const std::size_t body = values.size() - rest;
  HWY_DYNAMIC_DISPATCH(decode_vectors)(element, codes, body, values.data(), scale);
  if (rest > 0) {
    std::array<float, kGroup> last{};
    std::array<std::uint8_t, sizeof(last)> padded{};
    std::memcpy(padded.data(), codes + body * width, rest * width);
    scale.factors += body / scale.block;
    HWY_DYNAMIC_DISPATCH(decode_vectors)(element, padded.data(), kGroup, last.data(), scale);
    std::copy_n(last.begin(), rest, values.last(rest).begin());
  }
}

void block_maxima(std::span<const float> values, std::size_t block, float* maxima) {
  HWY_DYNAMIC_DISPATCH(find_maxima)(values.data(), values.size(), block, maxima);
}

float largest_magnitude(std::span<const float> values) {
  float most = 0;
  block_maxima(values, BlockFactors::kWhole, &most);
  return most;
}

}  // namespace racktwin
#endif
