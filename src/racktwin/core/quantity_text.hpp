#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "racktwin/core/units.hpp"

// Quantities as people type and read them. Parsers throw InputError; `with_origin` adds the origin.
namespace racktwin {

// A finite number without a unit.
double parse_number(std::string_view text);

// A whole number in [least, most]. As in vLLM, 8k is 8,000 and 8K is 8,192.
std::int64_t parse_count(std::string_view text, std::int64_t least, std::int64_t most);

// A share in [0, 1], written 0.9 or 90%.
double parse_fraction(std::string_view text);

// A quantity of zero or more with its unit: 20ms, 8GiB, 400Gb/s, 2.5PFLOP/s, 1000W, 500/s.
// Defined for Seconds, Bytes, BytesPerSecond, FlopsPerSecond, Watts and PerSecond.
template <typename Q>
Q parse_quantity(std::string_view text);

// The same, above zero.
template <typename Q>
Q parse_positive(std::string_view text);

// About three significant digits, with thousands separated: 0.123, 12.3, 12,345.
std::string show(double number);
std::string show_count(std::int64_t count);
std::string show_percent(double share);
std::string show(Seconds time);
std::string show(Bytes size);
std::string show(BytesPerSecond rate);
std::string show(FlopsPerSecond rate);
std::string show(Watts power);

}  // namespace racktwin
