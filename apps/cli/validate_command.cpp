#include <algorithm>

#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/validate.hpp"
#include "racktwin/core/quantity_text.hpp"

namespace racktwin::cli {
namespace {

std::string percent(double share) {
  return fmt::format("{:.1f}%", 100 * share);
}

void print_metric(const ScoredTable& scored, std::size_t metric) {
  if (scored.all.errors[metric].rows == 0) return;
  TextTable table("llrrrrrr");
  table.header({"", "", "scored", "coverage", "median", "mean", "p90", "signed"});
  const auto add = [&](std::string by, const ScoredSlice& slice) {
    const ErrorSummary& error = slice.errors[metric];
    std::vector row = {std::move(by), slice.value, show_count(error.rows), percent(slice.coverage())};
    if (error.rows > 0)
      row.insert(row.end(), {percent(error.median), percent(error.mean), percent(error.p90),
                             fmt::format("{:+.1f}%", 100 * error.bias)});
    row.resize(8, "-");
    table.row(std::move(row));
  };
  add("all", scored.all);
  std::string_view last;
  for (const ScoredSlice& slice : scored.slices) {
    add(slice.by == last ? "" : slice.by, slice);
    last = slice.by;
  }
  print_heading("Error in " + scored.metrics[metric]);
  print(table.text());
}

void print_scores(const ScoredTable& scored) {
  print(bold(fmt::format("{}: {} of {} {} rows answered", scored.path, show_count(scored.all.answered),
                         show_count(scored.all.rows), scored.kind)));
  print(
      "\nAn error is predicted / measured - 1; signed is its median. Rows that racktwin was fitted to score "
      "better than new ones.\n");
  for (std::size_t metric = 0; metric < scored.metrics.size(); ++metric) print_metric(scored, metric);
  if (scored.worst.empty()) return;
  TextTable table("rlrrl");
  table.header({"line", "", "measured", "predicted", ""});
  for (const WorstRow& row : scored.worst)
    table.row(
        {std::to_string(row.line), row.column, show(row.measured), show(row.predicted), row.description});
  print_heading("Worst rows");
  print(table.text());
}

class ValidateCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags
        .texts("TABLE", "", "CSV tables of measured serving runs, collectives or training runs",
               request_.tables)
        .required = true;
    flags.toggle("--brief", "Print only the error statistics, without the answered rows", is_brief_);
    declare_system(flags, request_.system);
    flags.text("--engine", "NAME", "For rows that name none; a calibrated file also replaces its own engine",
               request_.engine);
  }

  Exit run(const Common& common) override {
    if (common.json) common.refuse("does not apply to --json", {"--brief"});
    request_.progress = [](double done) { show_progress("Validating", done); };
    const std::vector<ScoredTable> tables = validate(request_);
    common.deliver(tables, [&] {
      for (const ScoredTable& table : tables) {
        if (&table != &tables.front()) print("\n");
        if (!is_brief_) print(to_csv(table.answers) + "\n");
        print_scores(table);
        const auto& rows = table.answers.rows;
        const auto failed = std::ranges::find_if(rows, [](const auto& row) { return !row.back().empty(); });
        if (failed != rows.end())
          warn(fmt::format("{} of {} rows have no answer; the first: {}", table.answers.unanswered,
                           rows.size(), failed->back()));
      }
    });
    return Exit::answered;
  }

 private:
  ValidateRequest request_;
  bool is_brief_ = false;
};

}  // namespace

const CommandEntry kValidateCommand = {"validate", "Score predictions against tables of measurements",
                                       "racktwin validate runs.csv --brief", make_command<ValidateCommand>};

}  // namespace racktwin::cli
