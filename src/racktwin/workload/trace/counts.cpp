#include "racktwin/workload/trace/counts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "racktwin/workload/trace/sorted_rows.hpp"

namespace racktwin::trace {
namespace {

// Returns what is wrong with the count, or nothing. A total of `requests` must give each a length.
std::string_view read_count(const RowSource& source, Field field, std::int64_t& count,
                            std::int64_t requests = 1) {
  const auto number = source.number(field);
  if (!number) return source.text(field).empty() ? "missing" : "unreadable";
  if (*number < 0) return "negative";
  if (*number > 1.0 * kLongestLength * static_cast<double>(requests)) return "over 100,000,000";
  count = static_cast<std::int64_t>(*number);
  if (static_cast<double>(count) != *number) return "not a whole number";
  return count < requests ? "zero" : "";
}

}  // namespace

std::string Counts::read(const RowSource& source, bool has_turns) {
  if (has_turns) {
    const bool has_totals = source.columns().has(Field::requests);
    if (const auto fault = has_totals ? read_count(source, Field::requests, requests) : ""; !fault.empty())
      return fmt::format("count of requests is {}", fault);
    for (const auto& [field, count, name] :
         {std::tuple(Field::cache_read, &cache_read, "cached tokens"),
          std::tuple(Field::cache_written, &cache_written, "cached tokens"),
          std::tuple(Field::images, &images, "images"),
          std::tuple(Field::image_tokens, &image_tokens, "image tokens")}) {
      const auto fault = source.text(field).empty() ? "" : read_count(source, field, *count, requests);
      if (!fault.empty() && fault != "zero") return fmt::format("count of {} is {}", name, fault);
    }
  }
  if (const auto fault = read_count(source, Field::input, input, requests);
      !fault.empty() &&
      (fault != "zero" || std::max({cache_read, cache_written, images, image_tokens}) < requests))
    return fmt::format("input length is {}", fault);
  if (const auto fault = read_count(source, Field::output, output, requests); !fault.empty())
    return fmt::format("output length is {}", fault);
  return {};
}

}  // namespace racktwin::trace
