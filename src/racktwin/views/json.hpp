#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "racktwin/core/units.hpp"
#include "racktwin/io/json.hpp"

namespace racktwin {

// Results' JSON. Keys are snake_case and end in their unit.

// The text of a whole result: `body` under "schema": 1.
std::string json_document(const Json& body);

// A size as a JSON integer.
std::int64_t whole_bytes(Bytes size);

// To nine significant digits, which hides the noise of unit conversions.
double rounded(double value);
Json rounded(std::optional<double> value);
template <typename Q>
Json in_units(const std::optional<Q>& quantity, Q unit) {
  return quantity ? Json(rounded(*quantity / unit)) : Json();
}
Json or_null(const std::string& text);

}  // namespace racktwin

// An empty optional is null.
template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(racktwin::Json& json, const std::optional<Value>& value) {
    if (value) json = *value;
  }
};
