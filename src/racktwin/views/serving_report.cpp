#include <map>

#include "racktwin/core/text.hpp"
#include "racktwin/views/serving.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin {
namespace {

std::string show_range(const LengthRange& range) {
  if (range.tail) return "a mean of " + show_count(range.mean());
  return range.is_fixed() ? show_count(range.most) : show_count(range.least) + "-" + show_count(range.most);
}

std::string describe_placement(const ServingResult& result) {
  std::map<int, std::pair<int, int>> spans;  // by pool: first and last GPU
  for (const Seat& seat : result.seats) {
    if (seat.domain > 0) return fmt::format("in {}", counted(result.racks, "rack"));
    auto& [first, last] = spans.try_emplace(seat.pool, seat.first, 0).first->second;
    last = seat.first + seat.gpus - 1;
  }
  std::vector<std::string> parts;
  const int tray = result.context.gpus_per_tray;
  for (const auto& [pool, span] : spans) {
    const std::string trays = span.first / tray == span.second / tray
                                  ? fmt::format("tray {}", span.first / tray)
                                  : fmt::format("trays {}-{}", span.first / tray, span.second / tray);
    parts.push_back(spans.size() == 1 ? "on " + trays
                                      : fmt::format("{} on {}", name_of(result.pools[pool].role), trays));
  }
  return fmt::format("in {}; {}{}", counted(result.racks, "rack"),
                     result.deployment.replicas > 1 ? "first replica's " : "", join(parts, ", "));
}

// The other lines give means and fixed percentiles, which need not be what a target bounds.
void add_percentile_targets(TextTable& table, const ServingResult& result) {
  const auto add = [&](const char* name, const Histogram& times, const std::optional<Target>& target) {
    if (!target || !target->percentile) return;
    if (const auto measured = statistic(times, target->percentile)) {
      table.row({fmt::format("p{} {}", *target->percentile, name), show(*measured),
                 "against a target of " + show(target->limit)});
    }
  };
  add("TTFT", result.measurement.ttft, result.targets.ttft);
  add("TPOT", result.measurement.tpot, result.targets.tpot);
}

void add_cache_and_goodput(TextTable& table, const ServingResult& result) {
  const Measurement& measured = result.measurement;
  if (measured.blocks > 0) {
    constexpr std::array kPlaces = {"own HBM", "NVLink peers", "CPU memory", "other workers", "SSD"};
    std::vector<std::string> shares;
    for (std::size_t tier = 0; tier < kTiers; ++tier) {
      const double share = result.prefix_hit_ratio(static_cast<Tier>(tier));
      if (tier == 0 || share > 0)
        shares.push_back(fmt::format("{} from {}", show_percent(share), kPlaces[tier]));
    }
    table.row(
        {"Prefix hits", show_percent(result.prefix_hit_ratio()), "of prompt tokens: " + join(shares, ", ")});
  }
  if (result.has_targets() && measured.completed > 0) {
    table.row(
        {"Goodput", show(result.goodput().value()) + "/s",
         show_percent(result.share_within_targets()) + " of requests are each within the targets' limits"});
  }
  if (measured.image_tokens > 0)
    table.row({"Image tokens", show(result.per_request(measured.image_tokens)),
               "for each request, beside its text"});
  if (measured.adapter_loads > 0)
    table.row({"Adapter loads", show(result.per_request(measured.adapter_loads)),
               "for each request, from CPU memory"});
  if (measured.preemptions > 0)
    table.row({"Preemptions", show(result.preemptions_per_request()), "for each request"});
}

void add_intervals(TextTable& table, const ServingResult& result) {
  const ServingIntervals& intervals = result.intervals();
  std::vector<std::string> parts;
  const auto add = [&](std::string_view pattern, auto value, Interval interval) {
    parts.push_back(
        fmt::format(fmt::runtime(pattern), show(value * interval.low), show(value * interval.high)));
  };
  if (!result.measurement.ttft.empty())
    add("mean TTFT {} to {}", result.measurement.ttft.mean(), intervals.ttft);
  if (!result.measurement.tpot.empty())
    add("mean TPOT {} to {}", result.measurement.tpot.mean(), intervals.tpot);
  if (result.is_closed_loop()) add("{} to {} tok/s", result.output().value(), intervals.output);
  if (!parts.empty())
    table.row({"80% intervals", result.extrapolations.empty() ? "" : "at least", join(parts, "; ")});
  parts.clear();
  if (const auto tail = statistic(result.measurement.ttft, 99))
    add("p99 TTFT {} to {}", *tail, intervals.ttft_p99);
  if (const auto tail = statistic(result.measurement.tpot, 99))
    add("p99 TPOT {} to {}", *tail, intervals.tpot_p99);
  if (!parts.empty()) table.row({"", "", join(parts, "; ")});
}

void add_step_row(TextTable& table, const std::string& name, const PoolActivity::Steps& steps) {
  if (steps.count == 0) return;
  std::vector row = {name, show(steps.time / steps.count), show(steps.tokens / steps.count)};
  for (const Seconds part : steps.work.by_work) row.push_back(show_percent(part / steps.work.total()));
  row.push_back(show_percent(steps.work.host / steps.work.total()));
  table.row(std::move(row));
}

}  // namespace

