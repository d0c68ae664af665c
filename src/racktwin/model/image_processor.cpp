#include "racktwin/model/image_processor.hpp"

namespace racktwin {

VisualSize image_size(const ImageProcessor& processor, int width, int height) {
  const int patches = (width / processor.patch) * (height / processor.patch);
  return {patches, patches, 1};
}

VisualSize clip_size(const ImageProcessor& processor, int width, int height, Seconds length,
                     PerSecond frames) {
  const auto count = static_cast<int>(length * frames);
  const VisualSize frame = image_size(processor, width, height);
  return {count * frame.tokens, count * frame.patches, count};
}

}  // namespace racktwin
