#include "cli/html_report.hpp"

#include <algorithm>
#include <filesystem>

#include "pages/pages.hpp"
#include "racktwin/api/command_line.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin::cli {
namespace {

// `validate --html a.csv b.csv` must not cost the user a.csv.
bool holds_other_data(const std::string& path) {
  std::error_code ignored;
  const std::string name = lower_case(path);
  if (name.ends_with(".html") || name.ends_with(".htm")) return false;
  if (!std::filesystem::is_regular_file(path, ignored) || std::filesystem::is_empty(path, ignored))
    return false;
  return !read_text_file(path).starts_with("<!doctype html>");
}

void check_path(const std::string& path) {
  if (path.empty() || path.starts_with('-') || is_folder(path))
    throw InputError("{} is not a file's name; give one such as report.html", quote(path));
  if (holds_other_data(path))
    throw InputError("{} exists and is not a report; give a name such as report.html", quote(path));
  // A draft of a new file is removed unused. One of a pipe or a link would already disturb it.
  if (!is_file(path)) FileDraft{path};
}

}  // namespace

void HtmlReport::declare(Flags& flags, std::string_view command) {
  arguments_ = {std::string(command)};
  flags.add("--html", "FILE", "Also write a report with charts, as one file",
            [this](const std::string& path) {
              if (!pages::are_built()) throw InputError("{}", pages::kMissing);
              check_path(path);
              path_ = path;
            });
}

void HtmlReport::note(const Flag& flag, const std::vector<std::string>& values) {
  if (flag.name == "--html" || flag.name == "--json" || flag.name == "--threads") return;
  for (const std::string& value : values) {
    const bool is_switch = flag.value_name.empty() && !flag.is_positional();
    if (is_switch && same_name(value, "false")) continue;
    if (flag.is_positional()) {
      const auto is_flag = [](const std::string& word) { return word.starts_with("--"); };
      arguments_.insert(std::ranges::find_if(arguments_, is_flag), value);
    } else {
      arguments_.push_back(flag.name);
      if (!is_switch) arguments_.push_back(value);
    }
  }
}

void HtmlReport::write(std::string_view json) const {
  write_file(path_, pages::render(arguments_.front(), json, shell_command(arguments_)));
}

}  // namespace racktwin::cli
