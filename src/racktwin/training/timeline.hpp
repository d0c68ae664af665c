#pragma once

#include <span>
#include <string>

#include "racktwin/training/step.hpp"

namespace racktwin::training {

// Writes one step as a trace in Chrome's JSON format, which Perfetto opens: a track for each stage.
void write_timeline(const std::string& path, const Step& step, std::span<const ChunkTime> chunks);

}  // namespace racktwin::training
