#include "racktwin/api/cost.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/api/output.hpp"
#include "racktwin/api/site.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/facility/gpu_power.hpp"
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

Price rent_on(const CostRequest& request, const System& system) {
  std::vector<std::string> names = system_names();
  add_once(names, system.name);
  Price price = system.price;
  for (const bool is_named : {false, true}) {
    for (const auto& [name, given] : request.rents) {
      if (name.empty() == is_named) continue;
      if (!is_named || names[find_name("system", name, names)] == system.name)
        price = {given, "given by --gpu-hour-price"};
    }
  }
  return price;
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

void check_request(const CostRequest& request) {
  if (request.pue && !request.site.empty()) throw InputError("--pue and --site both set the PUE; give one");
  if (!request.estimate.empty() && (request.load || request.output_per_gpu)) {
    throw InputError("--estimate gives the tokens and the power; remove --load and --output-tok-s-per-gpu");
  }
}

}  // namespace

CostResult compare_costs(const CostRequest& request) {
  check_request(request);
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
  const System system =
      with_origin("--system", [&] { return load_system(name.empty() ? kDefaultSystem : name); });
  if (served && !served->system.empty() && served->system != system.name) {
    throw InputError("--estimate is of {}, not {}; remove --system", quote(served->system), system.name);
  }
  if (request.power_cap) with_origin("--power-cap", [&] { check_power_cap(system.gpu, *request.power_cap); });
  const RackDesign design = rack_design(system);

  CostResult result{.system = system.name,
                    .gpus = budget.on(system).value_or(kDefaultBudget),
                    .rent = with_origin("--gpu-hour-price", [&] { return rent_on(request, system); })};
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

std::string to_json(const CostResult& result) {
  const Ownership& ownership = result.ownership;
  const auto hourly = [](DollarsPerSecond rate) { return rounded(rate / kDollarPerHour); };
  ResultJson json = {{"system", result.system},
                     {"gpus", result.gpus},
                     {"utilization", result.terms.utilization},
                     {"pue", rounded(result.terms.pue)},
                     {"capital_usd", rounded(result.capital.value())},
                     {"own_usd_per_gpu_hour", hourly(ownership.own)},
                     {"rent_usd_per_gpu_hour", hourly(result.rent.per_gpu)},
                     {"price_basis", result.rent.basis},
                     {"break_even_utilization",
                      ownership.break_even ? ResultJson(rounded(*ownership.break_even)) : ResultJson()},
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
  return json_document(json);
}

}  // namespace racktwin
