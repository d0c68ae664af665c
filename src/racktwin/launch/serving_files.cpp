#include "racktwin/launch/serving_files.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/write/common.hpp"
#include "racktwin/launch/write/formats.hpp"
#include "racktwin/launch/write/keys.hpp"
#include "racktwin/launch/write/tuning.hpp"

namespace racktwin::launch {
namespace {

void check_worker_count(const Deployment& deployment) {
  std::int64_t workers = 0;
  for (const Pool& pool : deployment.shapes()) {
    workers += std::int64_t{pool.workers} * deployment.replicas;
  }
  if (workers > kMostExportedWorkers)
    throw InputError("{} workers are too many for one job; export a part with up to {}", show_count(workers),
                     show_count(kMostExportedWorkers));
}

// An engine by itself keeps prefixes only in its own GPUs and CPUs.
void check_routing(const ServingOptions& options, std::string_view engine) {
  constexpr std::array<std::string_view, 3> kWrittenRouters = {"round-robin", "least-loaded", "cache-aware"};
  if (std::ranges::count(kWrittenRouters, options.router) == 0)
    refuse_unwritten(engine, "routing by " + options.router, "use --router cache-aware");
  const CacheTiers& tiers = options.tiers;
  for (const auto& [is_priced, name] :
       {std::pair{tiers.peer, "peer"}, {tiers.cluster, "cluster"}, {tiers.ssd, "ssd"}}) {
    if (is_priced)
      refuse_unwritten(engine, fmt::format("the {} cache tier", name), "leave it out of --cache-tiers");
  }
}

void add_pool_caveats(std::vector<std::string>& caveats, const WorkerOrder& pool) {
  if (pool.max_batch % pool.layout.dp != 0)
    add_once(caveats,
             fmt::format("the engine limits each rank's batch, so {} for {} ranks is not kept exactly",
                         pool.max_batch, pool.layout.dp));
  const Engine& engine = pool.engine();
  if (const std::string oldest = export_data(engine.kernel_libraries).text("oldest_checked");
      engine.is_before(oldest))
    add_once(caveats,
             fmt::format("the settings are those of {}, and an earlier version may lack some", oldest));
}

}  // namespace

std::string DecidedLaunch::opening(std::string_view purpose) const {
  return script_header(purpose, written_for) + "cd \"$(dirname \"$0\")\"\n\n";
}

std::string DecidedLaunch::model_lines() const {
  return fmt::format("checkpoint={}\nMODEL=${{MODEL:-$checkpoint}}\n", shell_word(order.checkpoint));
}

std::string_view stem_of(WorkerRole role) {
  return role == WorkerRole::aggregated ? "worker" : name_of(role);
}

Deployment benchmarked_copy(Deployment deployment, ExportFormat format) {
  if (!deployment.is_split()) {
    int& workers = deployment.decoding().pool.workers;
    workers = format == ExportFormat::slurm ? 1 : workers * deployment.replicas;
  }
  deployment.replicas = 1;
  return deployment;
}

Bundle serving_files(const ServingOrder& order) {
  check_worker_count(order.deployment);
  const Writer& writer = *writer_of(order.service.platform.engine);
  DecidedLaunch launch{order, writer, written_for(order.service.platform.engine)};
  check_routing(order.service.options, launch.written_for);
  Bundle bundle;
  for (const WorkerOrder& pool : order.pools) {
    launch.settings.push_back(writer.decide(pool));
    keep_recipes_tuning(launch.settings.back(), pool);
    for (const std::string& line : launch.settings.back().caveats) add_once(bundle.caveats, line);
    add_pool_caveats(bundle.caveats, pool);
  }
  constexpr std::array kFormats = {add_slurm_job, add_srt_recipe, add_dynamo_manifest};
  kFormats[static_cast<std::size_t>(order.format)](bundle, launch);
  add_benchmark(bundle, launch);
  const File with_key = with_key_script(launch.written_for);
  if (std::ranges::any_of(bundle.files,
                          [&](const File& file) { return file.text.find(with_key.name) < file.text.size(); }))
    bundle.files.push_back(with_key);
  return bundle;
}

}  // namespace racktwin::launch
