#pragma once

#include "racktwin/launch/script.hpp"
#include "racktwin/training/layout.hpp"
#include "racktwin/training/question.hpp"

namespace racktwin::launch {

inline constexpr std::string_view kMegatronVersion = "Megatron-LM, core 0.20 (d98e8a6)";

// A timing run on mock data, and its Slurm job.
Bundle megatron_files(const training::Task& task, const training::Split& split, const System& system);

}  // namespace racktwin::launch
