#pragma once

#include <functional>
#include <string>

#include "racktwin/emulator/conventions.hpp"

namespace racktwin {

// A checkpoint on this machine that the emulator can compute.
struct OpenedCheckpoint {
  std::string folder;
  Model model;
  emulator::Conventions conventions;
};

// A folder, a file in one, or a Hugging Face id. `vet` may throw to refuse the model; it sees the settings
// before any weights are downloaded.
OpenedCheckpoint open_checkpoint(const std::string& folder_or_id,
                                 const std::function<void(const Model&)>& vet, bool with_tower = false);

// Where the emulator's low precisions may differ from an engine's.
inline constexpr const char* kRoundingAssumption =
    "weights are rounded to nearest, without calibration; activations' tensor scales are the checkpoint's, "
    "or else each input's own; the cache's is 1";

}  // namespace racktwin
