#include "racktwin/cost/platform.hpp"

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

ExchangeLibrary parse_exchange_library(const std::string& name) {
  // In the order of ExchangeLibrary.
  const std::vector<std::string> names = {"one_sided", "two_sided", "deepep", "deepep_low_latency",
                                          "deepep_normal"};
  return static_cast<ExchangeLibrary>(find_name("expert_exchange", name, names));
}

}  // namespace

Platform::Platform(System machine, Engine profile, const Health& health)
    : system(std::move(machine)),
      engine(std::move(profile)),
      kernels(system.gpu, engine.kernel_libraries),
      memory(load_memory_rules(engine, system.gpu)),
      fabric(system, health),
      exchange_library(parse_exchange_library(engine.expert_exchange)),
      long_contexts(stored_long_context_ratios(system.gpu.generation)) {
  engine.settle_on(name_of(system.gpu.generation));
}

}  // namespace racktwin
