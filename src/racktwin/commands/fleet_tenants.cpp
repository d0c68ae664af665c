#include <algorithm>
#include <cmath>
#include <numeric>

#include "racktwin/commands/fleet_file.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/questions/reserves.hpp"

namespace racktwin {
namespace {

// A simulated request keeps its tenant in a byte.
constexpr std::size_t kMostTenants = 250;
constexpr double kShareRounding = 0.011;  // 33% three times

using Locator = std::function<std::string(const std::string&)>;

using Tables = std::vector<const Settings*>;  // a table, and then those that it is within

double peak_of(const Curve& curve) {
  return std::ranges::max(curve.values);
}

struct GivenCurve {
  Curve curve;
  bool gives_rates = false;  // in requests a second, and not as shares of a peak
};

// Each key is that of the nearest table that has it.
GivenCurve curve_in(const Tables& tables, const Locator& located) {
  const auto nearest = [&](const char* key) {
    return std::ranges::find_if(tables, [&](const Settings* each) { return each->has(key); });
  };
  const auto own = nearest("curve"), step = nearest("curve_step"), where = nearest("curve_where");
  const std::vector<std::string> texts = own == tables.end() ? Schema::Names() : (*own)->texts("curve");
  if (texts.empty()) return {};
  // A key that is overridden is still a known one.
  for (const Settings* each : tables) {
    for (const char* key : {"curve", "curve_step", "curve_where"}) each->texts(key);
  }
  if (texts.size() == 1 && texts.front().find_first_not_of("0123456789.%") != std::string::npos) {
    if (step <= own)
      (*step)->fail("curve_step", "the curve is a file, which has times of its own; leave this out");
    const std::string rows = where == tables.end() ? "" : (*where)->text("curve_where");
    return {with_origin((*own)->where("curve"), [&] { return read_curve(located(texts.front()), rows); }),
            true};
  }
  if (where <= own) (*where)->fail("curve_where", "the curve is a list, which has no rows; leave this out");
  Curve curve{{}, step == tables.end() ? kHour : (*step)->positive<Seconds>("curve_step")};
  const bool has_percents =
      std::ranges::any_of(texts, [](const std::string& text) { return text.ends_with('%'); });
  with_origin((*own)->where("curve"), [&] {
    const auto parse = has_percents ? share_within(0, 100) : number_within(0, 1e12);
    for (const std::string& text : texts) curve.values.push_back(parse(text));
    if (peak_of(curve) == 0) throw InputError("every value is 0; give some load");
    if (curve.period() > kLongestCurve || curve.window < kSecond)
      throw InputError("it lasts {}; give steps of 1 s or more, over at most {:g} days", show(curve.period()),
                       kLongestCurve / kDay);
  });
  return {curve, !has_percents && (texts.size() == 1 || peak_of(curve) > 1)};
}

bool picks_curve(const Settings& table) {
  return table.has("curve") || table.has("curve_where");
}

// Delays add up.
Curve shifted(Curve curve, const Tables& tables) {
  for (const Settings* table : tables) {
    if (!table->has("curve_shift")) continue;
    curve.start += table->parsed("curve_shift", [](std::string_view text) {
      const bool is_back = text.starts_with('-');
      return std::min(parse_quantity<Seconds>(text.substr(is_back ? 1 : 0)), kLongestCurve) *
             (is_back ? -1 : 1);
    });
  }
  return curve;
}

Curve with_peak(Curve curve, double peak) {
  const double times = peak / peak_of(curve);
  for (double& value : curve.values) value *= times;
  return curve;
}

// Of their sum, as the autoscaler sees it, and rounded up to three digits.
PerSecond joint_peak(const std::vector<TenantEntry>& tenants) {
  const Seconds turn = fleet::load_rules().turn;
  Seconds period;
  for (const TenantEntry& each : tenants) period = std::max(period, each.demand.levels.period());
  double peak = 0;
  for (Seconds time; time < period; time += turn) {
    peak = std::max(peak, std::transform_reduce(
                              tenants.begin(), tenants.end(), 0.0, std::plus(),
                              [&](const TenantEntry& each) { return each.demand.levels.mean(time, turn); }));
  }
  const double unit = std::pow(10, std::floor(std::log10(peak)) - 2);
  return PerSecond(parse_number(fmt::format("{:.3g}", std::ceil(peak / unit - 1e-6) * unit)));
}

// The lower limit, at the higher percentile. A mean lies between the median and the 90th.
void tighten(std::optional<Target>& target, const std::optional<Target>& other) {
  constexpr double kMeansRank = 60;
  if (!other) return;
  if (!target || other->percentile.value_or(kMeansRank) > target->percentile.value_or(kMeansRank))
    target = Target{target.value_or(*other).limit, other->percentile};
  target->limit = std::min(target->limit, other->limit);
}

// Those that give none divide the rest, in proportion to any loads of their own.
void complete_shares(std::span<TenantEntry> tenants, const std::vector<bool>& has_load,
                     const Settings& service) {
  const bool by_load = std::ranges::count(has_load, false) == 0;
  const auto weight = [&](const TenantEntry& each) { return by_load ? peak_of(each.demand.levels) : 1; };
  double given = 0, open = 0;
  for (const TenantEntry& each : tenants) {
    given += each.demand.share;
    open += each.demand.share > 0 ? 0 : weight(each);
  }
  if (open > 0 ? given >= 1 : std::abs(given - 1) > kShareRounding)
    service.fail("tenant", fmt::format("the shares add up to {}; {}", show_percent(given),
                                       open > 0 ? "leave some for those without one" : "make it 100%"));
  for (TenantEntry& each : tenants) {
    double& share = each.demand.share;
    share = open == 0 ? share / given : (share > 0 ? share : (1 - given) * weight(each) / open);
  }
}

}  // namespace

std::vector<TenantEntry> read_tenants(const Settings& table, const Settings& top, PlanRequest& request,
                                      const Locator& located) {
  LoadChoice& load = request.load;
  GivenCurve given = curve_in({&table, &top}, located);
  // A trace has a shape of its own.
  if (!load.trace.path.empty() && !picks_curve(table)) given = {};
  const Curve shape = shifted(given.curve, {&table, &top});
  const bool counts_otherwise = load.concurrency || !load.trace.path.empty(),
             is_sized = load.rate.has_value();
  if (!is_sized && !counts_otherwise && given.gives_rates) load.rate = joint_peak({{.demand = {shape}}});

  const std::vector<Settings> tables = table.tables("tenant");
  if (tables.size() > kMostTenants) table.fail("tenant", fmt::format("give at most {}", kMostTenants));
  const Targets usual = request.setup.targets;
  // A curve of short windows is planned for at its busiest turn.
  const Curve levels =
      with_peak(shape, peak_of(shape) / std::min(peak_of(shape), joint_peak({{.demand = {shape}}}).value()));
  if (tables.empty()) return {{.demand = {levels, 1, usual}}};

  std::vector<TenantEntry> tenants;
  std::vector<std::string> names;
  std::vector<bool> has_load;
  for (const Settings& each : tables) {
    TenantEntry& tenant = tenants.emplace_back(
        TenantEntry{read_new_name(each, names), each.text("key", ""), {shape, 0, usual}});
    if (each.has("share"))
      tenant.demand.share = each.parsed(
          "share", [](const std::string& text) { return number_within(1e-6, 1, parse_fraction)(text); });
    if (each.has("ttft")) tenant.demand.limits.ttft = each.parsed("ttft", parse_target);
    if (each.has("tpot")) tenant.demand.limits.tpot = each.parsed("tpot", parse_target);
    tighten(request.setup.targets.ttft, tenant.demand.limits.ttft);
    tighten(request.setup.targets.tpot, tenant.demand.limits.tpot);
    int& adapters = request.setup.options.adapters.count;
    if (each.has("lora_adapters"))
      adapters += static_cast<int>(each.count("lora_adapters", 0, kMostAdapters - adapters));
    const Tables chain = {&each, &table, &top};
    const GivenCurve own = picks_curve(each) || each.has("curve_step") ? curve_in(chain, located) : given;
    tenant.demand.levels = shifted(own.curve, chain);
    if (each.has("request_rate"))
      tenant.demand.levels =
          with_peak(tenant.demand.levels, each.positive<PerSecond>("request_rate").value());
    has_load.push_back((picks_curve(each) && own.gives_rates) || each.has("request_rate"));
    if (has_load.back() && counts_otherwise)
      each.fail(
          "name",
          "its service's load is not a rate, so give this tenant a share in place of a load of its own");
  }
  complete_shares(tenants, has_load, table);
  const auto without = std::ranges::find(has_load, false);
  const bool any_has_load = std::ranges::count(has_load, true) > 0;
  if (any_has_load && !load.rate && without != has_load.end())
    tables[without - has_load.begin()].fail(
        "name", "other tenants have loads of their own; give this one, or its service, a request_rate");
  const double rate = load.rate.value_or(PerSecond(1)).value();
  for (std::size_t at = 0; at < tenants.size(); ++at) {
    fleet::Demand& demand = tenants[at].demand;
    if (!has_load[at]) demand.levels = with_peak(demand.levels, demand.share * peak_of(levels) * rate);
  }
  if (any_has_load && !is_sized) load.rate = joint_peak(tenants);
  for (TenantEntry& tenant : tenants) {
    for (double& level : tenant.demand.levels.values) level /= load.rate.value_or(PerSecond(1)).value();
  }
  return tenants;
}

}  // namespace racktwin
