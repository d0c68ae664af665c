#include "racktwin/commands/cost.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/commands/site.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/facility/gpu_power.hpp"
#include "racktwin/hardware/unvalidated.hpp"
#include "racktwin/io/json.hpp"

namespace racktwin {
namespace {

constexpr double kUsualLoad = 0.75;
constexpr double kUsualGramsPerKwh = 400;
constexpr Joules kKilowattHour{3.6e6};

// What an estimate or a replay found, for each GPU in use.
struct Served {
  std::string system;
  PerSecond output;
  Watts power;
  double gpus = 0;
};

Served read_estimate(const std::string& path) {
  const Json json = read_json_file(path);
  if (json.contains("schema") && json["schema"].is_number() && json["schema"] > 1)
    throw InputError("{} was written by a newer racktwin; upgrade to read it", path);
  const auto positive = [&](const char* key) {
    if (json.contains(key) && json[key].is_number() && json[key] > 1e-9 && json[key] < 1e12)
      return json[key].get<double>();
    throw InputError("{} has no {} above zero; save `racktwin estimate ... --json` to it", path, key);
  };
  const bool has_system = json.contains("system") && json["system"].is_string();
  return {has_system ? json["system"].get<std::string>() : "", PerSecond(positive("output_tok_s_per_gpu")),
          kKilowatt * positive("power_kw") / positive("gpus"), positive("gpus")};
}

// Takes a value or its default, and lists each default with the flag that replaces it.
struct Defaults {
  std::vector<std::string>& notes;

