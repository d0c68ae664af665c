#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace racktwin {

// How one worker is split over its GPUs.
struct Layout {
  int tp = 1;  // attention heads and dense widths
  int dp = 1;  // sequences: each attention-DP lane has its own batch and cache
  int cp = 1;  // the positions of each sequence
  int pp = 1;  // layers
  int ep = 1;  // experts, over the ranks of a stage
  // Neighbouring tensor ranks that divide a cache of which each would hold a copy. No spelling sets it.
  int dcp = 1;

  int stage_ranks() const { return tp * dp * cp; }
  int gpus() const { return stage_ranks() * pp; }
  int expert_tp() const { return stage_ranks() / ep; }
  friend bool operator==(const Layout&, const Layout&) = default;
};

inline constexpr int kMostStages = 128;

// Identical workers.
struct Pool {
  int workers = 1;
  Layout layout;

  int gpus() const { return workers * layout.gpus(); }
  friend bool operator==(const Pool&, const Pool&) = default;
};

// tp8, tep8, dep32 or tp=2,dp=16,ep=32,pp=1,cp=1, with an optional count of workers in front: 4xdep8.
Pool parse_pool(std::string_view text);
// Throws unless the sizes are in range and ep divides the ranks of a stage.
void check_sizes(const Pool& pool);
// The shortest spelling that parse_pool reads back.
std::string to_string(const Layout& layout);
std::string to_string(const Pool& pool);

// A GPU's coordinates in its worker. In a rank's index tp varies fastest, then cp, dp and pp.
struct Rank {
  int tp = 0;
  int cp = 0;
  int dp = 0;
  int pp = 0;
};

Rank rank_at(const Layout& layout, int index);
int index_of(const Layout& layout, Rank rank);

// The ranks that differ from a given one only in the named coordinates.
enum class Group {
  cache,    // tp, among the dcp ranks that divide a cache
  tensor,   // tp
  context,  // cp
  data,     // cp and dp
  stage,    // tp, cp and dp
};

int group_size(const Layout& layout, Group group);
// The distance between the indices of neighbouring members.
int group_stride(const Layout& layout, Group group);
// Rank indices, ascending.
std::vector<int> members(const Layout& layout, Rank rank, Group group);

}  // namespace racktwin
