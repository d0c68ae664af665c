#include "racktwin/views/launch.hpp"

#include "racktwin/core/text.hpp"
#include "racktwin/views/json.hpp"

namespace racktwin {

void add_launch(Json& json, const std::optional<ImportResult>& read) {
  if (!read) return;
  json["launch"] = {{"argv", read->argv},
                    {"ignored", read->leftovers.harmless},
                    {"tuned", read->leftovers.tuned},
                    {"unpriced", read->leftovers.waved},
                    {"notes", read->notes}};
}

void print_launch(Report& out, const std::optional<ImportResult>& read) {
  if (!read) return;
  out.heading("Read from the launch");
  out.format("  {}\n", shell_command(read->argv));
  const auto print = [&](const char* label, const std::vector<std::string>& names) {
    if (!names.empty()) out.format("  {}: {}\n", label, join(names, ", "));
  };
  print("Left out, though they may change the answer", read->leftovers.waved);
  print("Assumed to be tuned as in the fitted runs", read->leftovers.tuned);
  print("Ignored, as harmless", read->leftovers.harmless);
  for (const std::string& note : read->notes) out.format("  - {}\n", note);
}

}  // namespace racktwin
