#include "racktwin/commands/cost.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

std::string whole_dollars(Dollars amount) {
  return "$" + show(std::round(amount.value()));
}

std::string hourly(DollarsPerSecond rate) {
  return fmt::format("${:.2f}", rate / kDollarPerHour);
}

}  // namespace

Json to_json(const CostResult& result) {
  const Ownership& ownership = result.ownership;
  const auto hourly = [](DollarsPerSecond rate) { return rounded(rate / kDollarPerHour); };
  Json json = {{"system", result.system},
               {"gpus", result.gpus},
               {"utilization", result.terms.utilization},
               {"pue", rounded(result.terms.pue)},
               {"capital_usd", rounded(result.capital.value())},
               {"own_usd_per_gpu_hour", hourly(ownership.own)},
               {"rent_usd_per_gpu_hour", hourly(result.rent.per_gpu)},
               {"price_basis", result.rent.basis},
               {"break_even_utilization", rounded(ownership.break_even)},
               {"own_usd_per_year", rounded(result.yearly(ownership.own).value())},
               {"rent_usd_per_year", rounded(result.yearly(result.rent.per_gpu).value())}};
  for (const CostItem& item : ownership.items) {
    json["items"].push_back({{"name", item.name},
                             {"usd_per_gpu_hour", hourly(item.per_gpu)},
                             {"usd_per_year", rounded(result.yearly(item.per_gpu).value())}});
  }
  json["per_million_output_tokens"] = nullptr;
  if (const auto& tokens = result.tokens) {
    json["per_million_output_tokens"] = {{"own_usd", rounded(tokens->own.value())},
                                         {"rent_usd", rounded(tokens->rent.value())},
                                         {"joules", rounded(tokens->energy.value())},
                                         {"co2_g", rounded(tokens->carbon_grams)}};
  }
  json["assumptions"] = result.assumptions;
  json["notice"] = kCostNotice;
  return json;
}

void print_report(Report& out, const CostResult& result) {
  const Ownership& ownership = result.ownership;
  out.format("{}\n{} of capital over {} years; PUE {:.2f}\n\n",
             bold(fmt::format("Own or rent {} GPUs of {}, in use {} of the time", show_count(result.gpus),
                              result.system, show_percent(result.terms.utilization))),
             whole_dollars(result.capital), result.terms.years, result.terms.pue);
  TextTable table("lrrl");
  table.header({"", "GPU-hour in use", "a year"});
  const auto row = [&](std::string name, DollarsPerSecond rate, const std::string& note) {
    std::ranges::replace(name, '_', ' ');
    table.row({name, hourly(rate), whole_dollars(result.yearly(rate)), note});
  };
  for (const CostItem& item : ownership.items) row("  " + item.name, item.per_gpu, "");
  row("Own", ownership.own, "");
  row("Rent", result.rent.per_gpu, result.rent.basis);
  out.add(table);
  out.heading(result.can_owning_win() ? fmt::format("Owning is cheaper above {} utilisation",
                                                    show_percent(ownership.break_even.value_or(0)))
                                      : "Renting is cheaper at any utilisation");
  if (const auto& tokens = result.tokens) {
    out.format("  A million output tokens, at {} tok/s/GPU: ${} owned, ${} rented, {} MJ and {} g of CO2\n",
               show(tokens->output_per_gpu.value()), show(tokens->own.value()), show(tokens->rent.value()),
               show(tokens->energy.value() / 1e6), show(tokens->carbon_grams));
  } else {
    out.add(dim(
        "  For dollars, joules and CO2 per token, add --estimate FILE.json or --output-tok-s-per-gpu.\n"));
  }
  out.list("Assumptions", result.assumptions);
  out.format("\n{}\n", kCostNotice);
}

}  // namespace racktwin
