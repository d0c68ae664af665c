#pragma once

#include "racktwin/core/units.hpp"

namespace racktwin {

// How a model's processor cuts images and clips into patches.
struct ImageProcessor {
  int patch = 14;

  friend bool operator==(const ImageProcessor&, const ImageProcessor&) = default;
};

// What one image or clip comes to.
struct VisualSize {
  int tokens = 0;   // in the prompt
  int patches = 0;  // through the tower
  int pieces = 0;   // tiles or frames, inside which the patches attend to each other
};

// Both throw an InputError, with the cause and the mend, for what the processor does not take.
VisualSize image_size(const ImageProcessor& processor, int width, int height);
VisualSize clip_size(const ImageProcessor& processor, int width, int height, Seconds length,
                     PerSecond frames);

}  // namespace racktwin
