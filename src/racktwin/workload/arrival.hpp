#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <optional>

#include "racktwin/core/units.hpp"

namespace racktwin {

// Images and clips, as a model's processor cuts them.
struct Visual {
  double tokens = 0;   // in the prompt
  double patches = 0;  // through the vision tower
  double pieces = 0;   // tiles or frames, inside which the patches attend to each other

  int whole_tokens() const { return static_cast<int>(tokens); }
  Visual operator*(double times) const { return {tokens * times, patches * times, pieces * times}; }
  Visual& operator+=(const Visual& other) {
    return *this = {tokens + other.tokens, patches + other.patches, pieces + other.pieces};
  }
};

// A session's prompt is seldom more than a shared prefix and its own history, and then needs no allocation.
using BlockKeys = boost::container::small_vector<std::uint64_t, 2>;
using BlockEnds = boost::container::small_vector<int, 2>;

// One request, as a trace or a synthetic workload describes it.
struct Arrival {
  Seconds time;  // from the start of the run
  int input = 0;
  int output = 0;
  // A key for each block of the prompt, the last of which may be partial. Keys are chained: two prompts have
  // the same key at one place only if they are equal up to there. Empty if nothing is known to be shared.
  BlockKeys blocks;
  int block_tokens = 0;
  // Where each block ends, if they are not all of block_tokens. Such a block may be longer in a later prompt.
  BlockEnds block_ends;

  // Sessions are numbered from 0. Empty for a request that stands alone.
  std::optional<int> session;
  // From the end of the session's last request. Where it is set, it stands in for `time`.
  std::optional<Seconds> pause;
  // In a session: the leading tokens that were sent or generated before. Its answers are then cached too.
  std::optional<int> reused;
  bool is_subagent = false;
  Visual visual;  // what is new in this request; `input` counts its tokens

  int tokens_in(int leading_blocks) const {
    if (!block_ends.empty()) return leading_blocks == 0 ? 0 : block_ends[leading_blocks - 1];
    return static_cast<int>(std::min<std::int64_t>(std::int64_t{leading_blocks} * block_tokens, input));
  }
};

// Requests in order of time, but that one with a pause comes straight after the one that it follows.
class ArrivalStream {
 public:
  virtual ~ArrivalStream() = default;
  virtual std::optional<Arrival> next() = 0;
};

}  // namespace racktwin
