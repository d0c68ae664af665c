#include "racktwin/serving/targets.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {

Target parse_target(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {parse_positive<Seconds>(text)};
  Target target{parse_positive<Seconds>(text.substr(colon + 1))};
  const std::string statistic = lower_case(trim(text.substr(0, colon)));
  if (statistic == "mean") return target;
  const bool is_percentile = statistic.size() > 1 && statistic.starts_with('p');
  target.percentile = statistic == "median" ? 50 : (is_percentile ? parse_number(statistic.substr(1)) : 0);
  if (*target.percentile <= 0 || *target.percentile > 100) {
    throw InputError("{} names no statistic; write it like 2s or p99:2s", quote(text));
  }
  return target;
}

std::string to_string(const Target& target) {
  const std::string limit = target.limit >= kSecond ? fmt::format("{:.9g}s", target.limit / kSecond)
                                                    : fmt::format("{:.9g}ms", target.limit / kMillisecond);
  return target.percentile ? fmt::format("p{}:{}", *target.percentile, limit) : limit;
}

}  // namespace racktwin
