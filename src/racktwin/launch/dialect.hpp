#pragma once

#include <functional>
#include <span>

#include "racktwin/launch/worker.hpp"

namespace racktwin::launch {

// What each serving engine calls our settings. An engine is one file in read/, named in dialect.cpp.

// A front end as it was read.
struct FrontEnd {
  std::vector<std::string> prefill_urls, decode_urls;
  std::string policy;
};

// Where a command's own arguments start, and what it is.
struct Program {
  std::size_t arguments = 0;
  bool is_front_end = false;
  bool is_dynamo = false;
};

// What a command's options do not say.
struct Invocation {
  Program program;
  WorkerRole role = WorkerRole::aggregated;  // that a recipe or a manifest gives it
  std::string version;                       // of the engine, if it is known
  std::function<std::optional<Word>(const std::string& name)> file;
};

// What a configuration file alone can hold.
struct Described {
  std::vector<Worker> workers;
  std::optional<FrontEnd> front_end;
};

struct Dialect {
  std::string_view name;  // of the engine's profile
  // Whether words[at] is one of the engine's programs.
  std::optional<Program> (*program_at)(std::span<const Word> words, std::size_t at);
  // Whether a file has keys of the engine's.
  bool (*knows)(const Options& file);
  Described (*read)(Options& options, const Invocation& invocation);
};

std::span<const Dialect* const> dialects();
// That of the engine whose kernels a profile runs, if we know it.
const Dialect* dialect_of(const Engine& engine);

}  // namespace racktwin::launch
