#include "racktwin/model/image_processor.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/model/picture_rules.hpp"

namespace racktwin {
namespace {

constexpr int kMostVisualPatches = 1 << 28;  // also tokens
constexpr int kMostFrames = 1 << 20;
// A clip is taken to be recorded at this rate, or at the rate asked for if that is higher.
constexpr PerSecond kRecordedRate{30};

void check_picture(const PictureRule& rule, int width, int height) {
  if (!rule.refusal.empty()) throw InputError("{}", rule.refusal);
  if (std::min(width, height) < 1 || std::max(width, height) > kLongestImageSide) {
    throw InputError("{}x{} is no picture's size; give 1 to {} pixels a side", width, height,
                     kLongestImageSide);
  }
}

VisualSize whole_size(const PictureCount& count, std::string_view mend) {
  if (std::max(count.tokens, count.patches) > kMostVisualPatches) {
    throw InputError("that is {:.2g} tokens and {:.2g} patches, and {} is the most; {}", count.tokens,
                     count.patches, kMostVisualPatches, mend);
  }
  return {static_cast<int>(count.tokens), static_cast<int>(count.patches), static_cast<int>(count.pieces)};
}

struct RecordedClip {
  double frames = 0;
  double rate = 0;
};

int frames_taken(const FrameRule& rule, const RecordedClip& clip, PerSecond rate) {
  double frames = std::max<double>(std::floor(clip.frames / clip.rate * rate.value()), rule.least);
  if (rule.most > 0) frames = std::min<double>(frames, rule.most);
  if (rule.longest > Seconds()) frames = std::min(frames, std::floor(rule.longest * rate));
  frames = std::min(frames, clip.frames);
  if (!(frames <= kMostFrames)) {
    throw InputError("that is over {} frames; give a shorter clip, or fewer frames a second", kMostFrames);
  }
  const auto whole = static_cast<int>(frames);
  return std::max(1, rule.whole_groups ? whole - whole % rule.group : whole);
}

// Frames are spread evenly over the clip, and a group's time is midway between its first and its last.
double stamp_tokens(const FrameRule& rule, const RecordedClip& clip, int frames) {
  const auto time_of = [&](int frame) {
    const double step = (clip.frames - 1) / std::max(1, frames - 1);
    return std::nearbyint(std::min(frame, frames - 1) * step) / clip.rate;
  };
  double tokens = 0;
  for (int first = 0; first < frames; first += rule.group) {
    tokens += rule.stamp_tokens;
    if (rule.digits_per_token == 0) continue;
    const std::size_t digits =
        fmt::formatted_size("{:.1f}", (time_of(first) + time_of(first + rule.group - 1)) / 2) - 2;
    tokens += std::ceil(static_cast<double>(digits) / rule.digits_per_token);
  }
  return tokens;
}

int runs_of(int length, int total) {
  return (total + length - 1) / length;
}

}  // namespace

VisualSize image_size(const ImageProcessor& processor, int width, int height) {
  check_picture(processor.image, width, height);
  return whole_size(count_picture(processor.image, processor.patch, width, height, processor.patch_frames,
                                  processor.patch_frames),
                    "give a smaller image");
}

VisualSize clip_size(const ImageProcessor& processor, int width, int height, Seconds length,
                     PerSecond frames) {
  constexpr Seconds kLongestClip{1e7};
  constexpr PerSecond kHighestRate{1000};
  check_picture(processor.frame, width, height);
  if (!(length > Seconds() && length <= kLongestClip)) {
    throw InputError("a clip cannot last {:g} s; give a length above 0, up to {:.0f} s", length.value(),
                     kLongestClip.value());
  }
  if (!(frames > PerSecond() && frames <= kHighestRate)) {
    throw InputError("{:g} frames a second will not do; give a rate above 0, up to {:g}", frames.value(),
                     kHighestRate.value());
  }
  const FrameRule& rule = processor.clip;
  const PerSecond recorded_rate = std::max(kRecordedRate, frames);
  const RecordedClip clip{std::max(1.0, std::round(length * recorded_rate)), recorded_rate.value()};
  const int taken = frames_taken(rule, clip, frames);
  const int groups = runs_of(rule.group, taken);
  const int layers = runs_of(std::min(rule.group, processor.patch_frames), taken);  // of patches, in time

  PictureRule frame = processor.frame;
  if (rule.most_in_all > 0)
    frame.most = std::min(frame.most, std::max(1.0, std::round(rule.most_in_all / taken)));
  // Frames that are taken as separate images share no budget.
  const int sharing = processor.patch_frames * (rule.group > 1 ? layers : 1);
  const PictureCount one =
      count_picture(frame, processor.patch, width, height, sharing, processor.patch_frames);
  return whole_size({groups * one.tokens + stamp_tokens(rule, clip, taken) + rule.extra_tokens,
                     layers * one.patches, runs_of(rule.groups_in_piece, groups) * one.pieces},
                    "give a shorter clip, or fewer or smaller frames");
}

}  // namespace racktwin
