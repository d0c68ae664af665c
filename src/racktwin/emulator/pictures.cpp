#include "racktwin/emulator/pictures.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/emulator/checkpoint.hpp"

namespace racktwin::emulator {
namespace {

void refuse_placeholders(const Conventions& conventions, std::span<const std::vector<int>> prompts) {
  for (const std::vector<int>& ids : prompts) {
    if (const auto found = std::ranges::find_first_of(ids, conventions.placeholders); found != ids.end())
      throw InputError(
          "token {} of the prompt stands for a picture, a clip or a sound; drop it, or give --pixel-values",
          *found);
  }
}

std::vector<float> read_pixels(const std::string& path, const Pictures& pictures) {
  constexpr const char* kName = "pixel_values";
  const Checkpoint file(path);
  if (!file.contains(kName))
    throw InputError("{}: it has no tensor {}; save the processor's under that name", path, kName);
  const Shape shape = file.info(kName).shape;
  const auto side = static_cast<std::size_t>(pictures.side);
  file.require_shape(kName, {shape.size() == 4 ? shape[0] : 1, 3, side, side});
  return file.read(kName);
}

}  // namespace

std::vector<std::vector<float>> deal_pictures(const std::string& path, const Conventions& conventions,
                                              std::span<std::vector<int>> prompts) {
  if (path.empty()) {
    refuse_placeholders(conventions, prompts);
    return {};
  }
  const Pictures& pictures = conventions.tower->pictures;
  const std::vector<float> pixels = read_pixels(path, pictures);
  const auto count = static_cast<std::ptrdiff_t>(pixels.size() / pictures.values());
  std::ptrdiff_t marks = 0;
  for (const std::vector<int>& ids : prompts) marks += std::ranges::count(ids, pictures.placeholder);
  const int each = marks == count ? 1 : pictures.tokens();

  std::vector<std::vector<float>> dealt;
  auto next = pixels.begin();
  for (std::vector<int>& ids : prompts) {
    const std::ptrdiff_t own = std::ranges::count(ids, pictures.placeholder);
    if (marks != count * each || own % each != 0) {
      throw InputError(
          "{}: it has {} pictures, and the prompts have the placeholder {} {} times; give it once, or {} "
          "times, for each picture",
          path, count, pictures.placeholder, marks, pictures.tokens());
    }
    const auto end = next + own / each * static_cast<std::ptrdiff_t>(pictures.values());
    dealt.emplace_back(next, end);
    next = end;
    std::vector<int> spread;
    for (const int id : ids)
      spread.insert(spread.end(), id == pictures.placeholder ? pictures.tokens() / each : 1, id);
    ids = std::move(spread);
  }
  return dealt;
}

}  // namespace racktwin::emulator
