#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "racktwin/core/units.hpp"

// Checkpoints on Hugging Face, through its own cache and its own client, `hf`.
namespace racktwin {

enum class HubFiles {
  settings,    // config.json, and hf_quant_config.json if there is one
  checkpoint,  // also the safetensors and the tokenizer
};

// "owner/name"
bool is_hub_id(std::string_view text);

// The folder in the cache that holds `files`, if there is one.
std::optional<std::string> cached_hub_folder(const std::string& id, HubFiles files);

// Runs `hf download`, unless HF_HUB_OFFLINE is set, and returns the folder. By default the limit is a minute
// for settings and two hours for a checkpoint.
std::string download_hub_folder(const std::string& id, HubFiles files, std::optional<Seconds> limit = {});

// From the cache, or else downloaded.
std::string hub_folder(const std::string& id, HubFiles files);

}  // namespace racktwin
