#include "racktwin/questions/launch_files.hpp"

#include <array>
#include <filesystem>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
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

// Those that start an export of any format. Each replica has a recipe of its own, and the first names their
// number, as an earlier export may have left more.
std::vector<fs::path> first_files_of(const fs::path& folder) {
  std::vector<std::string> found;
  for (const std::string_view name :
       std::array<std::string_view, 3>{launch::kJobFile, "recipe.yaml", "deploy.yaml"}) {
    if (is_file(folder / name)) found.emplace_back(name);
  }
  if (found.size() != 1)
    throw InputError("--launch: the folder {} has {}; give the file that starts the servers",
                     quote(folder.string()),
                     found.empty() ? "no job.sbatch, recipe.yaml or deploy.yaml" : join(found, " and "));
  std::vector<fs::path> files = {folder / found.front()};
  static const Regex kReplicas(R"(^name: *"?racktwin-1-of-\K\d{1,4}\b)");
  const std::string first = found.front() == "recipe.yaml" ? read_text_file(files.front()) : "";
  const auto [from, to] = kReplicas.find(first, 0);
  const int replicas = from < to ? std::stoi(first.substr(from, to - from)) : 1;
  for (int copy = 2; copy <= replicas; ++copy) files.push_back(folder / fmt::format("recipe-{}.yaml", copy));
  return files;
}

}  // namespace

launch::Launch open_launch(const std::vector<std::string>& sources, const launch::Beside& beside) {
  std::vector<launch::Source> texts;
  std::vector<fs::path> folders;
  for (const std::string& each : sources) {
    if (is_folder(each) || is_file(each)) {
      for (const fs::path& path : is_folder(each) ? first_files_of(each) : std::vector<fs::path>{each})
        texts.push_back({read_text_file(path), path});
      folders.push_back(fs::path(texts.back().origin).parent_path());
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
