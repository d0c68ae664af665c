#include "racktwin/numerics/quantize.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "racktwin/core/random.hpp"
#include "racktwin/numerics/delayed_scaling.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using Codes = std::vector<std::uint8_t>;
using Values = std::vector<float>;

constexpr std::array kScaled = {Format::fp8,   Format::fp8_block, Format::mxfp8, Format::nvfp4,
                                Format::mxfp4, Format::int4,      Format::int8};

Values gaussian(std::size_t count) {
  Random random(1, "quantize");
  Values values(count);
  for (float& value : values) value = static_cast<float>(random.normal());
  return values;
}

Values after_round_trip(Values values, std::size_t columns, const Quantization& how) {
  round_trip({values.data(), values.size() / columns, columns}, how);
  return values;
}

TEST(Quantize, Int8HasOneScaleForEachRow) {
  // The rows' largest magnitudes are 127 and 127 / 4, so the scales are exact.
  const Values rows = {127, -0.5, 1.5, -126.5, -31.75, 0.125, 0.375, 10.1, 0, 0, 0, 0};
  for (const Operand operand : {Operand::weights, Operand::activations}) {
    const Quantized packed = quantize({rows.data(), 3, 4}, {Format::int8, operand});
    EXPECT_EQ(packed.elements, (Codes{0x7F, 0, 2, 0x82, 0x81, 0, 2, 40, 0, 0, 0, 0}));
    EXPECT_EQ(packed.scales.size(), 3 * sizeof(float));
    EXPECT_EQ(after_round_trip(rows, 4, packed.how),
              (Values{127, 0, 2, -126, -31.75, 0, 0.5, 10, 0, 0, 0, 0}));
  }
}

TEST(Quantize, Nvfp4GivesTheBytesThatFourLibrariesAgreeOn) {
  const Values block = {0, .1, -.2, .3, .45, -.6, .8, 1, -1.2, 1.5, 1.9, -2.2, 2.6, 3, -3.3, 3.9};
  for (const auto variant : {Nvfp4Variant::transformer_engine, Nvfp4Variant::torchao}) {
    const Quantized packed = quantize({block.data(), 1, 16},
                                      {.format = Format::nvfp4, .tensor_amax = 10, .nvfp4_variant = variant});
    EXPECT_EQ(packed.scales, Codes{0x73});
    EXPECT_EQ(packed.elements, (Codes{0x00, 0x19, 0xA1, 0x32, 0x4C, 0xD5, 0x66, 0x7F}));
  }
}

TEST(Quantize, MxRulesRoundTheScaleAtDifferentPlaces) {
  const Values maxima = {5, 6.5, 7, 0};
  const auto scales = [&](MxRule rule) {
    return quantize({maxima.data(), 4, 1}, {.format = Format::mxfp4, .mx_rule = rule}).scales;
  };
  EXPECT_EQ(scales(MxRule::floor), (Codes{127, 127, 127, 0}));
  EXPECT_EQ(scales(MxRule::even), (Codes{127, 127, 128, 0}));
  EXPECT_EQ(scales(MxRule::round_up), (Codes{127, 128, 128, 0}));
  EXPECT_EQ(scales(MxRule::ceil), (Codes{128, 128, 128, 0}));
}

TEST(Quantize, TakesTheBytesThatCostCharges) {
  const Values values = gaussian(256 * 384);
  for (const Format format : kScaled) {
    const Quantized packed = quantize({values.data(), 256, 384}, {format});
    const Bytes uncounted(format == Format::int8 ? 256 * sizeof(float) : 0);
    EXPECT_EQ(Bytes(packed.elements.size() + packed.scales.size()),
              bytes_per_element(format) * (256.0 * 384) + uncounted);
  }
}

TEST(Quantize, ShortBlocksBehaveAsIfPaddedWithZeros) {
  constexpr std::size_t kRows = 300;
  constexpr std::size_t kColumns = 277;
  Values padded = gaussian(384 * 384);
  for (std::size_t at = 0; at < padded.size(); ++at) {
    if (at / 384 >= kRows || at % 384 >= kColumns) padded[at] = 0;
  }
  for (const Format format : kScaled) {
    SCOPED_TRACE(name_of(format));
    const Values expected = after_round_trip(padded, 384, {format});
    Values unpacked(padded.size());
    dequantize(quantize({padded.data(), kRows, kColumns, 384}, {format}),
               {unpacked.data(), kRows, kColumns, 384});
    EXPECT_TRUE(unpacked == expected);
    Values in_place = padded;
    round_trip({in_place.data(), kRows, kColumns, 384}, {format});
    EXPECT_TRUE(in_place == expected);
  }
}

TEST(Quantize, ShardsThatShareTheTensorsMaximumEqualTheWhole) {
  for (const Format format : {Format::fp8, Format::nvfp4}) {
    Values values = gaussian(8 * 96);
    const Values whole = after_round_trip(values, 96, {format});
    const Matrix matrix{values.data(), 8, 96};
    const Quantization how{.format = format, .tensor_amax = largest_magnitude(matrix)};
    round_trip(matrix.slice_columns(0, 32), how);
    round_trip(matrix.slice_columns(32, 64), how);
    EXPECT_EQ(values, whole);
  }
}

TEST(Quantize, ZerosAndExtremesStayFinite) {
  for (const Format format : kScaled) {
    for (const float value : {0.0F, 1e-44F, 1e-37F, 1e37F}) {
      EXPECT_NEAR(after_round_trip({value, 0}, 2, {format})[0], value, std::max(0.25 * value, 1e-37))
          << name_of(format);
    }
    EXPECT_TRUE(quantize({}, {format}).elements.empty());
  }
}

TEST(Quantize, RefusesWhatHasNoScale) {
  for (const Format format : kScaled) {
    for (const float bad : {std::nanf(""), HUGE_VALF}) {
      const Quantization how{.format = format, .tensor_amax = 1};
      EXPECT_TRUE(testing::refuses([&] { after_round_trip({1, 2, 3, bad}, 2, how); }, "NaN or infinite"));
    }
  }
}

TEST(DelayedScaling, ASpikeSaturatesOnceAndIsForgottenWithTheHistory) {
  DelayedScaling scaling(Element::e4m3, 2);
  EXPECT_EQ(scaling.scale(), 1);
  scaling.record(7);
  float spike = 28;
  scaling.round_trip({&spike, 1, 1});
  EXPECT_EQ(spike, 7);
  for (const auto& [amax, scale] : {std::pair(28, 16), {14, 16}, {0, 32}, {0, 32}}) {
    scaling.record(amax);
    EXPECT_EQ(scaling.scale(), scale);
  }
}

}  // namespace
}  // namespace racktwin
