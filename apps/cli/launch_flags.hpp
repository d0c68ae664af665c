#pragma once

#include "cli/command.hpp"
#include "racktwin/api/launch_export.hpp"
#include "racktwin/api/launch_import.hpp"

namespace racktwin::cli {

// --launch, --export and --force, and what they add to a command's result.
class LaunchFlags {
 public:
  void declare_reading(Flags& flags);
  void declare_export(Flags& flags, std::string_view what);
  void check(const Common& common, std::size_t systems = 1) const;

  bool reads() const { return !launches_.empty(); }
  void read_into(EstimateRequest& request, const FixedLimits& limits, int replicas, const Common& common);

  // Does nothing without --export.
  template <typename Request, typename Result>
  void write(const Request& request, const Result& result) {
    if (!export_.folder.empty()) exported_ = export_launch(export_, request, result);
  }

  // As Common::deliver, with what was read and written.
  void deliver(const Common& common, const std::function<std::string()>& json_of,
               const std::function<void()>& print_report) const;

 private:
  std::vector<std::string> launches_;
  ExportRequest export_;
  std::optional<ImportResult> imported_;
  std::optional<ExportResult> exported_;
};

}  // namespace racktwin::cli
