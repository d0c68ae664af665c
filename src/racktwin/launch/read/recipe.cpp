#include <algorithm>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/launch/read/common.hpp"
#include "racktwin/launch/read/sources.hpp"

// The keys and defaults are those of SrtConfig, in srt-slurm's src/srtctl/core/schema.py.
namespace racktwin::launch {
namespace {

class RecipeReader {
 public:
  RecipeReader(Options& recipe, Invocation invocation, Servers& servers)
      : recipe_(recipe), invocation_(std::move(invocation)), servers_(servers) {}

  void read() {
    if (!recipe_.take_table("base").unread().empty() || !recipe_.take_table("sweep").unread().empty())
      throw InputError("it holds several recipes, as overrides or a sweep; give one, as srtctl resolves it");
    if (!recipe_.take_table("roles").unread().empty())
      throw InputError(
          "its `roles` are of schema 2, which is not read; give the workers' commands, or the recipe with "
          "`backend` and `resources`");
    Launch& launch = servers_.launch();
    launch.gpu = recipe_.text({"resources.gpu-type"}).value_or("");
    launch.precision = recipe_.text({"model.precision"}).value_or("");
    servers_.add_image(recipe_.text({"model.container"}).value_or(""));
    read_pools();
    read_front_end();
    with_origin("benchmark", [&] { read_benchmark(launch.load); });
    servers_.add_unread(flag_table("srt-slurm"), recipe_.unread());
    for (const std::string& line : recipe_.notes) servers_.note(line);
  }

 private:
  const Dialect& read_engine() {
    const std::string type = recipe_.text({"backend.type"}).value_or("sglang");
    for (const Dialect* dialect : dialects()) {
      if (same_name(dialect->name, type)) return *dialect;
    }
    throw InputError("backend.type {} is not priced; use sglang, vllm or trtllm", quote(type));
  }

  std::optional<int> resource(const std::string& key, int least) {
    return recipe_.count({"resources." + key}, least, kWidestAxis);
  }

  void read_pools() {
    const Dialect& dialect = read_engine();
    const Variables shared = recipe_.take_variables("environment");
    const int per_node = resource("gpus-per-node", 1).value_or(4);
    ServerContext context{.model = recipe_.text({"model.path"}).value_or("")};
    int taken = 0;
    int used = 0;
    for (const WorkerRole role : {WorkerRole::prefill, WorkerRole::decode, WorkerRole::aggregated}) {
      const std::string pool = role == WorkerRole::aggregated ? "agg" : name_of(role);
      const std::string table = fmt::format("backend.{}_config.{}", dialect.name, name_of(role));
      Options options = recipe_.take_table(setting_name(table));
      Variables variables = recipe_.take_variables(fmt::format("backend.{}-environment", name_of(role)));
      variables.insert(shared.begin(), shared.end());
      options.add_variables(variables);
      const std::optional<int> nodes = resource(pool + "-nodes", 0);
      const std::optional<int> gpus = resource("gpus-per-" + pool, 1);
      context.role = role;
      context.copies = resource(pool + "-workers", 0).value_or(0);
      if (context.copies == 0) continue;
      // Decode workers without nodes of their own share prefill's, and are as large.
      if (gpus || nodes != 0 || !context.gpus)
        context.gpus = gpus.value_or(nodes > 0 ? *nodes * per_node / context.copies : per_node);
      servers_.launch().recipe[role] = options.unread();
      with_origin(table, [&] { servers_.add(dialect, options, invocation_, context); });
      taken += nodes.value_or(0) * per_node;
      used += std::min(context.copies * std::min(*context.gpus, kWidestAxis), kMostGpus);
    }
    if (used == 0)
      throw InputError(
          "it starts no worker; give resources.prefill_workers and decode_workers, or agg_workers");
    if (taken > used)
      servers_.note(fmt::format("the recipe's nodes have {} GPUs; the {} idle ones are not counted", taken,
                                taken - used));
  }

  void read_front_end() {
    const std::string type = lower_case(recipe_.text({"frontend.type"}).value_or("dynamo"));
    Options options = recipe_.take_table("frontend.args");
    options.add_variables(recipe_.take_variables("frontend.env"));
    const bool is_router = type.starts_with("sglang") || type.ends_with("router");
    const FrontEnd front_end = is_router ? read_router(options) : read_dynamo_front_end(options);
    servers_.start_graph();
    servers_.add_finder(front_end, options);
  }

  // sa-bench draws each length evenly, from a share of the given one up to it.
  void read_benchmark(StatedLoad& load) {
    constexpr double kUsualRangeRatio = 0.8;
    constexpr int kUsualRequestsPerClient = 10;
    // The others send a data set or a trace, so the load is the user's to give.
    if (const std::string type = recipe_.text({"benchmark.type"}).value_or("manual");
        type != "sa-bench" && type != "manual") {
      recipe_.take_table("benchmark");
      return;
    }
    const double ratio = parse_fraction(
        recipe_.text({"benchmark.random-range-ratio"}).value_or(fmt::format("{}", kUsualRangeRatio)));
    const auto lengths = [&](std::string_view key) -> std::optional<LengthRange> {
      const std::optional<int> most = recipe_.count({key}, 1, kLongestSequence);
      return most ? std::optional(LengthRange{std::max(1, static_cast<int>(*most * ratio)), *most})
                  : std::nullopt;
    };
    load.input = lengths("benchmark.isl");
    load.output = lengths("benchmark.osl");
    for (const std::string& list : recipe_.peek_all({"benchmark.concurrencies"})) {
      for (const std::string_view each : split(list, 'x'))
        load.concurrencies.push_back(static_cast<int>(
            with_origin("concurrencies", [&] { return parse_count(each, 1, kMostRequests); })));
    }
    recipe_.dismiss({"benchmark.concurrencies"});
    if (const std::string rate = lower_case(recipe_.text({"benchmark.req-rate"}).value_or("inf"));
        !rate.ends_with("inf"))
      load.rate = with_origin("req_rate", [&] { return parse_positive<PerSecond>(rate + "/s"); });
    load.requests_per_client =
        recipe_.count({"benchmark.num-prompts-mult"}, 1, kMostRequests).value_or(kUsualRequestsPerClient);
  }

  Options& recipe_;
  Invocation invocation_;
  Servers& servers_;
};

}  // namespace

bool is_recipe(const Options& file) {
  return file.has({"model.path", "resources.gpu-type", "base.model.path", "base.resources.gpu-type"});
}

void read_recipe(Options& recipe, const Invocation& invocation, Servers& servers) {
  RecipeReader(recipe, invocation, servers).read();
}

}  // namespace racktwin::launch
