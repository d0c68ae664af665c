#include "racktwin/questions/media_choice.hpp"

#include "racktwin/core/text.hpp"
#include "racktwin/model/tower.hpp"
#include "racktwin/workload/lengths.hpp"

namespace racktwin {
namespace {

constexpr int kMostPixelsAcross = 65'536;
constexpr int kMostImages = 10'000;

const ImageProcessor& processor_of(const Model& model) {
  if (model.vision) return model.vision->processor;
  throw InputError(
      "{} has no vision tower that is modelled; send only text, or choose a model such as qwen3.5-35b-a3b",
      model.name);
}

Visual as_visual(VisualSize size) {
  return {1.0 * size.tokens, 1.0 * size.patches, 1.0 * size.pieces};
}

PerSecond parse_frames(std::string_view text) {
  return PerSecond(number_within(0.001, 1000)(std::string(text)));
}

Pixels parse_pixels(std::string_view text) {
  const std::string lowered = lower_case(text);
  const std::vector<std::string_view> sides = split(lowered, 'x');
  if (sides.size() != 2)
    throw InputError("{} is not a width and a height; write it like 1024x768", quote(text));
  const auto side = [&](int at) {
    return static_cast<int>(parse_count(trim(sides[at]), 1, kMostPixelsAcross));
  };
  return {side(0), side(1)};
}

}  // namespace

std::string to_string(Pixels size) {
  return fmt::format("{}x{}", size.width, size.height);
}

void declare_image_size(Schema& schema, MediaChoice& media) {
  schema
      .add("--image-size", "WxH", "Pixels of each image or frame (default 1024x768)", media.size,
           parse_pixels)
      .remote();
}

void declare_media(Schema& schema, MediaChoice& media) {
  schema.count("--images", "In each request, beside its text", media.images, 0, kMostImages).remote();
  declare_image_size(schema, media);
  schema
      .add("--video", "TIME", "The length of a clip in each request, such as 30s", media.video,
           parse_positive<Seconds>)
      .remote();
  schema
      .add("--fps", "X", "Frames taken from each second of it (default 2)", media.frames, parse_frames,
           [](PerSecond frames) { return written(frames.value()); })
      .needs({"--video"})
      .remote();
}

Visual one_image(const Model& model, Pixels size) {
  return as_visual(image_size(processor_of(model), size.width, size.height));
}

Visual visual_of(const Model& model, const MediaChoice& media) {
  const Pixels size = media.size.value_or(MediaChoice::kUsualSize);
  Visual all;
  if (media.image_count() > 0)
    all = with_origin(media.images ? "--images" : "--image-size", [&] { return one_image(model, size); }) *
          media.image_count();
  if (media.video) {
    all += with_origin("--video", [&] {
      return as_visual(clip_size(processor_of(model), size.width, size.height, *media.video,
                                 media.frames.value_or(MediaChoice::kUsualFrames)));
    });
  }
  if (all.tokens > kLongestSequence)
    throw InputError("a request's images and video come to {} tokens; give fewer, or smaller ones",
                     show(all.tokens));
  return all;
}

}  // namespace racktwin
