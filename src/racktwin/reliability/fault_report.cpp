#include "racktwin/reliability/fault_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "racktwin/core/text.hpp"

namespace racktwin {

std::string name_workers(std::vector<int> workers) {
  std::ranges::sort(workers);
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < workers.size(); first = ++last) {
    while (last + 1 < workers.size() && workers[last + 1] == workers[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(workers[first])
                                 : fmt::format("{}-{}", workers[first], workers[last]));
  }
  return fmt::format("{} {}", workers.size() == 1 ? "worker" : "workers", join(runs, ", "));
}

}  // namespace racktwin