  double operator()(std::optional<double> given, double usual, const std::string& words,
                    const char* flag) const {
    if (!given) notes.push_back(fmt::format("{} ({})", words, flag));
    return given.value_or(usual);
  }
};

OwnershipTerms terms_of(const CostRequest& request, const System& system, const RackDesign& design,
                        std::optional<double> pue, Defaults take) {
  OwnershipTerms terms;
  const double rack_price = design.price_per_gpu.value() * system.gpus_per_rack();
  const auto priced = std::ranges::find(design.figures, "price.usd_per_gpu", &Figure::key);
  const std::string basis = priced == design.figures.end() ? design.name : priced->source;
  terms.price_per_gpu = Dollars(take(request.rack_price, rack_price,
                                     fmt::format("a rack of {} GPUs costs ${:.3g}M: {}",
                                                 system.gpus_per_rack(), rack_price / 1e6, basis),
                                     "--rack-price") /
                                system.gpus_per_rack());
  terms.utilization = take(request.utilization, terms.utilization,
                           fmt::format("the GPUs are in use {} of the time", show_percent(terms.utilization)),
                           "--utilization");
  terms.years = take(request.years, terms.years,
                     fmt::format("the racks are worth nothing after {} years", terms.years), "--years");
  terms.cost_of_capital =
      take(request.cost_of_capital, terms.cost_of_capital,
           fmt::format("capital costs {} a year", show_percent(terms.cost_of_capital)), "--cost-of-capital");
  terms.maintenance = take(
      request.maintenance, terms.maintenance,
      fmt::format("support, spares and staff cost {} of the price a year", show_percent(terms.maintenance)),
      "--maintenance");
  terms.retrofit_usd_per_mw =
      take(request.retrofit_per_mw, design.liquid ? terms.retrofit_usd_per_mw : 0,
           design.liquid ? fmt::format("a liquid retrofit costs ${:g}M a MW and lasts {} years: a secondary "
                                       "source, read in December 2026; others say $8M to $12M",
                                       terms.retrofit_usd_per_mw / 1e6, terms.retrofit_years)
                         : "an air-cooled rack needs no retrofit",
           "--retrofit-per-mw");
  terms.space_usd_per_kw_month =
      take(request.space_per_kw_month, terms.space_usd_per_kw_month,
           fmt::format("the hall costs ${} a month for each kW", terms.space_usd_per_kw_month),
           "--space-per-kw-month");
  terms.usd_per_kwh =
      take(request.usd_per_kwh, terms.usd_per_kwh,
           fmt::format("electricity costs ${} a kWh", terms.usd_per_kwh), "--electricity-price");
  const double usual_pue = design.liquid ? terms.pue : 1.44;
  terms.pue = take(pue, usual_pue, fmt::format("PUE is {}", usual_pue), "--pue or --site");
  return terms;
}

Watts power_in_use(const CostRequest& request, const System& system, const RackDesign& design,
                   Defaults take) {
  const Gpu& gpu = system.gpu;
  const double load =
      take(request.load, kUsualLoad,
           fmt::format("a GPU in use draws {} of the way from idle to its rating", show_percent(kUsualLoad)),
           "--load or --estimate");
  return wall_power_per_gpu(system, design,
                            std::min(request.power_cap.value_or(gpu.max_power),
                                     gpu.idle_power + (gpu.max_power - gpu.idle_power) * load));
}

}  // namespace

void declare(Schema& schema, CostRequest& request) {
  schema.about("Compare owning the racks with renting them",
               "racktwin cost --gpu-hour-price 8 --utilization 60%");
  const auto share = number_within(0, 1, parse_fraction);
  const auto dollars = [](double most) { return number_within(0, most, parse_dollars); };
  declare_system(schema, request.system).help += " (default: the estimate's or the site's, or gb200-nvl72)";
  declare_budget(schema, request.budget);
  schema.add("--utilization", "SHARE", "Of the time, the part in use (default 80%)", request.utilization,
             number_within(0.001, 1, parse_fraction));
  declare_prices(schema, request.rents);
  schema.group("Owning");
  schema.add("--rack-price", "USD", "With its network and storage, such as 3.9M", request.rack_price,
             dollars(1e10));
  schema.add("--years", "N", "Until the racks are worth nothing (default 5)", request.years,
             number_within(0.1, 50));
  schema.add("--cost-of-capital", "SHARE", "A year (default 10%)", request.cost_of_capital, share);
  schema.add("--maintenance", "SHARE", "Of the price, each year (default 3%)", request.maintenance, share);
  schema.add("--retrofit-per-mw", "USD", "To ready the hall (default 2M for liquid cooling)",
             request.retrofit_per_mw, dollars(1e10));
  schema.add("--space-per-kw-month", "USD", "For the hall, without energy (default 60)",
             request.space_per_kw_month, dollars(1e5));
  schema.group("Energy and tokens");
  schema.add("--electricity-price", "USD", "For a kWh (default 0.09)", request.usd_per_kwh, dollars(5));
  schema.add("--carbon-intensity", "GRAMS", "Of CO2 for a kWh (default 400)", request.grams_per_kwh,
             number_within(0, 5000));
  schema.add("--pue", "X", "Default 1.2 with liquid cooling, 1.44 with air", request.pue, number_within(1, 5))
      .excludes({"--site"});
  schema.text("--site", "FILE", "Take the PUE, system and racks from a site file", request.site);
  schema.add("--load", "SHARE", "Of a GPU in use, from idle to its rating (default 75%)", request.load,
             share);
  declare_power_cap(schema, request.power_cap).help += "; the hall is sized for it";
  schema.text("--estimate", "FILE", "Take tokens and power from `racktwin estimate --json`", request.estimate)
      .excludes({"--load", "--output-tok-s-per-gpu"});
  schema.add("--output-tok-s-per-gpu", "N", "Or give the tokens yourself", request.output_per_gpu,
             number_within(1e-3, 1e9));
}

CostResult compare_costs(const CostRequest& request) {
  std::optional<Served> served;
  if (!request.estimate.empty())
    served = with_origin("--estimate", [&] { return read_estimate(request.estimate); });
  std::string name = request.system.empty() && served ? served->system : request.system;
  std::optional<double> pue = request.pue;
  Budget budget = request.budget;
  bool does_site_fail = false;
  if (!request.site.empty()) {
    const SiteResult site = assess_site({.path = request.site, .system = name});
    name = site.site.system;
    pue = site.operation.year.pue();
    does_site_fail = site.sheet.count(CheckStatus::fail) > 0;
    if (!budget.gpus && !budget.racks) budget.racks = site.site.racks;
  }
  const System system = system_named(name.empty() ? kDefaultSystem : name);
  if (served && !served->system.empty() && served->system != system.name) {
    throw InputError("--estimate is of {}, not {}; remove --system", quote(served->system), system.name);
  }
  if (request.power_cap) with_origin("--power-cap", [&] { check_power_cap(system.gpu, *request.power_cap); });
  const RackDesign design = rack_design(system);

  CostResult result{.system = system.name,
                    .gpus = budget.on(system).value_or(kDefaultBudget),
                    .rent = priced_system(system, request.rents).price};
  mark_unvalidated(result.assumptions, system);
  if (does_site_fail) {
    result.assumptions.emplace_back(
        "the site fails checks that `racktwin site` lists; their remedies are not priced "
        "(--retrofit-per-mw)");
  }
  if (served && served->gpus != result.gpus) {
    result.assumptions.push_back(fmt::format(
        "each of the {} GPUs priced works as hard as each of the estimate's {} (--gpus or --racks)",
        show_count(result.gpus), show_count(static_cast<std::int64_t>(served->gpus))));
  }
  const Defaults take{result.assumptions};
  result.terms = terms_of(request, system, design, pue, take);
  const GpuDraws draws{
      .idle = wall_power_per_gpu(system, design, system.gpu.idle_power),
      .in_use = served ? served->power : power_in_use(request, system, design, take),
      .rated = wall_power_per_gpu(system, design, request.power_cap.value_or(system.gpu.max_power))};
  result.ownership = own_against_rent(result.terms, draws, result.rent.per_gpu);
  result.capital =
      (result.terms.price_per_gpu + Dollars(result.terms.retrofit_usd_per_mw * draws.rated.value() / 1e6)) *
      result.gpus;
  if (served || request.output_per_gpu) {
    const PerSecond output = served ? served->output : PerSecond(request.output_per_gpu.value_or(0));
    const Seconds time = 1e6 / output;
    const Joules energy = result.ownership.power * time;
    const double grams = take(
        request.grams_per_kwh, kUsualGramsPerKwh,
        fmt::format("the grid emits {} g of CO2 a kWh; making the racks is not counted", kUsualGramsPerKwh),
        "--carbon-intensity");
    result.tokens = {output, result.ownership.own * time, result.rent.per_gpu * time, energy,
                     grams * (energy / kKilowattHour)};
  }
  result.assumptions.emplace_back(
      "a renter pays only for the hours in use, though the lowest prices need a commitment");
  return result;
}

}  // namespace racktwin
