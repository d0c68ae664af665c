#pragma once

#include "racktwin/launch/serving_files.hpp"
#include "racktwin/questions/serving_result.hpp"

namespace racktwin {

struct ExportRequest {
  std::string folder;  // empty for no export
  bool overwrites = false;
  launch::ExportFormat format = launch::ExportFormat::slurm;
  bool trusts_code = false;
};

// `what` ends the option's help.
void declare_export(Schema& schema, ExportRequest& request, std::string_view what);
// The same, with the options that only serving has.
void declare_serving_export(Schema& schema, ExportRequest& request, std::string_view what);
// Throws InputError for an export from several systems.
void check_export(const ExportRequest& request, const std::vector<std::string>& systems);

struct ExportResult {
  std::string folder;
  std::string written_for;  // the engine and its version
  int gpus = 0;             // that the files ask the cluster for
  std::vector<std::string> files;
  std::vector<std::string> caveats;  // where the files depart from what was priced
};

// Writes the bundle, with a README that opens with the summary.
ExportResult export_bundle(const ExportRequest& to, launch::Bundle bundle, std::string_view version,
                           const std::string& summary);
// Writes the files that launch a result, which `argv` reproduces.
ExportResult export_serving(const ExportRequest& to, const ServingQuestion& question,
                            const ServingResult& result, Arguments argv,
                            const launch::RecipeSettings& recipe = {});

// Throws InputError if they are.
void check_exportable(const System& system, bool are_replicas_apart);

}  // namespace racktwin
