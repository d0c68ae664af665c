#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>
#include <vector>

#include "racktwin/workload/trace/trace.hpp"
#include "support/support.hpp"

namespace racktwin::testing {

using Times = std::vector<double>;

struct Read {
  std::vector<Arrival> arrivals;
  Times times;
  std::string text;  // "time:input:output " for each
  TraceSummary summary;
};

inline Read read_file_as_trace(const TraceOptions& options) {
  TraceReader reader(options);
  reader.next();
  reader.rewind();
  Read result{.summary = reader.summary()};
  while (auto arrival = reader.next()) {
    result.times.push_back(arrival->time / kSecond);
    result.text += fmt::format("{}:{}:{} ", result.times.back(), arrival->input, arrival->output);
    result.arrivals.push_back(std::move(*arrival));
  }
  return result;
}

inline Read read(const std::string& contents, TraceOptions options = {}) {
  const ScratchFolder folder;
  options.path = folder.write("trace", contents);
  return read_file_as_trace(options);
}

inline ::testing::AssertionResult refused(const std::string& contents, std::string_view part,
                                          const TraceOptions& options = {}) {
  return refuses([&] { read(contents, options); }, part);
}

}  // namespace racktwin::testing