std::string describe(const ServingContext& context) {
  return fmt::format("{} on {} with {}: {} weights, {} cache, ${:.2f} per GPU-hour", context.model,
                     context.system, context.engine, name_of(context.weights), name_of(context.cache),
                     context.price.per_gpu / kDollarPerHour);
}

std::string describe(const Workload& load) {
  std::vector parts = {fmt::format("{} tokens in, {} out", show_range(load.input), show_range(load.output))};
  if (load.visual.tokens > 0) parts.push_back(show_count(load.visual.whole_tokens()) + " more of images");
  if (load.prefix_tokens > 0) parts.push_back(show_count(load.prefix_tokens) + " shared");
  const bool has_turns = load.has_turns();
  if (load.sessions && (load.has_tails() || load.trace() != nullptr)) {
    const Sessions::Means& means = load.sessions->means();
    parts = {fmt::format("on average {} turns of {} tokens in and {} out, {} apart", show(means.turns),
                         show_count(means.lengths.input), show_count(means.lengths.output),
                         show(means.pause))};
  } else if (has_turns) {
    parts.push_back(fmt::format("{} turns that add {} tokens, {} apart", show_range(load.turns.count),
                                show_range(load.turns.added), show(load.turns.delay.mean)));
  }
  if (load.concurrency) parts.push_back(counted(*load.concurrency, has_turns ? "session" : "client"));
  if (load.rate)
    parts.push_back(
        fmt::format("{} {} a second", show(load.rate->value()), has_turns ? "sessions" : "requests"));
  parts.push_back(load.requests ? counted(*load.requests, "request") : "steady state");
  return join(parts, "; ");
}

std::string describe(const Targets& targets) {
  std::vector<std::string> parts;
  for (const auto& [name, target] : {std::pair("TTFT", targets.ttft), std::pair("TPOT", targets.tpot)}) {
    if (!target) continue;
    parts.push_back(fmt::format("{} {} within {}",
                                target->percentile ? fmt::format("p{}", *target->percentile) : "mean", name,
                                show(target->limit)));
  }
  return parts.empty() ? "no latency targets" : join(parts, ", ");
}

std::string describe(const Deployment& deployment) {
  std::string pools = deployment.is_split()
                          ? fmt::format("prefill {} + decode {}", to_string(deployment.entry().pool),
                                        to_string(deployment.decoding().pool))
                          : to_string(deployment.decoding().pool);
  if (deployment.has_encoders()) pools += " + encode " + to_string(deployment.pools.back().pool);
  return deployment.replicas == 1 ? pools : fmt::format("{} x ({})", deployment.replicas, pools);
}

std::string describe_evidence(const ServingResult& result) {
  const std::optional<bool> starts = result.start.starts();
  const char* by = result.evidence == Evidence::recipe ? "recipes have" : "measured runs have";
  return fmt::format(
      "{}{} on {} {}; {} such pools",
      result.context.is_unvalidated ? "an unvalidated system, priced from its specifications; " : "",
      starts ? (*starts ? "starts" : "does not start") : "not known to start", result.context.engine,
      result.context.engine_version,
      result.evidence == Evidence::untried ? "no measured run or recipe has" : by);
}

std::string in_words(const Deployment& deployment) {
  std::vector<std::string> pools;
  pools.reserve(deployment.pools.size());
  for (const PoolSettings& each : deployment.pools) {
    const std::string noun =
        each.role != WorkerRole::aggregated ? fmt::format("{} worker", name_of(each.role)) : "worker";
    pools.push_back(fmt::format("{} of {} ({})", counted(each.pool.workers, noun),
                                counted(each.pool.layout.gpus(), "GPU"), to_string(each.pool.layout)));
  }
  return (deployment.replicas > 1
              ? counted(deployment.replicas, "replica") +
                    (deployment.is_apart ? " on racks of their own, each with " : ", each with ")
              : "") +
         join(pools, ", ");
}

std::string describe_latency(const ServingResult& result) {
  std::vector<std::string> parts;
  const auto add = [&](const char* name, const Histogram& times, const std::optional<Target>& target,
                       Interval interval) {
    if (times.empty()) return;
    const std::string tail =
        target && target->percentile
            ? fmt::format(", p{} {} against a target of {}", *target->percentile,
                          show(*statistic(times, target->percentile)), show(target->limit))
            : "";
    parts.push_back(fmt::format("mean {} {} (80%: {} to {}){}", name, show(times.mean()),
                                show(times.mean() * interval.low), show(times.mean() * interval.high), tail));
  };
  add("TTFT", result.measurement.ttft, result.targets.ttft, result.intervals().ttft);
  add("TPOT", result.measurement.tpot, result.targets.tpot, result.intervals().tpot);
  return join(parts, "; ");
}

