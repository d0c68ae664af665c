#pragma once

#include "racktwin/launch/serving_files.hpp"

// The parts of an export. Each spells settings that are already decided.
namespace racktwin::launch {

struct DecidedLaunch {
  const ServingOrder& order;
  const Writer& writer;
  std::string written_for;               // the engine and its version
  std::vector<EngineSettings> settings;  // for each pool

  const System& system() const { return order.service.platform.system; }
  // Those of split pools each have their own front end.
  int entry_points() const { return order.deployment.is_split() ? order.deployment.replicas : 1; }
  // Behind one of those.
  int workers(std::size_t pool) const {
    return order.deployment.pools[pool].pool.workers * order.deployment.replicas / entry_points();
  }
  // The first lines of a script that runs in its own folder.
  std::string opening(std::string_view purpose) const;
  // These set MODEL.
  std::string model_lines() const;
};

// Of a pool's files and components.
std::string_view stem_of(WorkerRole role);

void add_slurm_job(Bundle& bundle, const DecidedLaunch& launch);
void add_srt_recipe(Bundle& bundle, const DecidedLaunch& launch);
void add_dynamo_manifest(Bundle& bundle, const DecidedLaunch& launch);
void add_benchmark(Bundle& bundle, const DecidedLaunch& launch);

// The two formats that serve through Dynamo share these.
EngineSettings dynamo_front_end(const DecidedLaunch& launch);
std::string dynamo_image(Bundle& bundle, const DecidedLaunch& launch);
// What clients call the model there.
std::string served_name(const ServingOrder& order);

}  // namespace racktwin::launch
