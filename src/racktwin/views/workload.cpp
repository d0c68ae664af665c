#include "racktwin/commands/workload.hpp"

#include <array>

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

struct ProfileMeasure {
  const char* key;
  const char* title;
  Percentiles LoadProfile::* values;
  bool is_of_sessions = false;
};

constexpr std::array<ProfileMeasure, 7> kProfileMeasures = {
    {{"input_tokens", "Prompt tokens", &LoadProfile::input},
     {"new_tokens", "New to an endless cache", &LoadProfile::fresh},
     {"output_tokens", "Output tokens", &LoadProfile::output},
     {"turns", "Turns in a session", &LoadProfile::turns, true},
     {"first_input_tokens", "Its first prompt", &LoadProfile::first_input, true},
     {"growth_tokens", "Growth in a turn", &LoadProfile::growth, true},
     {"pause_s", "Pause", &LoadProfile::pause, true}}};

Json profile_json(const LoadProfile& profile) {
  Json json = {{"reuse_ratio", rounded(profile.means.reuse())},
               {"attention_pairs_per_request", rounded(profile.means.pairs)},
               {"compaction_ratio", rounded(profile.compactions)},
               {"edit_ratio", rounded(profile.edits)},
               {"subagent_request_ratio", rounded(profile.subagent_requests)}};
  for (const ProfileMeasure& measure : kProfileMeasures) {
    const Percentiles& found = profile.*measure.values;
    Json& entry = json[measure.key];
    if (found.values.empty()) continue;
    entry["mean"] = rounded(found.mean);
    for (const int rank : Percentiles::kRanks)
      entry[rank == 100 ? "max" : fmt::format("p{}", rank)] = rounded(found.at(rank));
  }
  return json;
}

Json rates_json(const ArrivalRates& rates) {
  Json series = Json::array();
  for (const double rate : rates.per_second) {
    series.push_back({{"start_s", rounded(rates.width.value() * static_cast<double>(series.size()))},
                      {"arrivals_per_s", rounded(rate)}});
  }
  return {{"duration_s", rounded(rates.span.value())},
          {"mean_requests_per_s", rounded(rates.mean.value())},
          {"busiest_requests_per_s", rounded(rates.busiest.value())},
          {"busiest_start_s", rounded(rates.busiest_from.value())},
          {"busiest_duration_s", rounded(rates.busiest_span.value())},
          {"time_series", series}};
}

void print_rates(Report& out, const ArrivalRates& rates) {
  out.heading(fmt::format("Requests a second, over {}", show(rates.span)));
  out.format("  {}  mean {}, peak {}\n", sparkline(rates.per_second), show(rates.mean.value()),
             show(std::ranges::max(rates.per_second)));
  if (rates.busiest_span < rates.span)
    out.format("  The busiest {}, from {} on, has {}.\n", show(rates.busiest_span), show(rates.busiest_from),
               show(rates.busiest.value()));
}

void print_profiles(Report& out, const WorkloadResult& result) {
  const LoadProfile& real = result.recorded;
  const LoadProfile& drawn = result.drawn;
  TextTable table("lrrrrrrr");
  table.header({"", "mean", "p50", "p90", "p99", "max", "drawn mean", "drawn p50"});
  for (const ProfileMeasure& measure : kProfileMeasures) {
    const Percentiles& found = real.*measure.values;
    const Percentiles& other = drawn.*measure.values;
    if (found.values.empty() || other.values.empty() || (measure.is_of_sessions && real.pause.values.empty()))
      continue;
    const auto cell = [&](double value) {
      return measure.values == &LoadProfile::pause ? show(Seconds(value)) : show(value);
    };
    table.row({measure.title, cell(found.mean), cell(found.at(50)), cell(found.at(90)), cell(found.at(99)),
               cell(found.at(100)), cell(other.mean), cell(other.at(50))});
  }
  const auto add_share = [&](const char* title, double share, double drawn_share) {
    const auto cell = [](double part) { return fmt::format("{:.1f}%", 100 * part); };
    if (share > 0) table.row({title, cell(share), "", "", "", "", cell(drawn_share), ""});
  };
  if (!result.reuse.empty()) add_share("Prompt tokens reused", real.means.reuse(), drawn.means.reuse());
  add_share("Turns that compact", real.compactions, drawn.compactions);
  add_share("Turns that edit", real.edits, drawn.edits);
  add_share("Sub-agents' requests", real.subagent_requests, drawn.subagent_requests);
  out.heading("The trace, and what the fitted workload draws");
  out.add(table);
}