std::string show_dollars(double dollars) {
  return dollars >= 1 && dollars < 100 ? fmt::format("${:.2f}", dollars) : "$" + show(dollars);
}

std::string show_mean(const Histogram& times) {
  return times.empty() ? "-" : show(times.mean());
}

void print_objections(Report& out, const ServingResult& result) {
  const std::vector<std::string> lines = result.objections();
  for (const std::string& line : lines) out.format("  {} {}\n", bold("No:"), line);
  if (!lines.empty()) out.add("\n");
}

void print_latencies(Report& out, const ServingResult& result) {
  const Measurement& measured = result.measurement;
  TextTable table("lrrrr");
  table.header({"", "mean", "p50", "p90", "p99"});
  for (const auto& [name, times] :
       {std::pair("First token (TTFT)", &measured.ttft), std::pair("Per output token (TPOT)", &measured.tpot),
        std::pair("Between tokens (ITL)", &measured.itl), std::pair("Whole request", &measured.e2e)}) {
    if (times->empty()) continue;
    table.row({name, show(times->mean()), show(times->quantile(0.5)), show(times->quantile(0.9)),
               show(times->quantile(0.99))});
  }
  out.add(table);
}

void print_totals(Report& out, const ServingResult& result) {
  const double output = result.output().value();
  const std::string per_decode_gpu =
      result.deployment.is_split() ? ", " + show(result.output_per_decode_gpu().value()) + " per decode GPU"
                                   : "";
  TextTable table("lrl");
  table.row({"GPUs", show_count(result.gpus()), describe_placement(result)});
  table.row({"Output", show(output) + " tok/s",
             fmt::format("{} per GPU{}; {} per GPU with input", show(result.output_per_gpu().value()),
                         per_decode_gpu, show(result.total_per_gpu().value()))});
  table.row(
      {"Requests", show(result.requests().value()) + "/s",
       fmt::format("{} running and {} waiting, on average", show(result.running()), show(result.waiting()))});
  if (result.sessions()) table.row({"Sessions", show(*result.sessions()), "open at once, on average"});
  table.row({"Evidence", name_of(result.evidence), describe_evidence(result)});
  add_intervals(table, result);
  add_percentile_targets(table, result);
  add_cache_and_goodput(table, result);
  if (output > 0) {
    table.row(
        {"Power", show(result.power), show(result.energy_per_token()->value()) + " J per output token"});
    table.row(
        {"Cost", show_dollars(result.cost() / kDollarPerHour) + "/h",
         fmt::format("{} per million output tokens, paying for {}",
                     show_dollars(result.cost_per_million()->value()), counted(result.gpus_paid, "GPU"))});
    table.row({"Bottleneck", result.bottleneck.name, result.bottleneck.reason});
  }
  if (const auto& worth = result.domain_worth) {
    table.row({fmt::format("On {}-GPU domains", worth->gpus_per_domain),
               show(worth->output.value()) + " tok/s",
               fmt::format("{}x the output, at TPOT {} and TTFT {}: same GPUs, same deployment",
                           show(worth->output_ratio), worth->tpot ? show(*worth->tpot) : "-",
                           worth->ttft ? show(*worth->ttft) : "-")});
  }
  out.add(table);
}

void print_pools(Report& out, const ServingResult& result) {
  TextTable steps("lrrrrrrrrr");
  steps.header({"", "time", "tokens", "attention", "projections", "experts", "head", "pointwise", "transfers",
                "host"});
  TextTable memory("lrrrrrrrr");
  memory.header(
      {"", "busy", "batch limit", "weights", "scales", "activations", "buffers", "cache", "tokens/worker"});
  for (const PoolReport& pool : result.pools) {
    constexpr std::array<const char*, kRoleNames.size()> kSteps = {"with prefill", "prefill", "recompute",
                                                                   "encode"};
    add_step_row(steps, kSteps[static_cast<std::size_t>(pool.role)], pool.activity.with_prefill);
    add_step_row(steps, "decode", pool.activity.decode_only);
    memory.row({to_string(pool.pool), show_percent(pool.busy), show_count(pool.max_batch),
                show(pool.memory.weights), show(pool.memory.scales), show(pool.memory.activations),
                show(pool.memory.buffers), show(pool.memory.cache), show(std::floor(pool.cache_tokens))});
  }
  out.heading("A mean step, on the busiest rank");
  out.add(steps);
  out.heading("Pools, and memory per GPU");
  out.add(memory);
}

}  // namespace racktwin
