#pragma once

#include "racktwin/launch/writer.hpp"

namespace racktwin::launch {

// Throws Infeasible: a price that rests on what the files lack would be wrong.
[[noreturn]] void refuse_unwritten(std::string_view engine, std::string_view priced, std::string_view mend);

// Whole GiB of weights that each GPU leaves in CPU memory.
void set_offloaded_weights(EngineSettings& settings, const WorkerOrder& order);
// Its name where the engine quantises it, or else "auto".
std::string_view cache_dtype(const WorkerOrder& order);
// DeepEP's low-latency mode needs two places in a queue for each token that a rank sends, and two more.
void size_deepep_queue(EngineSettings& settings, int tokens);

// vllm-router is a fork of SGLang's router, and keeps its flags.
void add_router_flags(CommandText& command, const FrontEndOrder& order);
std::string url_of(const Address& address);

// A worker's other ports, above its PORT.
inline constexpr int kRendezvousOffset = 10'000;
inline constexpr int kHandoffOffset = 20'000;

}  // namespace racktwin::launch
