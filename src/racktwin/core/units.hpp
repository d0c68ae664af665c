#pragma once

#include <compare>

namespace racktwin {

// A double whose type carries its exponents of byte, flop, second, joule and dollar.
// A product or ratio without a dimension is a plain double.
template <int Byte, int Flop, int Second, int Joule, int Dollar>
class Quantity {
 public:
  constexpr Quantity() = default;
  constexpr explicit Quantity(double value) : value_(value) {}

  // In the base unit. For another unit, divide by it: `time / kMillisecond`.
  constexpr double value() const { return value_; }

  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }
  constexpr Quantity& operator*=(double factor) { return *this = *this * factor; }
  friend constexpr Quantity operator+(Quantity a, Quantity b) { return Quantity(a.value_ + b.value_); }
  friend constexpr Quantity operator-(Quantity a, Quantity b) { return Quantity(a.value_ - b.value_); }
  friend constexpr Quantity operator*(Quantity a, double b) { return Quantity(a.value_ * b); }
  friend constexpr Quantity operator*(double a, Quantity b) { return Quantity(a * b.value_); }
  friend constexpr Quantity operator/(Quantity a, double b) { return Quantity(a.value_ / b); }
  friend constexpr auto operator/(double a, Quantity b) {
    return Quantity<-Byte, -Flop, -Second, -Joule, -Dollar>(a / b.value_);
  }
  friend constexpr auto operator<=>(Quantity, Quantity) = default;

 private:
  double value_ = 0;
};

template <int... Exponents>
constexpr auto with_dimension(double value) {
  if constexpr (((Exponents == 0) && ...)) {
    return value;
  } else {
    return Quantity<Exponents...>(value);
  }
}

template <int B1, int F1, int S1, int J1, int D1, int B2, int F2, int S2, int J2, int D2>
constexpr auto operator*(Quantity<B1, F1, S1, J1, D1> a, Quantity<B2, F2, S2, J2, D2> b) {
  return with_dimension<B1 + B2, F1 + F2, S1 + S2, J1 + J2, D1 + D2>(a.value() * b.value());
}

template <int B1, int F1, int S1, int J1, int D1, int B2, int F2, int S2, int J2, int D2>
constexpr auto operator/(Quantity<B1, F1, S1, J1, D1> a, Quantity<B2, F2, S2, J2, D2> b) {
  return with_dimension<B1 - B2, F1 - F2, S1 - S2, J1 - J2, D1 - D2>(a.value() / b.value());
}

using Bytes = Quantity<1, 0, 0, 0, 0>;
using Flops = Quantity<0, 1, 0, 0, 0>;
using Seconds = Quantity<0, 0, 1, 0, 0>;
using Joules = Quantity<0, 0, 0, 1, 0>;
using Dollars = Quantity<0, 0, 0, 0, 1>;
using BytesPerSecond = Quantity<1, 0, -1, 0, 0>;
using FlopsPerSecond = Quantity<0, 1, -1, 0, 0>;
using PerSecond = Quantity<0, 0, -1, 0, 0>;
using Watts = Quantity<0, 0, -1, 1, 0>;
using DollarsPerSecond = Quantity<0, 0, -1, 0, 1>;

inline constexpr Seconds kNanosecond{1e-9};
inline constexpr Seconds kMicrosecond{1e-6};
inline constexpr Seconds kMillisecond{1e-3};
inline constexpr Seconds kSecond{1};
inline constexpr Seconds kHour{3600};
inline constexpr Bytes kByte{1};
inline constexpr Bytes kKibibyte{1024};
inline constexpr Bytes kMebibyte{1024.0 * 1024};
inline constexpr Bytes kGibibyte{1024.0 * 1024 * 1024};
inline constexpr Bytes kGigabyte{1e9};
inline constexpr BytesPerSecond kGigabytePerSecond{1e9};
inline constexpr Watts kKilowatt{1e3};
inline constexpr DollarsPerSecond kDollarPerHour{1 / 3600.0};

}  // namespace racktwin
