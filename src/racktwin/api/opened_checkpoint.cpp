#include "racktwin/api/opened_checkpoint.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/core/files.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/hub.hpp"
#include "racktwin/model/load.hpp"

namespace racktwin {
namespace {

OpenedCheckpoint open_folder(const std::string& folder) {
  Model model = load_model(folder + (folder.ends_with('/') ? "" : "/") + "config.json");
  emulator::Conventions conventions = emulator::read_conventions(folder, model);
  return {folder, std::move(model), std::move(conventions)};
}

}  // namespace

OpenedCheckpoint open_checkpoint(const std::string& folder_or_id) {
  if (is_folder(folder_or_id)) return open_folder(folder_or_id);
  if (is_file(folder_or_id)) {
    const std::size_t slash = folder_or_id.rfind('/');
    return open_folder(slash == std::string::npos ? "." : folder_or_id.substr(0, slash));
  }
  if (!is_hub_id(folder_or_id)) {
    throw InputError(
        "{} is no folder; give one with config.json and the weights, or a Hugging Face id such as "
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        quote(folder_or_id));
  }
  const auto fetch = [&](HubFiles files) {
    try {
      return hub_folder(folder_or_id, files);
    } catch (const InputError& error) {
      throw InputError("{} is no folder, nor whole in the Hugging Face cache, and {}", quote(folder_or_id),
                       error.what());
    }
  };
  open_folder(fetch(HubFiles::settings));
  OpenedCheckpoint opened = open_folder(fetch(HubFiles::checkpoint));
  opened.model.name = folder_or_id;
  return opened;
}

}  // namespace racktwin
