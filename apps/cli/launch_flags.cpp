#include "cli/launch_flags.hpp"

#include "cli/terminal.hpp"
#include "racktwin/api/launch_json.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {
namespace {

void print_import(const ImportResult& imported) {
  print_heading("Read from the launch");
  print(fmt::format("  {}\n", shell_command(imported.argv)));
  if (!imported.ignored.empty()) print(fmt::format("  Ignored: {}\n", join(imported.ignored, ", ")));
  for (const std::string& note : imported.notes) print(fmt::format("  - {}\n", note));
}

void print_export(const ExportResult& exported) {
  print_heading("Exported to " + exported.folder);
  print(fmt::format("  {}\n  For {}; not run on hardware.\n", join(exported.files, ", "),
                    exported.written_for));
  for (const std::string& caveat : exported.caveats) print(fmt::format("  - {}\n", caveat));
}

}  // namespace

void LaunchFlags::declare_reading(Flags& flags) {
  flags.texts("--launch", "TEXT|PATH",
              "In their place: an engine's command, YAML or script, or an exported folder; repeatable",
              launches_);
}

void LaunchFlags::declare_export(Flags& flags, std::string_view what) {
  flags.group("Export");
  flags.add("--export", "DIR", fmt::format("Write the scripts that launch {} into this folder", what),
            [this](const std::string& folder) {
              if (folder.empty()) throw InputError("the name is empty; name a folder");
              export_.folder = folder;
            });
  flags.toggle("--force", "Replace files that are there", export_.overwrites);
}

void LaunchFlags::check(const Common& common, std::size_t systems) const {
  if (export_.folder.empty()) {
    common.refuse("has no effect without --export", {"--force"});
  } else if (systems > 1) {
    throw InputError("--export writes the files of one system; give one --system");
  }
  if (reads()) common.refuse("sets the same as --launch", {"--workers", "--prefill", "--decode"});
}

void LaunchFlags::read_into(EstimateRequest& request, const FixedLimits& limits, int replicas,
                            const Common& common) {
  imported_ = import_launch({launches_, common.given, limits, replicas}, request);
}

void LaunchFlags::deliver(const Common& common, const std::function<std::string()>& json_of,
                          const std::function<void()>& print_report) const {
  if (!export_.folder.empty() && !exported_) warn("nothing was exported, as there is no best plan");
  const std::function<std::string()> whole_json = [&] {
    return with_launch(json_of(), imported_, exported_);
  };
  common.deliver(whole_json, [&] {
    print_report();
    if (imported_) print_import(*imported_);
    if (exported_) print_export(*exported_);
  });
}

}  // namespace racktwin::cli
