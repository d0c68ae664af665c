#pragma once

#include "racktwin/io/settings.hpp"
#include "racktwin/launch/writer.hpp"

// The files of data/export.
namespace racktwin::launch {

// An engine's, or "common".
Settings export_data(std::string_view name);
// Such as "SGLang 0.5.17".
std::string written_for(const Engine& engine);

// Whether its checkpoints may not load unless the engine runs their own code.
bool may_need_own_code(const Service& service);

// Empty for a dense model.
std::optional<Format> experts_format(const Model& model);

// Adds each of the engine's `tuning` tables whose version is `before` that given and whose `when` holds. A
// condition is words joined by '|', each with perhaps a '!' in front:
//   aggregated, prefill, decode; blackwell, rack_nvlink; pipeline, attention_dp, data_experts, spare_experts,
//   deepep; latent_attention (without an indexer), compressed_attention; FORMAT_experts; drafts, cache_aware.
void add_tuning(EngineSettings& settings, const WorkerOrder& order, bool uses_deepep = false);

// A recipe's choices are known to start together, so one that makes any keeps them all: each of the engine's
// `recipe.choices` is set or unset as it has it. Each of `recipe.sizes` that it gives is kept too.
void keep_recipes_tuning(EngineSettings& settings, const WorkerOrder& order);

}  // namespace racktwin::launch
