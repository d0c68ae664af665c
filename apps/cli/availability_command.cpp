#include "cli/commands.hpp"
#include "cli/fault_report.hpp"
#include "cli/serving_flags.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/availability.hpp"

namespace racktwin::cli {
namespace {

std::string show_share(Estimate share) {
  return fmt::format("{:.4f}% ± {:.4f}", 100 * share.mean, 100 * share.margin);
}

void print_report(const AvailabilityResult& result) {
  const AvailabilityCase& asked = result.asked;
  const Availability& found = asked.availability;
  print(fmt::format("{}\n{} of {} GPUs in use; {} simulated years, with 95% confidence intervals\n\n",
                    bold(fmt::format("{}{} on {}", result.model.empty() ? "" : result.model + " as ",
                                     asked.deployment, asked.system)),
                    show_count(asked.gpus), show_count(asked.cluster_gpus), show_count(found.years)));
  const auto missing = [](Estimate share) {
    return fmt::format("{:.2f} h a year", std::max(0.0, 1 - share.mean) * kYear / kHour);
  };
  TextTable totals("lll");
  totals.row(
      {"Availability", show_share(found.whole), "every worker serves, but for " + missing(found.whole)});
  totals.row({"Partly available", show_share(found.partial),
              "requests are served, but for " + missing(found.partial)});
  totals.row({"Capacity", show_share(found.capacity), "of the workers serve, on average"});
  totals.row({"Stops a year",
              fmt::format("{} ± {}", show(found.stops_per_year.mean), show(found.stops_per_year.margin)),
              fmt::format("each takes {} where working GPUs are at hand", show(result.restart))});
  print(totals.text());

  print_heading("Alternatives");
  TextTable table("lllrrrr");
  table.header({"", "Workers", "System", "GPUs", "Availability", "Capacity", "Stops a year"});
  const auto add_row = [&](const AvailabilityCase& one) {
    table.row({one.name, one.deployment, one.system,
               fmt::format("{} of {}", show_count(one.gpus), show_count(one.cluster_gpus)),
               show_share(one.availability.whole), show_share(one.availability.capacity),
               show(one.availability.stops_per_year.mean)});
  };
  add_row(asked);
  for (const AvailabilityCase& other : result.alternatives) add_row(other);
  print(table.text());
  print_list("Assumptions", result.assumptions);
}

class AvailabilityCommand : public Command {
 public:
  void declare(Flags& flags) override {
    declare_model(flags, request_.model, false);
    deployment_.declare(flags);
    flags.group("Machine");
    declare_system(flags, request_.system);
    declare_budget(flags, request_.budget);
    flags.group("Failures");
    declare_failure_rates(flags, request_.failure_rates);
    flags.add("--link-failure", "POLICY", "What a lost link or switch tray does: degrade (default) or stop",
              [&](const std::string& value) { request_.link_failure = parse_link_failure(value); });
    flags.count("--years", "Years to simulate (default: enough for about 200,000 faults)", request_.years,
                kFewestYears, kMostYears);
  }

  Exit run(const Common& common) override {
    if (request_.model.model.empty())
      common.refuse("has no meaning without a MODEL", {"--precision", "--kv-cache-dtype", "--max-model-len"});
    request_.deployment = deployment_.deployment({});
    request_.seed = common.seed;
    const AvailabilityResult result = availability(request_);
    common.deliver(result, [&] { print_report(result); });
    return Exit::answered;
  }

 private:
  AvailabilityRequest request_;
  DeploymentFlags deployment_;
};

}  // namespace

const CommandEntry kAvailabilityCommand = {
    "availability", "Simulate years of failures and repairs, and the worth of spares",
    "racktwin availability deepseek-r1 --workers 2xdep32", make_command<AvailabilityCommand>};

}  // namespace racktwin::cli
