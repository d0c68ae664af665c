#pragma once

#include "racktwin/model/model.hpp"
#include "racktwin/options/schema.hpp"
#include "racktwin/workload/arrival.hpp"

namespace racktwin {

struct Pixels {
  int width = 0;
  int height = 0;

  friend bool operator==(Pixels, Pixels) = default;
};

// 1024x768
std::string to_string(Pixels size);

// What each request brings beside its text.
struct MediaChoice {
  static constexpr Pixels kUsualSize{1024, 768};
  static constexpr PerSecond kUsualFrames{2};

  std::optional<int> images;
  std::optional<Pixels> size;
  std::optional<Seconds> video;
  std::optional<PerSecond> frames;

  // A size alone asks for one image.
  int image_count() const { return images.value_or(size && !video ? 1 : 0); }
  bool has_any() const { return image_count() > 0 || video; }
};

void declare_image_size(Schema& schema, MediaChoice& media);
void declare_media(Schema& schema, MediaChoice& media);

// Both throw an InputError unless the model reads such media.
Visual one_image(const Model& model, Pixels size);
Visual visual_of(const Model& model, const MediaChoice& media);

}  // namespace racktwin
