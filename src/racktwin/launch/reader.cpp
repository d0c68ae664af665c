#include "racktwin/launch/reader.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"
#include "racktwin/launch/read/sources.hpp"

namespace racktwin::launch {
namespace {

// Whether the first line that is no comment opens a YAML or JSON table.
bool is_yaml(std::string_view text) {
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view line = trim(raw);
    if (line.empty() || line.starts_with('#')) continue;
    const std::size_t end = std::min(line.find_first_of(": =$"), line.size());
    return line.starts_with("---") || line.starts_with('{') || line.substr(end) == ":" ||
           line.substr(end).starts_with(": ");
  }
  return false;
}

void read_settings_file(const Source& source, const FileLookup& files, Servers& servers) {
  Options options = Options::from_yaml({source.text}, source.origin);
  const Invocation invocation{.file = [&](const std::string& name) -> std::optional<Word> {
    std::optional<std::string> text = files(name);
    return text ? std::optional(Word{std::move(*text)}) : std::nullopt;
  }};
  if (is_recipe(options))
    return with_origin(source.origin, [&] { read_recipe(options, invocation, servers); });
  const auto all = dialects();
  const auto known =
      std::ranges::find_if(all, [&](const Dialect* dialect) { return dialect->knows(options); });
  if (known == all.end())
    throw InputError(
        "{} has no key that sets a worker's layout or limits; give the server's command, an srt-slurm recipe "
        "or a DynamoGraphDeployment",
        source.origin);
  servers.note(fmt::format("{} is read as {}'s settings", source.origin, (*known)->name));
  with_origin(source.origin,
              [&] { servers.add(**known, options, invocation, {.file_name = source.origin}); });
}

}  // namespace

Launch read_launch(std::span<const Source> sources, const FileLookup& files, const Beside& beside) {
  Servers servers(beside);
  std::vector<Source> manifests;
  for (const Source& source : sources) {
    if (source.text.size() > kLargestText)
      throw InputError("{} is over 4 MiB; is it the right file?", source.origin);
    if (!is_yaml(plain_lines(source.text))) {
      read_commands(source, files, {}, servers);
    } else if (is_manifest(source)) {
      manifests.push_back(source);
    } else {
      read_settings_file(source, files, servers);
    }
  }
  read_manifests(manifests, files, servers);
  return with_origin("--launch", [&] { return servers.finish(); });
}

Launch read_launch(std::string_view text, const Beside& beside) {
  const Source source{std::string(text)};
  return read_launch({&source, 1}, [](const std::string&) { return std::nullopt; }, beside);
}

}  // namespace racktwin::launch
