#include "racktwin/questions/mlperf_rows.hpp"

#include <algorithm>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin {

bool describes_mlperf(const TableReader& row) {
  return row.has("scenario") && row.has("dataset_size");
}

std::vector<std::pair<std::string, std::string>> mlperf_options(const TableReader& row) {
  const Settings datasets = open_settings("tuning", "table", "default").table("mlperf");
  const std::string size = std::to_string(row.count("dataset_size", 1, kMostRequests));
  if (!datasets.has(size) || !row.has("osl"))
    throw Infeasible("{}: the lengths in this MLPerf dataset are not known", row.where());
  const Settings dataset = datasets.table(size);
  std::vector<std::pair<std::string, std::string>> options;
  for (const std::string length : {"isl", "osl"}) {
    const double mean =
        row.has(length) ? row.number(length) : dataset.number("mean_" + length, 1, kLongestSequence);
    options.emplace_back("--" + length, fmt::format("mean={:.0f},{}", mean, dataset.text(length)));
  }
  // Offline, every request is there at the start.
  if (same_name(row.text("scenario"), "offline"))
    options.emplace_back("--concurrency",
                         std::to_string(std::min(row.count("requests", 1, kMostRequests), kMostClients)));
  return options;
}

}  // namespace racktwin
