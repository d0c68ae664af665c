#include "racktwin/commands/fleet_export.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "racktwin/core/text.hpp"
#include "racktwin/io/table_reader.hpp"

namespace racktwin {
namespace {

// Names differ in any way, and folders only in letters and digits.
std::vector<std::string> folders_of(std::span<const FleetService> services) {
  std::vector<std::string> folders;
  for (const FleetService& service : services) {
    std::string folder = lower_case(service.name);
    std::ranges::replace_if(
        folder, [](unsigned char letter) { return letter >= 0x80 || std::isalnum(letter) == 0; }, '-');
    if (folder.starts_with('-') || std::ranges::count(folders, folder) > 0)
      folder = fmt::format("{}_{}", folders.size() + 1, folder);
    folders.push_back(folder);
  }
  return folders;
}

std::string seats_table(const FleetResult& result) {
  std::map<int, std::vector<std::string>> rows;
  for (std::size_t at = 0; at < result.services.size(); ++at) {
    const FleetService& service = result.services[at];
    for (const fleet::Run& run : result.floor.services[at].runs) {
      for (const int gpu : run.gpus) {
        const auto [kind, rack, tray] = result.place_of(gpu);
        const System& system = result.racks[kind].system;
        rows[gpu] = {written(gpu),        system.name,  written(rack),     written(tray),
                     written(run.domain), service.name, name_of(run.role), written(run.worker)};
      }
    }
  }
  std::string text = csv_line(
      std::vector<std::string>{"gpu", "system", "rack", "tray", "domain", "service", "pool", "worker"});
  for (const auto& [gpu, cells] : rows) text += csv_line(cells);
  return text;
}

}  // namespace

ExportResult export_fleet(const ExportRequest& to, const FleetResult& result) {
  const std::vector<std::string> folders = folders_of(result.services);
  launch::Bundle bundle{.files = {{"seats.csv", seats_table(result)}}, .gpus = result.gpus()};
  std::string summary =
      "Each service has a folder, with its own README, at the size of its peak. `seats.csv` says which GPUs "
      "each worker has. The "
      "files do not pin workers to those seats, and start no autoscaler and no gateway.\n\n";
  for (std::size_t at = 0; at < folders.size(); ++at) {
    const std::optional<PlanReport>& report = result.services[at].report;
    if (!report) continue;
    summary +=
        fmt::format("- `{}/`: {}, on {} GPUs\n", folders[at], to_string(report->deployment), report->gpus());
    if (report->gpus_paid % report->context.gpus_per_tray != 0 && to.format != launch::ExportFormat::dynamo)
      add_once(bundle.caveats,
               "some services share trays, and a Slurm job takes whole ones; --export-format dynamo asks for "
               "single GPUs");
  }
  ExportResult exported = export_bundle(to, std::move(bundle), "each service's engine", summary);
  for (std::size_t at = 0; at < folders.size(); ++at) {
    const FleetService& service = result.services[at];
    if (!service.report) continue;
    ExportRequest own = to;
    own.folder = std::filesystem::path(to.folder) / folders[at];
    const auto leave_out = [&](const std::exception& refusal) {
      exported.caveats.push_back(fmt::format("{} has no files: {}", quote(service.name), refusal.what()));
    };
    try {
      const ExportResult files =
          export_serving(own, service.report->question, *service.report, service.report->argv);
      for (const std::string& name : files.files) exported.files.push_back(folders[at] + "/" + name);
      for (const std::string& caveat : files.caveats)
        exported.caveats.push_back(service.name + ": " + caveat);
    } catch (const Infeasible& refusal) {
      leave_out(refusal);
    } catch (const InputError& refusal) {
      leave_out(refusal);
    }
  }
  return exported;
}

}  // namespace racktwin
