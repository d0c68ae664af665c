#pragma once

#include <map>
#include <string>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/engine/cache_policy.hpp"
#include "racktwin/engine/start_rules.hpp"
#include "racktwin/engine/timing.hpp"

namespace racktwin {

struct Scheduler {
  // What must be free in the cache before a request starts.
  enum class Admission {
    prompt,           // the prompt; running requests are preempted if the cache then runs out
    share_of_output,  // the prompt, and a share of what the running requests have yet to write
    whole_output,     // all that it will ever need
  };

  int max_step_tokens = 0;  // for each attention-DP rank
  int small_gpu_max_step_tokens = 0;
  int max_batch = 0;
  int speculating_max_batch = 0;
  bool max_batch_is_per_rank = true;  // otherwise for the whole worker
  bool mixes_prefill_and_decode = true;
  bool chunks_prefill = true;
  Admission admission = Admission::prompt;
  // For share_of_output: the share falls from the first to the last over this many steps without preemption.
  double first_output_share = 0;
  double last_output_share = 0;
  int output_share_steps = 1;
};

// A serving engine's rules, and its fitted overheads.
struct Engine {
  std::string name;
  std::string description;
  std::string version;           // as it was asked for, or else the one that its file describes
  std::string kernel_libraries;  // whose kernels in data/kernels it runs
  std::string expert_exchange;   // a library that the fabric knows
                                 // Of this version. Empty where they are not known.
  std::vector<StartRule> start_rules;
  // Under context parallelism, dense latent attention prefills on the latents, and does not expand them.
  bool folds_split_prefill = false;
  // The pools for which it has no such library, and gathers every token on every rank.
  std::vector<StartRule> gathering;
  Scheduler scheduler;
  CachePolicy cache;
  EngineTiming timing;
  // Still to be applied, by the generation of the GPU that it comes to run on.
  std::map<std::string, TimingFactors> generation_factors;
  // The era of versions whose timing this is: its name in the file, or empty for the newest.
  std::string era;
  // What was assumed of a version that was asked for, if anything.
  std::string version_note;

  // A version that has no order among the releases, such as a nightly build, counts as the newest.
  bool is_before(std::string_view release) const;
  // Fixes the timing for one generation of GPUs. A second call does nothing.
  void settle_on(const std::string& generation);
};

inline constexpr const char* kDefaultEngine = "trtllm";

// A built-in name or a TOML file, with "@VERSION" after it for the timing of that version's era.
Engine load_engine(const std::string& name_and_version);
std::vector<std::string> engine_names();

}  // namespace racktwin
