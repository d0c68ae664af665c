#include "racktwin/api/launch_json.hpp"

#include <nlohmann/json.hpp>

namespace racktwin {

std::string with_launch(std::string document, const std::optional<ImportResult>& imported,
                        const std::optional<ExportResult>& exported) {
  if (!imported && !exported) return document;
  ResultJson json = ResultJson::parse(document);
  if (imported)
    json["launch"] = {{"argv", imported->argv}, {"ignored", imported->ignored}, {"notes", imported->notes}};
  if (exported) {
    json["export"] = {{"folder", exported->folder},
                      {"written_for", exported->written_for},
                      {"files", exported->files},
                      {"caveats", exported->caveats}};
  }
  return json_document(json);
}

}  // namespace racktwin
