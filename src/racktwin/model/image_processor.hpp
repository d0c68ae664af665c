#pragma once

#include <string>
#include <vector>

#include "racktwin/core/units.hpp"

namespace racktwin {

struct TileGrid {
  int rows = 1;
  int columns = 1;

  friend bool operator==(const TileGrid&, const TileGrid&) = default;
};

// How one picture is scaled and cut. A cell is the square of patches that becomes one token.
struct PictureRule {
  // What `least` and `most` bound is given for each: see docs/images.md.
  enum class Kind {
    square,         // one tile, whatever the picture
    round,          // each side goes to the nearest cell: pixels
    round_frames,   // the same: pixels in all frames together
    pad,            // each side is padded to a cell: cells in all frames together
    pad_patches,    // the same: patches, before the padding
    pad_side,       // the same; only `side` bounds it
    pad_rows,       // the same: least pixels, and most tokens with those that end rows
    keep_ratio,     // each side goes up or down to a cell, to keep the ratio best: cells
    fill,           // scaled up or down to fill a budget: cells
    tiles_scale,    // the grid that scales the picture least: tiles
    tiles_ratio,    // the grid nearest to its ratio: tiles
    tiles_detail,   // the grid that keeps most of its pixels: tiles
    tiles_trimmed,  // the same, less the tokens of its padding: tiles' worth of tokens
    tiles_long,     // the grid with most tiles along the longer side: tiles
  };

  Kind kind = Kind::square;
  int merge = 1;  // patches along a cell
  int side = 0;   // in pixels: a tile's, or else the longest that is kept
  double least = 0;
  double most = 0;
  std::vector<TileGrid> grids;  // to choose from. Empty: all of `least` to `most` tiles
  int tile_tokens = 0;
  int class_patches = 0;     // added to each tile
  int separator_tokens = 0;  // after each tile, where there are several
  int row_tokens = 0;        // after each row of cells
  int extra_tokens = 0;
  std::string refusal;  // if not empty, why such pictures cannot be counted

  friend bool operator==(const PictureRule&, const PictureRule&) = default;
};

// How frames are taken from a clip. A group of them becomes one picture's tokens.
struct FrameRule {
  int least = 1;
  int most = 0;     // 0: any number
  Seconds longest;  // a longer clip gives no more frames. 0: any length
  int group = 1;
  bool whole_groups = false;  // frames left over are dropped; otherwise the last is repeated
  int groups_in_piece = 1;
  double most_in_all = 0;    // above 0, the frames share this much of PictureRule::most's unit
  int stamp_tokens = 0;      // of each group's time, beside its whole seconds
  int digits_per_token = 0;  // of those seconds. 0: they are in stamp_tokens
  int extra_tokens = 0;      // once for the clip

  friend bool operator==(const FrameRule&, const FrameRule&) = default;
};

// How a model's processor cuts images and clips into patches.
struct ImageProcessor {
  int patch = 14;
  int patch_frames = 1;
  PictureRule image;
  PictureRule frame;
  FrameRule clip;
  // What is guessed, to be shown only where images, or clips, are asked for. Empty if nothing is.
  std::string assumption;
  std::string clip_assumption;

  friend bool operator==(const ImageProcessor&, const ImageProcessor&) = default;
};

// What one image or clip comes to.
struct VisualSize {
  int tokens = 0;   // in the prompt: all that the processor puts in place of one placeholder
  int patches = 0;  // through the tower
  int pieces = 0;   // tiles or frames, inside which the patches attend to each other
};

inline constexpr int kLongestImageSide = 1 << 16;

// Both throw an InputError, with the cause and the mend, for what the processor does not take.
VisualSize image_size(const ImageProcessor& processor, int width, int height);
VisualSize clip_size(const ImageProcessor& processor, int width, int height, Seconds length,
                     PerSecond frames);

}  // namespace racktwin
