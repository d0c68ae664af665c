#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/write/formats.hpp"
#include "racktwin/launch/write/load_file.hpp"
#include "racktwin/model/tensors.hpp"

// A recipe for NVIDIA's srt-slurm, which adds the addresses and the flags for several nodes.
namespace racktwin::launch {
namespace recipe_writer {
namespace {

// A worker smaller than a node is packed within one, and any other takes whole nodes.
int nodes_of(const Layout& layout, int workers, int tray) {
  if (layout.gpus() < tray) return divide_up(workers, tray / layout.gpus());
  if (layout.gpus() % tray != 0)
    throw Infeasible(
        "srt-slurm gives {} whole nodes of {} GPUs, which its {} do not fill; use --export-format slurm",
        to_string(layout), tray, layout.gpus());
  return workers * layout.gpus() / tray;
}

// Such as gb200 for gb200-nvl72, and h100 for hgx-h100.
std::string gpu_type(const System& system) {
  const std::string name = system.name.starts_with("hgx-") ? system.name.substr(4) : system.name;
  return name.substr(0, name.find("-nvl"));
}

std::string_view precision_label(const Model& model) {
  const int bits = traits(main_format(model)).element_bits;
  return bits == 4 ? "fp4" : bits == 8 ? "fp8" : "bf16";
}

// Its own client cannot send other loads, so the servers then stay up for benchmark.sh. It always limits its
// clients, and sends ten requests for each; at a rate, they are enough never to hold a request back.
Json benchmark_of(const ServingOrder& order) {
  constexpr double kSpareClients = 3;
  if (!is_plain_load(order.load)) return {{"type", "manual"}};
  const auto& [run, load, under_way] = order.benchmark;
  const double clients = run.is_rate ? std::max({kFewestRequests, kSpareClients * under_way,
                                                 load * kSecondsOfArrivals / kRoundsOfClients})
                                     : load;
  return {{"type", "sa-bench"},
          {"isl", run.input},
          {"osl", run.output},
          {"random_range_ratio", 1.0},
          {"concurrencies", fmt::format("{:.0f}", clients)},
          {"req_rate", run.is_rate ? fmt::format("{}", load) : "inf"}};
}

}  // namespace
}  // namespace recipe_writer

void add_srt_recipe(Bundle& bundle, const DecidedLaunch& launch) {
  const ServingOrder& order = launch.order;
  const System& system = launch.system();
  Json resources = {{"gpu_type", recipe_writer::gpu_type(system)}, {"gpus_per_node", system.tray.gpus}};
  Json backend = {{"type", launch.writer.name}};
  // Or it would add a connector of its own to vLLM's.
  if (launch.writer.name == "vllm") backend["connector"] = nullptr;
  Json configs;
  int nodes = 0;
  for (std::size_t at = 0; at < order.pools.size(); ++at) {
    const WorkerOrder& pool = order.pools[at];
    const std::string role = name_of(pool.role);
    const std::string key = pool.role == WorkerRole::aggregated ? "agg" : role;
    const int own = recipe_writer::nodes_of(pool.layout, launch.workers(at), system.tray.gpus);
    nodes += own;
    resources[key + "_nodes"] = own;
    resources[key + "_workers"] = launch.workers(at);
    resources["gpus_per_" + key] = pool.layout.gpus();
    for (const auto& [name, value] : launch.settings[at].variables)
      backend[role + "_environment"][name] = value;
    configs[role] = launch.settings[at].option_tree();
  }
  backend[fmt::format("{}_config", launch.writer.name)] = configs;
  Json recipe = {{"name", "racktwin"},
                 {"model",
                  {{"path", order.checkpoint},
                   {"container", dynamo_image(bundle, launch)},
                   {"precision", recipe_writer::precision_label(order.service.model)}}},
                 {"resources", resources},
                 {"dynamo", {{"install", false}}},
                 {"frontend",
                  {{"type", "dynamo"},
                   {"enable_multiple_frontends", false},
                   {"args", dynamo_front_end(launch).option_tree()}}},
                 {"backend", backend},
                 {"health_check", {{"max_attempts", 720}, {"interval_seconds", 10}}},
                 {"benchmark", recipe_writer::benchmark_of(order)}};
  bundle.gpus = nodes * system.tray.gpus * launch.entry_points();
  if (bundle.gpus > order.gpus_billed)
    throw Infeasible(
        "srt-slurm gives each pool whole nodes, so it takes {0} GPUs where {1} were billed; add --gpus {0}, "
        "or use --export-format slurm",
        bundle.gpus, order.gpus_billed);
  // A recipe is one job with one front end, so each replica has its own. The names say how many belong
  // together.
  for (int copy = 1; copy <= launch.entry_points(); ++copy) {
    const std::string suffix = copy == 1 ? "" : fmt::format("-{}", copy);
    if (launch.entry_points() > 1)
      recipe["name"] = fmt::format("racktwin-{}-of-{}", copy, launch.entry_points());
    bundle.files.push_back({"recipe" + suffix + ".yaml",
                            comment(provenance(launch.written_for + " and srt-slurm")) + yaml_text(recipe)});
  }
  bundle.steps = fmt::format(
      "`srtctl apply -f recipe.yaml` starts every server{}. Map the model's path and the container in your "
      "srtslurm.yaml.\n   From srt-slurm 2, first run `srtctl migrate -f recipe.yaml --in-place`.\n   {}"
      "srt-slurm has no way to ask for a key, so keep it on a private network.",
      launch.entry_points() > 1
          ? fmt::format(" of one replica; apply the others too, up to recipe-{}.yaml", launch.entry_points())
          : "",
      recipe["benchmark"]["type"] == "manual" ? ""
                                              : "It sends the predicted load and stops; for the next step, "
                                                "set the benchmark's type to manual.\n   ");
  if (system.nvlink.compute_trays > 1 && nodes > system.nvlink.compute_trays)
    bundle.caveats.push_back(
        fmt::format("srt-slurm asks for its {} nodes as one segment, and an NVLink domain has {}; "
                    "--export-format slurm seats each worker in a domain",
                    nodes, system.nvlink.compute_trays));
}

}  // namespace racktwin::launch
