#include "cli/serving_flags.hpp"

#include "cli/shared_flags.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {
namespace {

template <typename Target, typename Parser>
Flag::Setter into(Target& target, Parser parser) {
  return [&target, parser](const std::string& value) { target = parser(value); };
}

auto number_within(double least, double most) {
  return [=](std::string_view text) {
    const double number = parse_number(text);
    if (number < least || number > most)
      throw InputError("{} is out of range; give {} to {}", quote(text), least, most);
    return number;
  };
}

double parse_utilization(std::string_view text) {
  const double share = parse_fraction(text);
  if (share == 0) throw InputError("0 leaves no memory; give a share such as 0.9");
  return share;
}

}  // namespace

void declare_machine(Flags& flags, ServingSetup& setup) {
  declare_budget(flags, setup.budget);
  flags.count("--per-domain", "Rewire the system into NVLink domains of this many GPUs", setup.per_domain, 1,
              kMostGpus);
  flags.add("--power-cap", "POWER", "For each GPU, such as 1000W",
            into(setup.power_cap, parse_positive<Watts>));
  flags.texts("--fail", "PART",
              "gpu:17, tray:3, leak:3, switch-tray:2 or link:17.4; where there is a clock also pump:0, "
              "cdu:0, shelf:1, "
              "a time (tray:3@120s) and a repair time (tray:3@120s+10min); repeatable",
              setup.faults);
  flags.add("--link-failure", "POLICY", "degrade (default) or stop",
            into(setup.link_failure, parse_link_failure));
  declare_prices(flags, setup.prices, setup.billing);
}

void declare_targets(Flags& flags, Targets& targets) {
  flags.group("Targets");
  flags.add("--ttft", "TIME", "Time to first token: 2s bounds the mean, p99:2s a percentile",
            into(targets.ttft, parse_target));
  flags.add("--tpot", "TIME", "Time per output token, such as 20ms or p90:30ms",
            into(targets.tpot, parse_target));
}

void declare_load(Flags& flags, LoadChoice& load) {
  flags.group("Load");
  flags.add("--isl", "N[:N]", "Prompt tokens, or a uniform range", into(load.input, parse_length_range));
  flags.add("--osl", "N[:N]", "Output tokens, or a uniform range", into(load.output, parse_length_range));
  flags.count("--prefix-tokens", "Of the prompt, those that all requests share", load.prefix_tokens, 0,
              kLongestSequence);
  flags.count("--concurrency", "Clients, each with one request under way", load.concurrency, 1,
              kMostRequests);
  flags.add("--request-rate", "RATE", "Poisson arrivals, such as 500/s; of sessions, with several turns",
            into(load.rate, parse_positive<PerSecond>));
  flags.count("--requests", "Run as a benchmark client does (default: the steady state)", load.requests, 1,
              kMostRequests);
  flags.text("--workload", "NAME", "chat, reasoning, documents, agent or a TOML file", load.workload);
  flags.count("--sessions", "Conversations open at once; the same as --concurrency", load.concurrency, 1,
              kMostRequests);
  flags.count("--turns", "Requests in each session", load.turns, 1, kMostTurns);
  flags.add("--turn-tokens", "N[:N]", "New prompt tokens in each later turn",
            into(load.turn_tokens, parse_length_range));
  flags.add("--turn-delay", "TIME", "The mean pause between turns",
            into(load.turn_delay, parse_quantity<Seconds>));
}

void declare_trace(Flags& flags, TraceOptions& trace) {
  flags.add("--speedup", "X", "Play the trace this many times faster",
            into(trace.speedup, number_within(1e-6, 1e9)));
  flags.add("--from", "TIME", "Start this far into the trace, such as 10min",
            into(trace.from, parse_quantity<Seconds>));
  flags.add("--until", "TIME", "Stop this far into it", into(trace.until, parse_positive<Seconds>));
  flags.text("--columns", "MAP", "Such as time=ts,input=prompt_len,output=gen_len", trace.columns);
  flags.add("--time-unit", "UNIT", "Of numeric times: s, ms, us or ns",
            into(trace.time_unit, parse_time_unit));
  flags.add("--date-order", "ORDER", "Of dates such as 01/02/2024: dmy or mdy",
            into(trace.date_order, parse_date_order));
  flags.count("--block-size", "Tokens for each block id", trace.block_size, 1, kLongestSequence);
  flags.add("--burstiness", "X", "With --request-rate: 1 is Poisson, less is burstier",
            into(trace.burstiness, parse_number));
  flags.toggle("--spread", "Spread requests that share a clock tick over the tick", trace.spread);
}

