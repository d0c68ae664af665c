#include "racktwin/questions/launch_files.hpp"

#include <array>
#include <filesystem>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/launch/slurm.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

// A script's paths are often another machine's, so a file is also sought by its name beside the script.
std::optional<std::string> find_file(const std::string& name, const std::vector<fs::path>& folders) {
  std::vector<fs::path> places;
  for (const fs::path& folder : folders)
    places.insert(places.end(), {folder / name, folder / fs::path(name).filename()});
  places.emplace_back(name);
  for (const fs::path& path : places) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && fs::file_size(path, ignored) <= launch::kLargestText)
      return read_text_file(path);
  }
  return std::nullopt;
}

// The file that starts an export of any format.
fs::path first_file_of(const std::string& folder) {
  std::vector<std::string> found;
  for (const std::string_view name :
       std::array<std::string_view, 3>{launch::kJobFile, "recipe.yaml", "deploy.yaml"}) {
    if (is_file(fs::path(folder) / name)) found.emplace_back(name);
  }
  if (found.size() == 1) return fs::path(folder) / found.front();
  throw InputError("--launch: the folder {} has {}; give the file that starts the servers", quote(folder),
                   found.empty() ? "no job.sbatch, recipe.yaml or deploy.yaml" : join(found, " and "));
}

}  // namespace

launch::Launch open_launch(const std::vector<std::string>& sources, const launch::Beside& beside) {
  std::vector<launch::Source> texts;
  std::vector<fs::path> folders;
  for (const std::string& each : sources) {
    const fs::path path = is_folder(each) ? first_file_of(each) : fs::path(each);
    if (is_file(path)) {
      texts.push_back({read_text_file(path), path});
      folders.push_back(path.parent_path());
    } else if (each.find_first_of(" \t\n") == std::string::npos) {
      throw InputError(
          "--launch: {} is no file or folder; check the path, or put the whole command in quotes",
          quote(each));
    } else {
      texts.push_back({each});
    }
  }
  return launch::read_launch(
      texts, [&](const std::string& name) { return find_file(name, folders); }, beside);
}

}  // namespace racktwin
