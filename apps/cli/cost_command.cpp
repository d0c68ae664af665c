#include <algorithm>
#include <cmath>

#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/cost.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {
namespace {

// Such as 8, $8, 250k or $3.9M. Unlike in a count, M is a million.
double parse_dollars(std::string_view text) {
  std::string_view digits = trim(text);
  if (digits.starts_with('$')) digits.remove_prefix(1);
  const std::string suffix = lower_case(digits.substr(digits.empty() ? 0 : digits.size() - 1));
  double scale = 1;
  if (suffix == "k" || suffix == "m") {
    scale = suffix == "k" ? 1e3 : 1e6;
    digits.remove_suffix(1);
  }
  return parse_number(digits) * scale;
}

std::string whole_dollars(Dollars amount) {
  return "$" + show(std::round(amount.value()));
}

std::string hourly(DollarsPerSecond rate) {
  return fmt::format("${:.2f}", rate / kDollarPerHour);
}

void print_report(const CostResult& result) {
  const Ownership& ownership = result.ownership;
  print(fmt::format(
      "{}\n{} of capital over {} years; PUE {:.2f}\n\n",
      bold(fmt::format("Own or rent {} GPUs of {}, in use {} of the time", show_count(result.gpus),
                       result.system, show_percent(result.terms.utilization))),
      whole_dollars(result.capital), result.terms.years, result.terms.pue));
  TextTable table("lrrl");
  table.header({"", "GPU-hour in use", "a year"});
  const auto row = [&](std::string name, DollarsPerSecond rate, const std::string& note) {
    std::ranges::replace(name, '_', ' ');
    table.row({name, hourly(rate), whole_dollars(result.yearly(rate)), note});
  };
  for (const CostItem& item : ownership.items) row("  " + item.name, item.per_gpu, "");
  row("Own", ownership.own, "");
  row("Rent", result.rent.per_gpu, result.rent.basis);
  print(table.text());
  print_heading(ownership.break_even.value_or(2) <= 1
                    ? fmt::format("Owning is cheaper above {} utilisation",
                                  show_percent(ownership.break_even.value_or(0)))
                    : "Renting is cheaper at any utilisation");
  if (const auto& tokens = result.tokens) {
    print(fmt::format(
        "  A million output tokens, at {} tok/s/GPU: ${} owned, ${} rented, {} MJ and {} g of CO2\n",
        show(tokens->output_per_gpu.value()), show(tokens->own.value()), show(tokens->rent.value()),
        show(tokens->energy.value() / 1e6), show(tokens->carbon_grams)));
  } else {
    print(dim(
        "  For dollars, joules and CO2 per token, add --estimate FILE.json or --output-tok-s-per-gpu.\n"));
  }
  print_list("Assumptions", result.assumptions);
  print(fmt::format("\n{}\n", kCostNotice));
}

class CostCommand : public Command {
 public:
  void declare(Flags& flags) override {
    const auto number = [&](const char* name, const char* value, const char* help,
                            std::optional<double>& target, auto parser, double least, double most) {
      flags.add(name, value, help,
                [=, &target](const std::string& text) { target = within(text, parser(text), least, most); });
    };
    declare_system(flags, request_.system);
    declare_budget(flags, request_.budget);
    number("--utilization", "SHARE", "Of the time, the part in use (default 80%)", request_.utilization,
           parse_fraction, 0.001, 1);
    flags
        .add("--gpu-hour-price", "[SYSTEM=]USD", "Rental price (default: the system's)",
             [this](const std::string& text) { add_rent(text); })
        .repeatable = true;
    flags.group("Owning");
    number("--rack-price", "USD", "With its network and storage, such as 3.9M", request_.rack_price,
           parse_dollars, 0, 1e10);
    number("--years", "N", "Until the racks are worth nothing (default 5)", request_.years, parse_number, 0.1,
           50);
    number("--cost-of-capital", "SHARE", "A year (default 10%)", request_.cost_of_capital, parse_fraction, 0,
           1);
    number("--maintenance", "SHARE", "Of the price, each year (default 3%)", request_.maintenance,
           parse_fraction, 0, 1);
    number("--retrofit-per-mw", "USD", "To ready the hall (default 2M for liquid cooling)",
           request_.retrofit_per_mw, parse_dollars, 0, 1e10);
    number("--space-per-kw-month", "USD", "For the hall, without energy (default 60)",
           request_.space_per_kw_month, parse_dollars, 0, 1e5);
    flags.group("Energy and tokens");
    number("--electricity-price", "USD", "For a kWh (default 0.09)", request_.usd_per_kwh, parse_dollars, 0,
           5);
    number("--carbon-intensity", "GRAMS", "Of CO2 for a kWh (default 400)", request_.grams_per_kwh,
           parse_number, 0, 5000);
    number("--pue", "X", "Default 1.2 with liquid cooling, 1.44 with air", request_.pue, parse_number, 1, 5);
    flags.text("--site", "FILE", "Take the PUE, system and racks from a site file", request_.site);
    number("--load", "SHARE", "Of a GPU in use, from idle to its rating (default 75%)", request_.load,
           parse_fraction, 0, 1);
    flags.add("--power-cap", "POWER", "For each GPU; the hall is sized for it",
              [this](const std::string& text) { request_.power_cap = parse_positive<Watts>(text); });
    flags.text("--estimate", "FILE", "Take tokens and power from `racktwin estimate --json`",
               request_.estimate);
    number("--output-tok-s-per-gpu", "N", "Or give the tokens yourself", request_.output_per_gpu,
           parse_number, 1e-3, 1e9);
  }

  Exit run(const Common& common) override {
    const CostResult result = compare_costs(request_);
    common.deliver(result, [&] { print_report(result); });
    return Exit::answered;
  }

 private:
  static double within(std::string_view text, double value, double least, double most) {
    if (value >= least && value <= most) return value;
    throw InputError("{} is out of range; give {} to {}", quote(text), show(least), show(most));
  }

  void add_rent(const std::string& text) {
    const std::size_t start = text.rfind('=') + 1;
    request_.rents.emplace_back(text.substr(0, std::max<std::size_t>(start, 1) - 1),
                                within(text, parse_dollars(text.substr(start)), 0, 1e6) * kDollarPerHour);
  }

  CostRequest request_;
};

}  // namespace

const CommandEntry kCostCommand = {"cost", "Compare owning the racks with renting them",
                                   "racktwin cost --gpu-hour-price 8 --utilization 60%",
                                   make_command<CostCommand>};

}  // namespace racktwin::cli
