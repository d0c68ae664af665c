#pragma once

#include "racktwin/launch/script.hpp"
#include "racktwin/questions/serving_result.hpp"

namespace racktwin {

struct ExportRequest {
  std::string folder;  // empty for no export
  bool overwrites = false;
};

// `what` ends the option's help.
void declare_export(Schema& schema, ExportRequest& request, std::string_view what);
// Throws InputError for an export from several systems.
void check_export(const ExportRequest& request, const std::vector<std::string>& systems);

struct ExportResult {
  std::string folder;
  std::string written_for;  // the engine and its version
  std::vector<std::string> files;
  std::vector<std::string> caveats;  // where the files depart from what was priced
};

// Writes the bundle, with a README that opens with the summary.
ExportResult export_bundle(const ExportRequest& to, launch::Bundle bundle, std::string_view version,
                           const std::string& summary);
// Writes the files that launch a result, which `argv` reproduces.
ExportResult export_serving(const ExportRequest& to, const ServingQuestion& question,
                            const ServingResult& result, Arguments argv);

}  // namespace racktwin
