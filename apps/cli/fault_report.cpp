#include "cli/fault_report.hpp"

#include <cmath>

#include "cli/terminal.hpp"

namespace racktwin::cli {
namespace {

constexpr std::size_t kMostEventsShown = 100;
constexpr std::size_t kMostSamplesShown = 12;

std::string show_clock_time(Seconds time) {
  return fmt::format("{:.1f} s", time.value());
}

void print_heat(const std::vector<HeatSample>& heat) {
  if (heat.empty()) return;
  print_heading("GPU temperatures");
  TextTable table("rrrr");
  table.header({"Time", "Rack", "GPU", "Clock"});
  const std::size_t stride = divide_up(heat.size(), kMostSamplesShown);
  for (std::size_t at = 0; at < heat.size(); ++at) {
    const HeatSample& sample = heat[at];
    const bool trips = sample.clock == 0 && at > 0 && heat[at - 1].clock > 0;
    if (at % stride != 0 && at + 1 != heat.size() && !trips) continue;
    table.row({show_clock_time(sample.time), std::to_string(sample.rack),
               fmt::format("{:.1f} C", sample.gpu_celsius),
               sample.clock == 0 ? "off" : show_percent(sample.clock)});
  }
  print(table.text());
}

}  // namespace

void declare_failure_rates(Flags& flags, std::string& rates) {
  flags.text("--failure-rates", "FILE", "Your own failure rates, repair times and retries, in TOML", rates);
}

void print_faults(const ServingResult& result) {
  if (!result.faults) return;
  const FaultReport& report = *result.faults;
  print_heading("Faults");
  TextTable table("rl");
  for (std::size_t at = 0; at < std::min(report.events.size(), kMostEventsShown); ++at) {
    const FaultEvent& event = report.events[at];
    const bool is_late = event.is_after_run && event.kind != "not_reached";
    table.row({show_clock_time(event.time), event.text + (is_late ? " (after the run)" : "")});
  }
  if (report.events.size() > kMostEventsShown) table.row({"", "and more, which --json lists"});
  print(table.text());
  print(fmt::format(
      "  Requests interrupted: {}; completed on a retry: {}; lost: {}. Workers stopped at the end: {}.\n",
      show_count(report.interrupted), show_count(report.completed_on_retry),
      show_count(std::llround(result.measurement.lost())), show_count(report.stopped_at_end)));
  print_heat(report.heat);
}

}  // namespace racktwin::cli
