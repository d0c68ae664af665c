#include "racktwin/numerics/element.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "racktwin/numerics/vector_targets.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using Codes = std::vector<std::uint8_t>;
using Values = std::vector<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Codes encoded(Element element, const Values& values) {
  Codes codes(packed_bytes(element, values.size()));
  encode(element, values, codes.data());
  return codes;
}

Values decoded(Element element, const Codes& codes) {
  Values values(codes.size() * 8 / traits(element).bits);
  decode(element, codes.data(), values);
  return values;
}

TEST(Element, TiesGoToTheEvenCodeAndLargeValuesSaturate) {
  for_each_vector_target([](std::string_view target) {
    SCOPED_TRACE(target);
    EXPECT_EQ(decoded(Element::e2m1, encoded(Element::e2m1, {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -99})),
              (Values{0, 1, 1, 2, 2, 4, 4, -6}));
    EXPECT_EQ(encoded(Element::e4m3, {17, 19, 0x1p-10, 0x1.8p-9, 464, -kInfinity}),
              (Codes{0x58, 0x5A, 0x00, 0x02, 0x7E, 0xFE}));
    EXPECT_EQ(encoded(Element::e5m2, {61440, 0x1p-16}), (Codes{0x7B, 0x01}));
    EXPECT_EQ(encoded(Element::e8m0, {1.4, 1.5, 0}), (Codes{0x7F, 0x80, 0x00}));
    EXPECT_EQ(encoded(Element::bf16, {0x1.01p0, 0x1.03p0}), (Codes{0x80, 0x3F, 0x82, 0x3F}));
    EXPECT_EQ(encoded(Element::fp16, {-1e6}), (Codes{0xFF, 0xFB}));
  });
}

TEST(Element, TheFirstOfAPairIsTheLowNibble) {
  EXPECT_EQ(encoded(Element::e2m1, {0.5, -6, 3}), (Codes{0xF1, 0x05}));
  EXPECT_EQ(encoded(Element::int4, {-8, 7.9, 0.5, 1.5}), (Codes{0xF0, 0xA8}));
  EXPECT_EQ(encoded(Element::int8, {-300, 127.6, -1.5, 2.5}), (Codes{0x80, 0x7F, 0xFE, 0x02}));
}

TEST(Element, SpecialCodesDecode) {
  EXPECT_TRUE(std::isnan(decoded(Element::e4m3, {0xFF})[0]));
  EXPECT_TRUE(std::isnan(decoded(Element::e8m0, {0xFF})[0]));
  EXPECT_EQ(decoded(Element::e5m2, {0xFC}), Values{-kInfinity});
  EXPECT_EQ(decoded(Element::e8m0, {0x00, 0xFE}), (Values{0x1p-127, 0x1p127}));
}

TEST(Element, TheLargestMagnitudeSeesNanAnywhere) {
  for (std::size_t place = 0; place < 37; ++place) {
    Values values(37, 1);
    values[place] = -3;
    EXPECT_EQ(largest_magnitude(values), 3);
    values[place] = std::nanf("");
    EXPECT_TRUE(std::isnan(largest_magnitude(values)));
  }
}

}  // namespace
}  // namespace racktwin
