#pragma once

#include "racktwin/launch/writer.hpp"

namespace racktwin::launch {

int lane_batch(const Worker& worker);
// vllm-router is a fork of SGLang's router, and keeps its flags.
void add_router_flags(CommandText& command, const FrontEndOrder& order);
std::string url_of(const Address& address);

// NVIDIA's recipes set these for NVLink between nodes.
inline constexpr std::string_view kRackNvlinkVariables = "export NCCL_MNNVL_ENABLE=1 NCCL_CUMEM_ENABLE=1\n";
// A worker's other ports, above its PORT.
inline constexpr int kRendezvousOffset = 10'000;
inline constexpr int kHandoffOffset = 20'000;

}  // namespace racktwin::launch
