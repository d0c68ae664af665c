#include "racktwin/launch/read/yaml.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin::launch {

std::vector<YAML::Node> load_documents(std::string_view text) {
  constexpr std::size_t kLargestYaml = std::size_t{256} << 10;
  if (text.size() > kLargestYaml) throw InputError("it is over 256 KiB; is it the right file?");
  // The parser recurses, and takes quadratic time over open brackets.
  int depth = 0;
  for (const char letter : text) {
    depth = std::max(0, depth + (letter == '[' || letter == '{') - (letter == ']' || letter == '}'));
    if (depth > kDeepestYaml) throw InputError("it nests over {} deep; is it the right file?", kDeepestYaml);
  }
  // YAML::LoadAll never ends on some faulty text, such as a lone comma, so each document is loaded apart.
  std::vector<YAML::Node> documents;
  const std::string plain = plain_settings(text);
  for (std::size_t start = 0; start < plain.size();) {
    const std::size_t end = std::min(plain.find("\n---", start), plain.size() - 1) + 1;
    try {
      const YAML::Node root = YAML::Load(plain.substr(start, end - start));
      if (!root.IsMap() && !root.IsNull()) throw InputError("it holds no keys; write them as in key: value");
      if (root.IsMap()) documents.push_back(root);
    } catch (const YAML::Exception& error) {
      throw InputError(
          "line {} is not valid YAML or JSON: {}{}",
          std::ranges::count(std::string_view(plain).substr(0, start), '\n') + error.mark.line + 1,
          quote(error.msg), plain.find("\n\t") == std::string::npos ? "" : "; indent with spaces, not tabs");
    }
    start = end;
  }
  return documents;
}

}  // namespace racktwin::launch
