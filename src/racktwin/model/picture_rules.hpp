#pragma once

#include "racktwin/model/image_processor.hpp"

namespace racktwin {

// A VisualSize that cannot overflow.
struct PictureCount {
  double tokens = 0;
  double patches = 0;
  double pieces = 1;
};

// One picture, of `frames` that share its budget where the rule has them do so.
PictureCount count_picture(const PictureRule& rule, int patch, int width, int height, int frames,
                           int patch_frames);

}  // namespace racktwin
