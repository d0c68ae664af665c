#include "cli/site_power_report.hpp"

#include "cli/terminal.hpp"

namespace racktwin::cli {

void print_site_power(const SitePlanResult& result) {
  for (const CapSweep& sweep : result.sweeps) {
    const CapChoice& best = sweep.caps[sweep.best];
    if (best.output == PerSecond()) continue;
    print_heading(fmt::format("{} of {}: {} racks capped at {:.0f} W give {} tok/s", show(result.site_power),
                              sweep.system, show_count(best.racks), best.cap.value(),
                              show(best.output.value())));
    TextTable table("lrrrrrrr");
    table.header({"", "cap", "racks", "GPUs", "at the cap", "mean draw", "tok/s/GPU", "tok/s"});
    for (const CapChoice& choice : sweep.caps) {
      const bool has_plan = choice.output > PerSecond();
      table.row({&choice == &best ? "*" : "", fmt::format("{:.0f} W", choice.cap.value()),
                 show_count(choice.racks), show_count(choice.gpus), show(choice.provisioned),
                 has_plan ? show(choice.drawn) : "",
                 has_plan ? show(choice.output.value() / static_cast<double>(choice.gpus)) : "",
                 has_plan ? show(choice.output.value()) : "no plan"});
    }
    print(table.text());
    print(
        dim("  Copies of the plan above, provisioned for every GPU at its cap. Cooling and brief peaks are "
            "extra;\n  `racktwin site` counts them. More racks cost more: this is the most output, not the "
            "cheapest.\n"));
  }
}

}  // namespace racktwin::cli
