#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/budget.hpp"
#include "racktwin/api/claims.hpp"

namespace racktwin::cli {
namespace {

std::string with_unit(std::optional<double> value, const std::string& unit) {
  return value ? fmt::format("{}{}{}", show(*value), unit.size() > 1 ? " " : "", unit) : "-";
}

void print_report(const ClaimsResult& result) {
  print(bold("Well-known claims about the GB200 NVL72, recomputed") + "\n\n");
  TextTable claims("lrrl");
  claims.header({"", "claimed", "ours", "conditions"});
  for (const Claim& claim : result.claims) {
    claims.row({claim.name, with_unit(claim.claimed, claim.unit), with_unit(claim.ours, claim.unit),
                claim.conditions});
  }
  print(claims.text());

  print_heading("Where the inference ratio comes from, for each guess at GPT-MoE-1.8T's attention");
  TextTable ladders("rrrrrrr");
  ladders.header(
      {"KV heads", "H100 tok/s/GPU", "chip", "domain size", "precision", "in all", "GB200 tok/s/GPU"});
  const auto per_gpu = [](const std::optional<InferenceLadder::Rung>& rung) {
    return rung ? show(rung->output.value() / kDefaultBudget) : "no plan";
  };
  for (const InferenceLadder& ladder : result.ladders) {
    ladders.row({std::to_string(ladder.kv_heads), per_gpu(ladder.rungs.front()),
                 with_unit(ladder.ratio(0, 1), "x"), with_unit(ladder.ratio(1, 2), "x"),
                 with_unit(ladder.ratio(2, 3), "x"), with_unit(ladder.ratio(0, 3), "x"),
                 per_gpu(ladder.rungs.back())});
  }
  print(ladders.text());
  print_list("Assumptions", result.assumptions);
}

class ClaimsCommand : public Command {
 public:
  void declare(Flags& /*flags*/) override {}

  Exit run(const Common& common) override {
    const ClaimsResult result = check_claims([](double done) { show_progress("Planning", done); });
    common.deliver(result, [&] { print_report(result); });
    return Exit::answered;
  }
};

}  // namespace

const CommandEntry kClaimsCommand = {"claims", "Recompute the well-known claims about the rack",
                                     "racktwin claims", make_command<ClaimsCommand>};

}  // namespace racktwin::cli
