#include "racktwin/launch/checkpoint_name.hpp"

#include <algorithm>
#include <array>

#include "racktwin/core/text.hpp"
#include "racktwin/model/load.hpp"

namespace racktwin::launch {
namespace {

// The ends of a name that give its format, or say no more than how it was made.
constexpr std::array<std::pair<std::string_view, std::optional<Format>>, 16> kMarks = {
    {{"nvfp4", Format::nvfp4},
     {"fp4", Format::nvfp4},
     {"mxfp4", Format::mxfp4},
     {"mxfp8", Format::mxfp8},
     {"fp8", Format::fp8},
     {"int4", Format::int4},
     {"awq", Format::int4},
     {"gptq", Format::int4},
     {"w4a16", Format::int4},
     {"bf16", Format::bf16},
     {"fp16", Format::fp16},
     {"fp32", Format::fp32},
     {"dynamic", {}},
     {"block", {}},
     {"kv", {}},
     {"v2", {}}}};

std::string_view last_part(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  return path.substr(path.rfind('/') + 1);
}

std::string in_catalog(std::string_view name) {
  for (const std::string& entry : catalog_names()) {
    const auto is_it = [&](const std::string& alias) { return same_name(last_part(alias), name); };
    if (is_it(entry) || std::ranges::any_of(catalog_aliases(entry), is_it)) return entry;
  }
  return {};
}

}  // namespace

CheckpointName parse_checkpoint_name(const std::string& path) {
  // Hugging Face's cache has models--OWNER--NAME/snapshots/HASH.
  std::string name = lower_case(last_part(std::string_view(path).substr(0, path.find("/snapshots/"))));
  if (name.starts_with("models--")) name.erase(0, name.rfind("--") + 2);
  CheckpointName parts;
  for (int marks = 0; marks <= 4; ++marks) {
    parts.catalog_name = in_catalog(name);
    const std::size_t dash = name.find_last_of("-_.");
    if (!parts.catalog_name.empty() || dash == std::string::npos) break;
    const auto* mark =
        std::ranges::find(kMarks, name.substr(dash + 1), [](const auto& each) { return each.first; });
    if (mark == kMarks.end()) break;
    if (mark->second) parts.weights = mark->second;
    name.erase(dash);
  }
  return parts;
}

}  // namespace racktwin::launch
