#pragma once

#include <functional>
#include <string>
#include <vector>

#include "racktwin/emulator/pooled_memory.hpp"
#include "racktwin/engine/engine.hpp"
#include "racktwin/options/schema.hpp"
#include "racktwin/questions/machine.hpp"
#include "racktwin/questions/subject.hpp"
#include "racktwin/sharding/layout.hpp"

namespace racktwin {

struct RunRequest {
  ModelChoice model;  // a checkpoint; the default precision is fp32
  std::string system = kDefaultSystem;
  std::string engine;
  Pool pool;
  int redundant_experts = 0;
  Algorithm algorithm = Algorithm::ring;
  // One batch: the texts, then the lists of token ids.
  std::vector<std::string> prompts;
  std::vector<std::vector<int>> prompt_ids;
  std::string pixel_values;  // a file
  int max_tokens = 32;
  int chunk_tokens = 512;
  bool ignore_eos = false;
  bool with_logits = false;
};
void declare(Schema& schema, RunRequest& request);

struct Completion {
  std::string prompt;  // empty where it was given as ids
  std::vector<int> prompt_ids;
  std::vector<int> token_ids;
  std::string text;
  bool ended = false;  // by an end-of-sequence token
  std::vector<std::vector<float>> logits;
};

struct RunResult {
  std::string model;
  std::string system;
  std::string engine;
  std::string precision;
  Format cache_format = Format::fp32;
  Layout layout;
  Algorithm algorithm = Algorithm::ring;
  std::vector<Completion> completions;
  // Of activations, over the whole run; `route_bytes` went beside them.
  Bytes fabric_bytes;
  Bytes route_bytes;
  emulator::Traffic traffic;
  Bytes most_hbm_used;
  // On the real system: all the prompts in one step, and one decode step halfway through the output.
  Seconds predicted_prefill;
  Seconds predicted_step;
  std::vector<std::string> assumptions;
};

// direct, ring or in-switch.

std::string_view run_algorithm_name(Algorithm algorithm);

RunResult run_checkpoint(const RunRequest& request);

}  // namespace racktwin
