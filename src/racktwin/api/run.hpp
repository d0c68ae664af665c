#pragma once

#include <functional>
#include <string>
#include <vector>

#include "racktwin/api/budget.hpp"
#include "racktwin/api/subject.hpp"
#include "racktwin/emulator/pooled_memory.hpp"
#include "racktwin/engine/engine.hpp"
#include "racktwin/sharding/layout.hpp"

namespace racktwin {

struct RunRequest {
  ModelChoice model;  // a checkpoint; the default precision is fp32
  std::string system = kDefaultSystem;
  std::string engine = kDefaultEngine;
  Pool pool;
  int redundant_experts = 0;
  Algorithm algorithm = Algorithm::ring;
  // One batch: the texts, then the lists of token ids.
  std::vector<std::string> prompts;
  std::vector<std::vector<int>> prompt_ids;
  int max_tokens = 32;
  int chunk_tokens = 512;
  bool ignore_eos = false;
  bool with_logits = false;
  std::function<void(double done)> progress;
};

struct Completion {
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
Algorithm parse_run_algorithm(std::string_view name);
std::string_view run_algorithm_name(Algorithm algorithm);

RunResult run_checkpoint(const RunRequest& request);
std::string to_json(const RunResult& result);

}  // namespace racktwin
