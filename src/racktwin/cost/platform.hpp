#pragma once

#include "racktwin/cost/kernels.hpp"
#include "racktwin/cost/long_contexts.hpp"
#include "racktwin/cost/memory_rules.hpp"
#include "racktwin/engine/engine.hpp"
#include "racktwin/fabric/fabric.hpp"

namespace racktwin {

// A machine in some state of health, under an engine: all that a price depends on besides the work.
struct Platform {
  Platform(System machine, Engine profile, const Health& health = {});

  System system;
  Engine engine;
  Kernels kernels;
  MemoryRules memory;
  Fabric fabric;
  ExchangeLibrary exchange_library;
  LongContextRatios long_contexts;
};

}  // namespace racktwin
