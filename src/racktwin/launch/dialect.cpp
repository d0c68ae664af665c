#include "racktwin/launch/dialect.hpp"

#include <array>

namespace racktwin::launch {

extern const Dialect kVllm, kSglang, kTrtllm;

// A file of settings goes to the first that knows its keys.
std::span<const Dialect* const> dialects() {
  static constexpr std::array kAll = {&kVllm, &kSglang, &kTrtllm};
  return kAll;
}

const Dialect* dialect_of(const Engine& engine) {
  for (const Dialect* dialect : dialects()) {
    if (dialect->name == engine.kernel_libraries) return dialect;
  }
  return nullptr;
}

}  // namespace racktwin::launch
