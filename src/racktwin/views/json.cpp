#include "racktwin/views/json.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

namespace racktwin {

std::string json_document(const Json& body) {
  Json document = {{"schema", 1}};
  document.update(body);
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::int64_t whole_bytes(Bytes size) {
  constexpr double kLargest = 9e18;
  return std::llround(std::min(size.value(), kLargest));
}

double rounded(double value) {
  return std::strtod(fmt::format("{:.9g}", value).c_str(), nullptr);
}

Json rounded(std::optional<double> value) {
  return value ? Json(rounded(*value)) : Json();
}

Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

}  // namespace racktwin
