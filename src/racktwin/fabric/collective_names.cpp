#include "racktwin/fabric/collective_names.hpp"

#include <array>
#include <string>
#include <vector>

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

constexpr std::array<std::string_view, 6> kCollectives{"all_reduce", "all_gather", "reduce_scatter",
                                                       "alltoall",   "broadcast",  "sendrecv"};
constexpr std::array<std::string_view, 5> kAlgorithms{"direct", "ring", "tree", "in_switch", "hierarchical"};

}  // namespace

std::string_view name_of(Collective op) {
  return kCollectives[static_cast<std::size_t>(op)];
}

std::string_view name_of(Algorithm algorithm) {
  return kAlgorithms[static_cast<std::size_t>(algorithm)];
}

Collective parse_collective(std::string_view text) {
  constexpr std::string_view kSuffix = "_perf";
  if (text.ends_with(kSuffix)) text.remove_suffix(kSuffix.size());
  const std::vector<std::string> names(kCollectives.begin(), kCollectives.end());
  return static_cast<Collective>(find_name("operation", text, names));
}

Algorithm parse_algorithm(std::string_view text) {
  if (same_name(text, "nvls")) return Algorithm::in_switch;
  if (same_name(text, "nvlstree")) return Algorithm::hierarchical;
  const std::vector<std::string> names(kAlgorithms.begin(), kAlgorithms.end());
  return static_cast<Algorithm>(find_name("algorithm", text, names));
}

double bus_factor(Collective op, int ranks) {
  if (op == Collective::broadcast || op == Collective::sendrecv) return 1;
  return (op == Collective::all_reduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

}  // namespace racktwin
