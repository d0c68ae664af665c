#include "racktwin/launch/dialect.hpp"

#include <array>

#include "racktwin/training/question.hpp"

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

std::string engine_obstacle(const Service& service, const Layout& layout) {
  const Dialect* dialect = dialect_of(service.platform.engine);
  if (dialect == nullptr) return {};
  // Each engine has a context parallelism, for one phase or inside its tensor groups. None is the one priced.
  if (layout.cp > 1) return "none of its kinds of context parallelism is known to be the one priced";
  return dialect->obstacle(layout, training::expert_count(service.model) > 0,
                           service.options.spec_tokens > 0);
}

}  // namespace racktwin::launch
