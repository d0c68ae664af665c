#include "racktwin/views/json.hpp"
#include "racktwin/views/serving.hpp"

namespace racktwin {
namespace {

Json latency_json(const Histogram& times) {
  if (times.empty()) return nullptr;
  const auto at = [&](std::optional<double> percentile) {
    return in_units(statistic(times, percentile), kMillisecond);
  };
  return {{"mean", at(std::nullopt)}, {"p50", at(50)}, {"p90", at(90)}, {"p99", at(99)}};
}

Json intervals_json(const ServingResult& result) {
  const auto ends = [](std::optional<double> value, Interval interval) {
    return value ? Json{{"low", rounded(*value * interval.low)}, {"high", rounded(*value * interval.high)}}
                 : Json();
  };
  const auto in_ms = [](const Histogram& times, std::optional<double> percentile = std::nullopt) {
    const std::optional<Seconds> time = statistic(times, percentile);
    return time ? std::optional(*time / kMillisecond) : std::nullopt;
  };
  const auto output_over = [&](int gpus) {
    return result.is_closed_loop() ? std::optional(result.output().value() / gpus) : std::nullopt;
  };
  const ServingIntervals& intervals = result.intervals();
  return {{"mean_ttft_ms", ends(in_ms(result.measurement.ttft), intervals.ttft)},
          {"mean_tpot_ms", ends(in_ms(result.measurement.tpot), intervals.tpot)},
          {"p90_ttft_ms", ends(in_ms(result.measurement.ttft, 90), intervals.ttft_p90)},
          {"p99_ttft_ms", ends(in_ms(result.measurement.ttft, 99), intervals.ttft_p99)},
          {"p90_tpot_ms", ends(in_ms(result.measurement.tpot, 90), intervals.tpot_p90)},
          {"p99_tpot_ms", ends(in_ms(result.measurement.tpot, 99), intervals.tpot_p99)},
          {"output_tok_s", ends(output_over(1), intervals.output)},
          {"output_tok_s_per_gpu", ends(output_over(result.gpus()), intervals.output)}};
}

Json step_json(const PoolActivity::Steps& steps) {
  if (steps.count == 0) return nullptr;
  const auto mean_ms = [&](Seconds time) { return rounded(time / kMillisecond / steps.count); };
  Json json = {{"time_ms", mean_ms(steps.time)}, {"tokens_per_rank", rounded(steps.tokens / steps.count)}};
  for (std::size_t work = 0; work < kWorkKinds; ++work)
    json[fmt::format("{}_ms", kWorkNames[work])] = mean_ms(steps.time_of(steps.work.by_work[work]));
  json["host_ms"] = mean_ms(steps.time_of(steps.work.host));
  return json;
}

Json pool_json(const PoolReport& pool) {
  const RankMemory& memory = pool.memory;
  return {{"role", name_of(pool.role)},
          {"workers", pool.pool.workers},
          {"layout", to_string(pool.pool.layout)},
          {"gpus", pool.pool.gpus()},
          {"max_batch_per_worker", pool.max_batch},
          {"max_step_tokens_per_rank", pool.max_step_tokens},
          {"cache_tokens_per_worker", std::floor(pool.cache_tokens)},
          {"busy_ratio", rounded(pool.busy)},
          {"memory_per_gpu",
           {{"weight_bytes", whole_bytes(memory.weights)},
            {"scale_bytes", whole_bytes(memory.scales)},
            {"offloaded_bytes", whole_bytes(memory.offloaded)},
            {"activation_bytes", whole_bytes(memory.activations)},
            {"buffer_bytes", whole_bytes(memory.buffers)},
            {"runtime_bytes", whole_bytes(memory.runtime)},
            {"cache_bytes", whole_bytes(memory.cache)}}},
          {"decode_step", step_json(pool.activity.decode_only)},
          {"prefill_step", step_json(pool.activity.with_prefill)}};
}

Json refusals_json(const Start& start) {
  Json refusals = Json::array();
  for (const Refusal& each : start.refusals)
    refusals.push_back({{"pool", each.pool}, {"rule", each.rule}, {"mend", each.mend}});
  return refusals;
}

Json placement_json(const ServingResult& result) {
  Json seats = Json::array();
  for (const Seat& seat : result.seats) {
    seats.push_back({{"role", name_of(result.pools[seat.pool].role)},
                     {"worker", seat.worker},
                     {"domain", seat.domain},
                     {"first_gpu", seat.first},
                     {"gpus", seat.gpus}});
  }
  return seats;
}

}  // namespace

Json load_json(const Workload& load) {
  return {{"isl", to_string(load.input)},
          {"osl", to_string(load.output)},
          {"prefix_tokens", load.prefix_tokens},
          {"turns", load.turns.count.mean()},
          {"concurrency", load.concurrency},
          {"request_rate_per_s", load.rate ? Json(load.rate->value()) : Json()},
          {"requests", load.requests}};
}

Json targets_json(const Targets& targets) {
  const auto json_of = [](const std::optional<Target>& target) {
    if (!target) return Json();
    return Json{{"limit_ms", rounded(target->limit / kMillisecond)}, {"percentile", target->percentile}};
  };
  return {{"ttft", json_of(targets.ttft)}, {"tpot", json_of(targets.tpot)}};
}

Json serving_json(const ServingResult& result) {
  const Measurement& measured = result.measurement;
  const auto rate = [](PerSecond value) { return rounded(value.value()); };
  const auto hit_ratio = [&](Tier tier) { return rounded(result.prefix_hit_ratio(tier)); };
  Json json = {
      {"model", result.context.model},
      {"system", result.context.system},
      {"engine", result.context.engine},
      {"engine_version", or_null(result.context.engine_version)},
      {"precision", name_of(result.context.weights)},
      {"kv_cache_dtype", name_of(result.context.cache)},
      {"deployment", to_string(result.deployment)},
      {"replicas", result.deployment.replicas},
      {"gpus", result.gpus()},
      {"gpus_paid", result.gpus_paid},
      {"racks", result.racks},
      {"ttft_ms", latency_json(measured.ttft)},
      {"tpot_ms", latency_json(measured.tpot)},
      {"itl_ms", latency_json(measured.itl)},
      {"e2e_latency_ms", latency_json(measured.e2e)},
      {"output_tok_s", rate(result.output())},
      {"output_tok_s_per_gpu", rate(result.output_per_gpu())},
      {"output_tok_s_per_decode_gpu", rate(result.output_per_decode_gpu())},
      {"total_tok_s_per_gpu", rate(result.total_per_gpu())},
      {"output_tok_s_per_user", in_units(result.output_per_user(), PerSecond(1))},
      {"requests_per_s", rate(result.requests())},
      {"goodput_requests_per_s", rate(result.goodput())},
      {"open_sessions", result.sessions() ? Json(rounded(*result.sessions())) : Json()},
      {"running", rounded(result.running())},
      {"waiting", rounded(result.waiting())},
      {"preemptions_per_request", rounded(result.preemptions_per_request())},
      {"image_tokens", rounded(result.per_request(measured.image_tokens))},
      {"adapter_loads_per_request", rounded(result.per_request(measured.adapter_loads))},
      {"prefix_hit_ratio", rounded(result.prefix_hit_ratio())},
      {"prefix_hit_ratio_by_tier",
       {{"hbm", hit_ratio(Tier::local)},
        {"peer", hit_ratio(Tier::peer)},
        {"grace", hit_ratio(Tier::host)},
        {"cluster", hit_ratio(Tier::cluster)},
        {"ssd", hit_ratio(Tier::ssd)}}},
      {"lost", static_cast<std::int64_t>(measured.lost())},
      {"unserved", std::llround(result.unserved())},
      {"starts", result.start.starts()},
      {"cannot_start", refusals_json(result.start)},
      {"evidence", name_of(result.evidence)},
      {"overloaded", measured.overloaded},
      {"targets", targets_json(result.targets)},
      {"meets_targets", result.meets_targets()},
      {"shortfalls", result.shortfalls()},
      {"power_kw", rounded(result.power / kKilowatt)},
      {"joules_per_output_token", in_units(result.energy_per_token(), Joules(1))},
      {"usd_per_hour", rounded(result.cost() / kDollarPerHour)},
      {"cache_usd_per_hour", rounded(result.tier_cost / kDollarPerHour)},
      {"usd_per_million_output_tokens", in_units(result.cost_per_million(), Dollars(1))},
      {"usd_per_gpu_hour", rounded(result.context.price.per_gpu / kDollarPerHour)},
      {"price_basis", result.context.price.basis},
      {"bottleneck", result.bottleneck.name},
      {"bottleneck_reason", result.bottleneck.reason},
      {"interval_80", intervals_json(result)},
      {"extrapolated", !result.extrapolations.empty()},
      {"assumptions", result.assumptions},
      {"pools", Json::array()},
      {"placement", placement_json(result)},
      {"shape",
       {{"gpus_per_tray", result.context.gpus_per_tray},
        {"trays_per_rack", result.context.gpus_per_rack / result.context.gpus_per_tray},
        {"gpus_per_domain", result.context.gpus_per_domain}}},
  };
  for (const PoolReport& pool : result.pools) json["pools"].push_back(pool_json(pool));
  json["cache_bytes_per_gpu"] = {{"cpu", whole_bytes(result.tiers.host)},
                                 {"ssd", whole_bytes(result.tiers.ssd)}};
  if (result.faults) json["faults"] = faults_json(*result.faults);
  if (const auto& worth = result.domain_worth) {
    json["on_small_domains"] = {{"gpus_per_domain", worth->gpus_per_domain},
                                {"output_tok_s", rounded(worth->output.value())},
                                {"output_ratio", rounded(worth->output_ratio)},
                                {"mean_ttft_ms", in_units(worth->ttft, kMillisecond)},
                                {"mean_tpot_ms", in_units(worth->tpot, kMillisecond)}};
  }
  return json;
}

}  // namespace racktwin
