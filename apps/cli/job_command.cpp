#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/job.hpp"

namespace racktwin::cli {
namespace {

void print_systems(const JobResult& result) {
  TextTable table("lrrrrrrr");
  table.header({"System", "GPUs", "Step", result.job.items + "/s", "$/GPU-hour", "$/billion", "HBM/GPU",
                "CPU memory/GPU"});
  for (const JobAnswer& answer : result.answers) {
    table.row({answer.system.name, show_count(answer.gpus), show(answer.cost.step),
               show(answer.items_per_second),
               fmt::format("{:.2f}", answer.system.price.per_gpu / kDollarPerHour),
               show(answer.per_billion_items.value()), show(answer.cost.hbm), show(answer.cost.cpu_memory)});
  }
  print(table.text());
  for (const auto& [system, reason] : result.refusals) print(fmt::format("\n{}: {}\n", system, reason));
}

void print_ops(const job::Job& job, const JobAnswer& answer) {
  print_heading("Ops on " + answer.system.name);
  TextTable table("llrrl");
  table.header({"Op", "Kind", "Time", "Of the step", "Limited by"});
  for (std::size_t at = 0; at < job.ops.size(); ++at) {
    const job::Op& op = job.ops[at];
    const job::OpCost& cost = answer.cost.ops[at];
    table.row({op.repeats > 1 ? fmt::format("{} x {}", op.name, show_count(op.repeats)) : op.name,
               job::kKindNames[op.action.index()], show(cost.time),
               op.overlaps ? "overlapped" : show_percent(cost.time / answer.cost.step),
               std::string(cost.limit)});
  }
  print(table.text());
}

class JobCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("FILE", "", "A job in TOML; examples/jobs has some", request_.path).required = true;
    flags.add("--batch", "N", "Items in each step (default: the file's)",
              [&](const std::string& value) { request_.batch = parse_count(value, 1, job::kMostItems); });
    flags.group("Machine");
    flags.texts("--system", "NAME",
                "A name or a TOML file; repeat to compare (default: the job's, or gb200-nvl72)",
                request_.systems);
    declare_budget(flags, request_.budget);
    declare_prices(flags, request_.prices, request_.billing);
  }

  Exit run(const Common& common) override {
    const JobResult result = price_job(request_);
    common.deliver(result, [&] {
      const job::Job& job = result.job;
      print(fmt::format("{}{}{}\n{} {} a step{}\n\n", bold(job.name), job.description.empty() ? "" : ": ",
                        job.description, show_count(job.batch), job.items,
                        job.gpus_per_copy
                            ? fmt::format(", in independent copies; GPUs for each: {}", *job.gpus_per_copy)
                            : ""));
      print_systems(result);
      for (const JobAnswer& answer : result.answers) print_ops(job, answer);
      print_list("Assumptions", result.assumptions);
    });
    return Exit::answered;
  }

 private:
  JobRequest request_;
};

}  // namespace

const CommandEntry kJobCommand = {
    "job", "Predict a workload of your own, from a list of its ops",
    "racktwin job examples/jobs/dlrm.toml --system gb200-nvl72 --system hgx-b200", make_command<JobCommand>};

}  // namespace racktwin::cli
