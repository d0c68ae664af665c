#include "racktwin/questions/serving_intervals.hpp"

#include <algorithm>

#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

constexpr std::array<const char*, kIntervals.size()> kIntervalKeys = {
    "tpot", "ttft", "output", "tpot_p90", "tpot_p99", "ttft_p90", "ttft_p99"};

ServingIntervals read_intervals(const Settings& table) {
  ServingIntervals intervals{.resolution = table.number("resolution", 0, 10)};
  for (std::size_t at = 0; at < kIntervals.size(); ++at) {
    const Settings ends = table.table(kIntervalKeys[at]);
    intervals.*kIntervals[at] = {ends.number("low", 0.01, 1), ends.number("high", 1, 100)};
  }
  return intervals;
}

std::string lines_of(const ServingIntervals& intervals) {
  std::string lines;
  for (std::size_t at = 0; at < kIntervals.size(); ++at) {
    const auto [low, high] = intervals.*kIntervals[at];
    lines += fmt::format("{} = {{ low = {:.3f}, high = {:.3f} }}\n", kIntervalKeys[at], low, high);
  }
  return lines + fmt::format("resolution = {:.3f}\n", intervals.resolution);
}

std::string tables_of(const char* name, const IntervalsByKind& all) {
  std::string text;
  for (std::size_t kind = 0; kind < all.size(); ++kind)
    text += fmt::format("\n[{}.{}]\n{}", name, kRunKindNames[kind], lines_of(all[kind]));
  return text;
}

}  // namespace

RunKind run_kind(const Service& service) {
  const auto is_compressed = [](const Block& block) {
    return std::holds_alternative<CompressedAttention>(block.shape);
  };
  const bool speculates = service.options.spec_tokens > 0;
  if (std::ranges::any_of(service.model.blocks, is_compressed))
    return speculates ? RunKind::both : RunKind::compressed_attention;
  return speculates ? RunKind::speculating : RunKind::plain;
}

const ServingIntervals& stored_intervals(bool is_extrapolated, Software software, RunKind kind) {
  const auto read = [](std::string_view name) {
    std::array<IntervalsByKind, 2> all;
    for (const Software each : {Software::cuda, Software::rocm}) {
      const Settings kinds = open_settings("measured", "table", measured_file("intervals", each)).table(name);
      std::ranges::transform(kRunKindNames, all[static_cast<std::size_t>(each)].begin(),
                             [&](const char* own) { return read_intervals(kinds.table(own)); });
    }
    return all;
  };
  static const std::array kMeasured = read("measured");
  static const std::array kExtrapolated = read("extrapolated");
  return (is_extrapolated ? kExtrapolated
                          : kMeasured)[static_cast<std::size_t>(software)][static_cast<std::size_t>(kind)];
}

std::string to_toml(const IntervalsByKind& measured, const IntervalsByKind& extrapolated) {
  return "# Written by racktwin-fit-engines: the 80% intervals of measured / predicted, on runs left out.\n"
         "# `measured` leaves out whole deployments, and `extrapolated` whole models, where that is wider.\n"
         "# resolution is the 80th percentile of the error in the ratio of two deployments' TPOT.\nformat = "
         "1\n" +
         tables_of("measured", measured) + tables_of("extrapolated", extrapolated);
}

const ServingIntervals& long_context_intervals() {
  static const ServingIntervals kAgents =
      read_intervals(open_settings("measured", "table", "intervals-agents").table("measured"));
  return kAgents;
}

std::string long_context_toml(const ServingIntervals& intervals) {
  return "# Written by racktwin-fit-agents: as intervals.toml, for contexts beyond those of the engines' "
         "fit.\n"
         "format = 1\n\n[measured]  # leaving out whole deployments\n" +
         lines_of(intervals);
}

}  // namespace racktwin
