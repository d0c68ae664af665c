#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/engine/version.hpp"
#include "racktwin/io/settings.hpp"

namespace racktwin {

// What may be true of a pool, as far as it bears on whether an engine starts. docs/starting.md describes
// each.
enum class Trait {
  aggregated,
  prefill,
  decode,
  attention_tp,
  attention_dp,
  context_parallel,
  divided_cache,
  unevenly_divided_cache,
  partly_divided_cache,
  latent_attention,
  sparse_attention,
  windows,
  pipeline,
  other_stages_than_prefill,
  experts,
  expert_parallel,
  expert_tp,
  spare_experts,
  nvfp4,
  mxfp4,
  int4,
  int8,
  split_fp8_block,
  split_fp8_expert_block,
  speculation,
  adapters,
  batch_below_ranks,
  context_beyond_cache,
  context_beyond_checkpoint,
  hopper,
  rocm,
  foreign_fp4,
  untried,
  beyond_domain,
  rack_nvlink,
};
inline constexpr std::size_t kTraits = static_cast<std::size_t>(Trait::rack_nvlink) + 1;
using Traits = std::bitset<kTraits>;

struct PoolTraits {
  Traits traits;
  int ranks = 0;  // of a stage
  int hidden = 0;
  double decode_tokens = 0;  // in a rank's step
  std::string family;
};

// A kind of pool that an engine does not start, or is not known to.
struct StartRule {
  Traits with, without;
  // The rule spares a pool that is in any of these.
  std::vector<std::string> spared_ranks, spared_hidden, spared_families;
  std::optional<int> spared_ranks_multiple, spared_decode_tokens;

  std::string says, mend;
  bool is_sure = true;

  bool holds_for(const PoolTraits& pool) const;
};

// Of an engine file's [[rule]] tables, those for this version.
std::vector<StartRule> read_start_rules(const Settings& file, const Version& version);
// Its [[gathers]] tables, which have only traits.
std::vector<StartRule> read_gathering(const Settings& file);

}  // namespace racktwin
