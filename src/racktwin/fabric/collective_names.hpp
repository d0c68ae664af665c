#pragma once

#include <string_view>

#include "racktwin/fabric/fabric.hpp"

// Collectives as nccl-tests names and counts them.
namespace racktwin {

std::string_view name_of(Collective op);
std::string_view name_of(Algorithm algorithm);

// Also takes a test's own name, such as all_reduce_perf.
Collective parse_collective(std::string_view text);
// Also takes NCCL's NVLS and NVLSTree.
Algorithm parse_algorithm(std::string_view text);

// busbw over algbw. It assumes a ring, so under in-switch reduction busbw can exceed the links' rate.
double bus_factor(Collective op, int ranks);

}  // namespace racktwin