void EngineFlags::declare(Flags& flags, ServingSetup& setup) {
  ServingOptions& options = setup.options;
  flags.group("Engine");
  flags.text("--engine", "NAME", "trtllm (default), sglang or vllm, perhaps with @VERSION, or a TOML file",
             setup.engine);
  declare_workers(flags, options);
  flags.add("--expert-skew", "X", "Coefficient of variation of the experts' popularity",
            into(setup.expert_skew, number_within(0, 4)));
  flags.text("--router", "POLICY", "least-loaded (default), round-robin or cache-aware", options.router);
  flags.add("--cache-tiers", "LIST", "Of the prefix cache: hbm (default), peer, grace; or none",
            into(options.tiers, parse_cache_tiers));
  flags.add("--offload-weights", "SIZE", "Keep this much of each GPU's weights in CPU memory",
            into(options.offloaded_weights, parse_quantity<Bytes>));
}

void EngineFlags::declare_workers(Flags& flags, ServingOptions& options) {
  const auto limit = [&](const char* name, const char* help, std::optional<int>& target) {
    flags.count(name, help, target, 1, kLargestLimit);
  };
  limit("--max-batch-per-worker", "Most running requests, over all of a worker's ranks", max_batch_);
  limit("--prefill-max-batch-per-worker", "The same, for the prefill pool", of_pools_.prefill_max_batch);
  limit("--decode-max-batch-per-worker", "The same, for the decode pool", of_pools_.decode_max_batch);
  limit("--max-step-tokens-per-rank", "Most tokens in a step, for each attention-DP rank", max_step_tokens_);
  limit("--prefill-max-step-tokens-per-rank", "The same, for the prefill pool",
        of_pools_.prefill_max_step_tokens);
  limit("--decode-max-step-tokens-per-rank", "The same, for the decode pool",
        of_pools_.decode_max_step_tokens);
  flags.toggle("--enable-chunked-prefill", "Keep chunking on where a step budget is given",
               options.chunked_prefill);
  flags.add("--gpu-memory-utilization", "SHARE", "The engine's own memory fraction",
            into(options.memory_utilization, parse_utilization));
  flags.count("--spec-tokens", "Draft tokens in each step (default 0)", options.spec_tokens, 0,
              kMostDraftTokens);
  flags.add("--spec-accept-length", "X", "Tokens gained in each step, 1 to --spec-tokens + 1",
            into(options.spec_accept_length, parse_number));
  flags.count("--redundant-experts", "Extra expert slots, for replicas that level the skew",
              options.redundant_experts, 0, 100'000);
}

FixedLimits EngineFlags::limits() const {
  const auto either = [](std::optional<int> own, std::optional<int> common) { return own ? own : common; };
  return {either(of_pools_.prefill_max_batch, max_batch_),
          either(of_pools_.prefill_max_step_tokens, max_step_tokens_),
          either(of_pools_.decode_max_batch, max_batch_),
          either(of_pools_.decode_max_step_tokens, max_step_tokens_)};
}

void DeploymentFlags::declare(Flags& flags) {
  flags.group("Deployment");
  flags.add("--workers", "LAYOUT", "One pool for prefill and decode, such as 9xtp8",
            into(workers_, parse_pool));
  flags.add("--prefill", "LAYOUT", "A prefill pool, such as 10xdep4", into(prefill_, parse_pool));
  flags.add("--decode", "LAYOUT", "Its decode pool, such as dep32", into(decode_, parse_pool));
  flags.count("--replicas", "Copies of those pools, which share the load", replicas_, 1, kMostGpus);
}

Deployment DeploymentFlags::deployment(const FixedLimits& limits) const {
  if (workers_ ? prefill_ || decode_ : !prefill_ || !decode_) {
    throw InputError(
        "give either --workers, as in --workers tp8, or both --prefill and --decode; `racktwin plan` finds a "
        "deployment");
  }
  if (!workers_) {
    return Deployment::split({*prefill_, limits.prefill_max_batch, limits.prefill_max_step_tokens},
                             {*decode_, limits.decode_max_batch, limits.decode_max_step_tokens}, replicas_);
  }
  if (limits.prefill_max_batch && !limits.decode_max_batch) {
    throw InputError(
        "--prefill-max-batch-per-worker needs a --prefill pool; with --workers use --max-batch-per-worker");
  }
  // The one pool both prefills and decodes, so it takes the step budget meant for prefill too.
  return Deployment::aggregated(
      {*workers_, limits.decode_max_batch,
       limits.prefill_max_step_tokens ? limits.prefill_max_step_tokens : limits.decode_max_step_tokens},
      replicas_);
}

}  // namespace racktwin::cli