void print_reuse(Report& out, const std::vector<CacheReuse>& curve) {
  if (curve.empty()) return;
  out.heading("Reuse, where one cache serves every request");
  TextTable table("rr");
  table.header({"Cache, in tokens", "Prompt tokens found"});
  for (const CacheReuse& point : curve)
    table.row({show_count(point.cache_tokens), show_percent(point.hit_ratio)});
  out.add(table);
}

std::string fitted_arrivals(const Workload& load) {
  if (load.concurrency) return counted(*load.concurrency, "session") + " open at once";
  if (!load.rate) return "no arrivals";
  return fmt::format("{} {} a second{}", show(load.rate->value()), load.has_turns() ? "sessions" : "requests",
                     load.burstiness == 1 ? "" : ", with a burstiness of " + show(load.burstiness));
}

}  // namespace

Json to_json(const WorkloadResult& result) {
  const Workload& load = result.fitted;
  const auto argv = [](const Arguments& words) { return words.empty() ? Json() : Json(words); };
  Json reuse = Json::array();
  for (const CacheReuse& point : result.reuse)
    reuse.push_back({{"cache_tokens", point.cache_tokens}, {"prefix_hit_ratio", rounded(point.hit_ratio)}});
  return {{"trace_format", result.trace.format},
          {"requests", result.trace.requests},
          {"skipped", result.trace.skipped_rows()},
          {"outside_window", result.trace.outside_window},
          {"input_tokens", result.trace.input_tokens},
          {"output_tokens", result.trace.output_tokens},
          {"sessions", result.sessions},
          {"sessions_inferred", result.are_sessions_inferred},
          {"arrivals", result.rates ? rates_json(*result.rates) : Json()},
          {"recorded", profile_json(result.recorded)},
          {"drawn", profile_json(result.drawn)},
          {"reuse", reuse},
          {"workload",
           {{"path", or_null(result.request.out)},
            {"sessions", load.concurrency},
            {"request_rate_per_s", in_units(load.rate, PerSecond(1))},
            {"burstiness", load.burstiness},
            {"plan_argv", argv(result.plan_argv)},
            {"tenfold_plan_argv", argv(result.tenfold_argv)}}},
          {"misfits", result.misfits},
          {"losses", result.losses},
          {"assumptions", result.assumptions}};
}

void print_report(Report& out, const WorkloadResult& result) {
  const TraceOptions& options = result.request.trace;
  out.format(
      "{} ({}): {}{}{}\n", bold(options.path), result.trace.format, counted(result.trace.requests, "request"),
      result.fitted.has_turns()
          ? " in " + counted(result.sessions, result.are_sessions_inferred ? "inferred session" : "session")
          : "",
      options.speedup == 1 ? "" : fmt::format(", at {}x speed", options.speedup));
  if (result.rates) print_rates(out, *result.rates);
  print_profiles(out, result);
  print_reuse(out, result.reuse);
  out.heading("The workload has " + fitted_arrivals(result.fitted));
  if (result.request.out.empty()) {
    out.add("  --out FILE.toml writes it.\n");
  } else {
    out.format("  Wrote {}. With your model and targets, this plans for it:\n    {}\n", result.request.out,
               shell_command(result.plan_argv));
  }
  if (!result.tenfold_argv.empty())
    out.format("  and this for ten times as much:\n    {}\n", shell_command(result.tenfold_argv));
  out.list("Where it fits badly", result.misfits);
  out.list("Not read", result.losses);
  out.list("Assumptions", result.assumptions);
}

}  // namespace racktwin
