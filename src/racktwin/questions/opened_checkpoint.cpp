#include "racktwin/questions/opened_checkpoint.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/model/hub.hpp"
#include "racktwin/model/load.hpp"

namespace racktwin {
namespace {

OpenedCheckpoint open_folder(const std::string& folder, bool with_tower) {
  Model model = load_model(folder + (folder.ends_with('/') ? "" : "/") + "config.json");
  emulator::Conventions conventions = emulator::read_conventions(folder, model);
  if (with_tower) emulator::add_tower(folder, model, conventions);
  return {folder, std::move(model), std::move(conventions)};
}

OpenedCheckpoint open_part(const std::string& name, HubFiles files, bool with_tower) {
  if (is_folder(name)) return open_folder(name, with_tower);
  if (is_file(name)) {
    const std::size_t slash = name.rfind('/');
    return open_folder(slash == std::string::npos ? "." : name.substr(0, slash), with_tower);
  }
  if (!is_hub_id(name)) {
    throw InputError(
        "{} is no folder; give one with config.json and the weights, or a Hugging Face id such as "
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        quote(name));
  }
  OpenedCheckpoint opened = open_folder(
      with_origin("CHECKPOINT is no folder", [&] { return hub_folder(name, files); }), with_tower);
  opened.model.name = name;
  return opened;
}

}  // namespace

OpenedCheckpoint open_checkpoint(const std::string& folder_or_id,
                                 const std::function<void(const Model&)>& vet, bool with_tower) {
  vet(open_part(folder_or_id, HubFiles::settings, with_tower).model);
  return open_part(folder_or_id, HubFiles::checkpoint, with_tower);
}

}  // namespace racktwin
