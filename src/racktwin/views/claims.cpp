#include "racktwin/commands/claims.hpp"

#include "racktwin/questions/machine.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

std::string with_unit(std::optional<double> value, const std::string& unit) {
  return value ? fmt::format("{}{}{}", show(*value), unit.size() > 1 ? " " : "", unit) : "-";
}

}  // namespace

Json to_json(const ClaimsResult& result) {
  Json claims = Json::array();
  for (const Claim& claim : result.claims) {
    claims.push_back({{"name", claim.name},
                      {"unit", claim.unit},
                      {"claimed", claim.claimed},
                      {"ours", rounded(claim.ours)},
                      {"conditions", claim.conditions}});
  }
  Json shapes = Json::array();
  for (const InferenceLadder& ladder : result.ladders) {
    shapes.push_back({{"kv_heads", ladder.kv_heads},
                      {"chip_ratio", rounded(ladder.ratio(0, 1))},
                      {"domain_ratio", rounded(ladder.ratio(1, 2))},
                      {"precision_ratio", rounded(ladder.ratio(2, 3))},
                      {"total_ratio", rounded(ladder.ratio(0, 3))}});
  }
  return {{"claims", claims}, {"inference_by_shape", shapes}, {"assumptions", result.assumptions}};
}

void print_report(Report& out, const ClaimsResult& result) {
  out.add(bold("Well-known claims about the GB200 NVL72, recomputed") + "\n\n");
  TextTable claims("lrrl");
  claims.header({"", "claimed", "ours", "conditions"});
  for (const Claim& claim : result.claims) {
    claims.row({claim.name, with_unit(claim.claimed, claim.unit), with_unit(claim.ours, claim.unit),
                claim.conditions});
  }
  out.add(claims);

  out.heading("Where the inference ratio comes from, for each guess at GPT-MoE-1.8T's attention");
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
  out.add(ladders);
  out.list("Assumptions", result.assumptions);
}

}  // namespace racktwin
