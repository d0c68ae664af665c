#include "racktwin/questions/serving_intervals.hpp"

#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

ServingIntervals read_intervals(const std::string& file, std::string_view name) {
  const Settings table = open_settings("measured", "table", file).table(name);
  const auto interval = [&](std::string_view key) {
    return Interval{table.table(key).number("low", 0.01, 1), table.table(key).number("high", 1, 100)};
  };
  return {interval("tpot"), interval("ttft"), interval("output"), table.number("resolution", 0, 1)};
}

std::string lines_of(const ServingIntervals& intervals) {
  const auto line = [](std::string_view key, Interval interval) {
    return fmt::format("{} = {{ low = {:.3f}, high = {:.3f} }}\n", key, interval.low, interval.high);
  };
  return line("tpot", intervals.tpot) + line("ttft", intervals.ttft) + line("output", intervals.output) +
         fmt::format("resolution = {:.3f}\n", intervals.resolution);
}

}  // namespace

const ServingIntervals& stored_intervals(bool is_extrapolated, Software software) {
  const auto read = [](std::string_view name) {
    return std::array{read_intervals(measured_file("intervals", Software::cuda), name),
                      read_intervals(measured_file("intervals", Software::rocm), name)};
  };
  static const std::array kMeasured = read("measured");
  static const std::array kExtrapolated = read("extrapolated");
  return (is_extrapolated ? kExtrapolated : kMeasured)[static_cast<std::size_t>(software)];
}

std::string to_toml(const ServingIntervals& measured, const ServingIntervals& extrapolated) {
  return fmt::format(
      "# Written by racktwin-fit-engines: the 10th and 90th percentiles of measured / predicted, on runs "
      "left out.\n"
      "# resolution is the 80th percentile of the error in the ratio of two deployments' TPOT.\n"
      "format = 1\n\n[measured]  # leaving out whole deployments\n{}\n"
      "[extrapolated]  # leaving out whole models, where that is wider\n{}",
      lines_of(measured), lines_of(extrapolated));
}

const ServingIntervals& long_context_intervals() {
  static const ServingIntervals kIntervals = read_intervals("intervals-agents", "measured");
  return kIntervals;
}

std::string long_context_toml(const ServingIntervals& intervals) {
  return "# Written by racktwin-fit-agents: as intervals.toml, for contexts beyond those of the engines' "
         "fit.\n"
         "format = 1\n\n[measured]  # leaving out whole deployments\n" +
         lines_of(intervals);
}

}  // namespace racktwin
