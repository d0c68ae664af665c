#include "racktwin/api/output.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

namespace racktwin {

std::string json_document(const ResultJson& body) {
  ResultJson document = {{"schema", 1}};
  document.update(body);
  return document.dump(2, ' ', false, ResultJson::error_handler_t::replace) + '\n';
}

std::int64_t whole_bytes(Bytes size) {
  constexpr double kLargest = 9e18;
  return std::llround(std::min(size.value(), kLargest));
}

double rounded(double value) {
  return std::strtod(fmt::format("{:.9g}", value).c_str(), nullptr);
}

}  // namespace racktwin
