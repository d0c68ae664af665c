#pragma once

#include "racktwin/sharding/program.hpp"

// A LoRA adapter of rank r adds B A to a matrix: A is [r, inputs] and B is [outputs, r], in BF16. A GPU keeps
// the parts that meet its own slice.
namespace racktwin {

// Adapters go on the blocks' dense matrices, but not on routers, routed experts or indexers.
bool takes_adapters(const Op& op);

// One adapter on this rank.
Bytes adapter_bytes(const Program& program, int rank);

}  // namespace racktwin
