#include "cli/commands.hpp"
#include "cli/fault_report.hpp"
#include "cli/launch_flags.hpp"
#include "cli/serving_flags.hpp"
#include "cli/serving_report.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/estimate.hpp"

namespace racktwin::cli {
namespace {

void print_report(const EstimateResult& result) {
  print(fmt::format("{}\n{}; {}\n\n", bold(describe(result.context)), describe(result.deployment),
                    describe(result.load)));
  print_latencies(result);
  print("\n");
  print_totals(result);
  print_faults(result);
  print_pools(result);
  print_list("Assumptions", result.assumptions);
}

class EstimateCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("--table", "FILE", "Answer every row of a CSV table; --system and --engine fill empty cells",
               table_);
    declare_model(flags, request_.setup.model, false);
    deployment_.declare(flags);
    launch_.declare_reading(flags);
    declare_load(flags, request_.load);
    declare_targets(flags, request_.setup.targets);
    flags.group("Machine");
    declare_system(flags, request_.system);
    declare_machine(flags, request_.setup);
    declare_failure_rates(flags, request_.failure_rates);
    engine_.declare(flags, request_.setup);
    launch_.declare_export(flags, "this deployment");
  }

  Exit run(const Common& common) override {
    common.refuse_both("--sessions", "--concurrency");
    if (!table_.empty()) {
      common.allow_only("--table", {"--system", "--engine"});
      const auto progress = [](double done) { show_progress("Estimating", done); };
      return print_table(estimate_table(table_, request_.system, request_.setup.engine, progress), common);
    }
    launch_.check(common);
    request_.load.seed = common.seed;
    if (request_.setup.model.model.empty() && !launch_.reads())
      throw InputError("MODEL is missing; for example: {}", kEstimateCommand.example);
    if (launch_.reads()) {
      launch_.read_into(request_, engine_.limits(), deployment_.replicas(), common);
    } else {
      request_.deployment = deployment_.deployment(engine_.limits());
    }

    const EstimateResult result = estimate(request_);
    launch_.write(request_, result);
    launch_.deliver(common, [&] { return to_json(result); }, [&] { print_report(result); });
    return verdict(result);
  }

 private:
  EstimateRequest request_;
  DeploymentFlags deployment_;
  EngineFlags engine_;
  LaunchFlags launch_;
  std::string table_;
};

}  // namespace

const CommandEntry kEstimateCommand = {
    "estimate", "Predict one deployment under one load",
    "racktwin estimate llama-3.1-70b --workers tp4 --isl 1024 --osl 1024 --concurrency 64",
    make_command<EstimateCommand>};

}  // namespace racktwin::cli
