#include "racktwin/api/command_line.hpp"

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

// Numbers are written so that they read back to the same bits.
std::string written(const std::string& text) {
  return text;
}
std::string written(int count) {
  return std::to_string(count);
}
std::string written(std::uint64_t count) {
  return std::to_string(count);
}
std::string written(double number) {
  return fmt::format("{}", number);
}
std::string written(Seconds time) {
  return fmt::format("{}s", time.value());
}
std::string written(Bytes size) {
  return fmt::format("{}B", size.value());
}
std::string written(Watts power) {
  return fmt::format("{}W", power.value());
}
std::string written(PerSecond rate) {
  return fmt::format("{}/s", rate.value());
}
std::string written(Format format) {
  return std::string(name_of(format));
}
std::string written(DateOrder order) {
  return std::string(kDateOrderNames[static_cast<std::size_t>(order)]);
}
std::string written(const auto& value) {
  return to_string(value);
}

std::string time_unit_name(Seconds unit) {
  for (const char* name : {"ms", "us", "ns", "min", "h", "d"}) {
    if (parse_time_unit(name) == unit) return name;
  }
  return "s";
}

class Writer {
 public:
  template <typename Value>
  void add(const std::string& flag, const Value& value) {
    arguments_.insert(arguments_.end(), {flag, written(value)});
  }
  template <typename Value>
  void add(const std::string& flag, const std::optional<Value>& value) {
    if (value) add(flag, *value);
  }
  template <typename Value>
  void add_unless(const std::string& flag, const Value& value, const std::type_identity_t<Value>& usual) {
    if (value != usual) add(flag, value);
  }
  void add_switch(const std::string& flag, bool is_on) {
    if (is_on) arguments_.push_back(flag);
  }
  Arguments finish() { return std::move(arguments_); }

 private:
  Arguments arguments_;
};

}  // namespace

Arguments arguments_of(const Deployment& deployment) {
  Writer writer;
  const auto add_limits = [&](const std::string& prefix, const PoolSettings& settings) {
    writer.add(prefix + "max-batch-per-worker", settings.max_batch);
    writer.add(prefix + "max-step-tokens-per-rank", settings.max_step_tokens);
  };
  if (deployment.is_split()) writer.add("--prefill", deployment.entry().pool);
  writer.add(deployment.is_split() ? "--decode" : "--workers", deployment.decoding().pool);
  writer.add_unless("--replicas", deployment.replicas, 1);
  if (deployment.is_split()) add_limits("--prefill-", deployment.entry());
  add_limits(deployment.is_split() ? "--decode-" : "--", deployment.decoding());
  return writer.finish();
}

Arguments arguments_of(const LoadChoice& load) {
  Writer writer;
  writer.add_unless("--workload", load.workload, "");
  writer.add("--isl", load.input);
  writer.add("--osl", load.output);
  writer.add("--prefix-tokens", load.prefix_tokens);
  writer.add("--turns", load.turns);
  writer.add("--turn-tokens", load.turn_tokens);
  writer.add("--turn-delay", load.turn_delay);
  writer.add("--concurrency", load.concurrency);
  writer.add("--request-rate", load.rate);
  writer.add("--requests", load.requests);
  writer.add_unless("--seed", load.seed, 0);
  return writer.finish();
}

Arguments arguments_of(const TraceOptions& trace) {
  Writer writer;
  writer.add_unless("--columns", trace.columns, "");
  if (trace.time_unit) writer.add("--time-unit", time_unit_name(*trace.time_unit));
  writer.add("--block-size", trace.block_size);
  writer.add("--date-order", trace.date_order);
  writer.add_unless("--speedup", trace.speedup, 1);
  writer.add_unless("--from", trace.from, Seconds());
  writer.add("--until", trace.until);
  writer.add("--request-rate", trace.request_rate);
  writer.add_unless("--burstiness", trace.burstiness, 1);
  writer.add_switch("--spread", trace.spread);
  writer.add_unless("--seed", trace.seed, 0);
  return writer.finish();
}

Arguments arguments_of(const ServingSetup& setup, const std::string& system) {
  const ServingOptions& options = setup.options;
  Writer writer;
  writer.add_unless("--system", system, kDefaultSystem);
  writer.add("--gpus", setup.budget.gpus);
  writer.add("--racks", setup.budget.racks);
  writer.add("--per-domain", setup.per_domain);
  writer.add("--power-cap", setup.power_cap);
  for (const std::string& fault : setup.faults) writer.add("--fail", fault);
  if (setup.link_failure == LinkFailure::stop) writer.add("--link-failure", std::string("stop"));
  writer.add_unless("--precision", setup.model.precision, "");
  writer.add("--kv-cache-dtype", setup.model.cache_format);
  writer.add("--max-model-len", setup.model.max_context);
  writer.add_unless("--engine", setup.engine, kDefaultEngine);
  writer.add("--gpu-memory-utilization", options.memory_utilization);
  writer.add_unless("--spec-tokens", options.spec_tokens, 0);
  writer.add("--spec-accept-length", options.spec_accept_length);
  writer.add_switch("--enable-chunked-prefill", options.chunked_prefill);
  writer.add("--expert-skew", setup.expert_skew);
  writer.add_unless("--redundant-experts", options.redundant_experts, 0);
  writer.add_unless("--offload-weights", options.offloaded_weights, Bytes());
  writer.add_unless("--router", options.router, ServingOptions().router);
  writer.add_unless("--cache-tiers", to_string(options.tiers), to_string(CacheTiers()));
  for (const auto& [name, price] : setup.prices) {
    writer.add("--gpu-hour-price",
               fmt::format("{}{}{:.12g}", name, name.empty() ? "" : "=", price / kDollarPerHour));
  }
  writer.add_unless("--billing-unit", setup.billing, BillingUnit::node);
  writer.add("--ttft", setup.targets.ttft);
  writer.add("--tpot", setup.targets.tpot);
  return writer.finish();
}

std::string shell_command(const Arguments& arguments) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
  std::string command = "racktwin";
  for (const std::string& argument : arguments) {
    const bool is_plain = !argument.empty() && argument.find_first_not_of(kPlain) == std::string::npos;
    command += is_plain ? " " : " '";
    for (const char letter : argument) command += letter == '\'' ? "'\\''" : std::string(1, letter);
    if (!is_plain) command += '\'';
  }
  return command;
}

}  // namespace racktwin
