#include "racktwin/model/layer_pattern.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/limits.hpp"

namespace racktwin {
namespace {

using Layers = std::vector<std::vector<std::string>>;

constexpr int kDeepest = 8;
constexpr std::size_t kMostBlocksInLayer = 8;

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(trim(text)) {}

  Layers all() {
    Layers layers = list(0);
    if (!rest_.empty()) expected("a comma");
    return layers;
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    throw InputError(
        "expected {} at {}; write layers as in \"3 x attention + dense, 58 x attention + experts\"", what,
        rest_.empty() ? "the end" : quote(rest_));
  }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_ = trim(rest_.substr(taken.size()));
    return taken;
  }

  bool accept(char mark) { return rest_.starts_with(mark) && !take(1).empty(); }

  int repeats() {
    const std::string_view digits = take(rest_.find_first_not_of("0123456789"));
    if (digits.empty()) return 1;
    if (!accept('x') && !accept('*')) expected("'x'");
    return static_cast<int>(parse_count(digits, 1, kMostLayers));
  }

  Layers item(int depth) {
    if (accept('(')) {
      if (depth == kDeepest) expected("fewer brackets");
      Layers layers = list(depth + 1);
      if (!accept(')')) expected("')'");
      return layers;
    }
    std::vector<std::string> names;
    do {
      if (names.size() == kMostBlocksInLayer) expected("fewer blocks in one layer");
      names.emplace_back(take(rest_.find_first_of(" \t\r\n,+()")));
      if (names.back().empty()) expected("a block's name");
    } while (accept('+'));
    return {names};
  }

  Layers list(int depth) {
    Layers layers;
    do {
      const int count = repeats();
      const Layers once = item(depth);
      if (std::ssize(layers) + count * std::ssize(once) > kMostLayers) {
        throw InputError("this is over {} layers; check the counts", kMostLayers);
      }
      for (int copy = 0; copy < count; ++copy) layers.insert(layers.end(), once.begin(), once.end());
    } while (accept(',') && !rest_.empty());
    return layers;
  }

  std::string_view rest_;
};

}  // namespace

Layers parse_layer_pattern(std::string_view text) {
  return Parser(text).all();
}

}  // namespace racktwin
