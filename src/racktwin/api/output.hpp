#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "racktwin/core/units.hpp"

namespace racktwin {

// A result's JSON form, with keys in the order that they were set. Keys are snake_case and end in their unit.
using ResultJson = nlohmann::ordered_json;

// The text of a whole result: `body` under "schema": 1.
std::string json_document(const ResultJson& body);

// A size as a JSON integer.
std::int64_t whole_bytes(Bytes size);

// To nine significant digits, which hides the noise of unit conversions.
double rounded(double value);

}  // namespace racktwin
