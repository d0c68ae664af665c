#include "racktwin/views/json.hpp"
#include "racktwin/views/serving.hpp"

namespace racktwin {

void add_export(Json& json, const std::optional<ExportResult>& exported) {
  if (!exported) return;
  json["export"] = {{"folder", exported->folder},
                    {"written_for", exported->written_for},
                    {"gpus", exported->gpus},
                    {"files", exported->files},
                    {"caveats", exported->caveats}};
}

void print_export(Report& out, const std::optional<ExportResult>& exported) {
  if (!exported) return;
  out.heading("Exported to " + exported->folder);
  out.format("  {}\n  For {}; not run on hardware.\n", join(exported->files, ", "), exported->written_for);
  for (const std::string& caveat : exported->caveats) out.format("  - {}\n", caveat);
}

}  // namespace racktwin
