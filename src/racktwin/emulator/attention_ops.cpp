// Attention over one rank's cache. Latent attention folds kv_up into each query and each result, so that it
// reads the entries as they lie.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "racktwin/core/parallel.hpp"
#include "racktwin/emulator/matmul.hpp"
#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

constexpr float kNothingSeen = -std::numeric_limits<float>::infinity();

// Every entry of the sequences that prefill: the gathered prefix, and then this step's.
BlockCaches whole_prompts(const RankOp& on) {
  const Activation& prefix = *on.inputs[1];
  expect_fit(prefix.rows == on.step.rows(Rows::prefix, on.program.rank), "a prefix is not whole");
  const std::size_t width = prefix.values.columns;
  const std::size_t parts = on.program.layout.dcp;
  BlockCaches prompts;
  for (const int first : on.output.rows) {
    const Token& token = on.step[first];
    if (prompts.contains(token.sequence)) continue;
    Cache& whole = prompts[token.sequence];
    const std::vector<float>& fresh = on.caches.at(token.sequence).fresh;
    whole.fresh.resize(token.position * width);
    whole.fresh.insert(whole.fresh.end(), fresh.begin(), fresh.end());
    whole.entries = {whole.fresh.data(), whole.fresh.size() / width, width};
    whole.positions.resize(whole.entries.rows);
    std::iota(whole.positions.begin(), whole.positions.end(), 0);
    // The rows come member by member.
    std::size_t position = 0;
    for (std::size_t row = 0; row < prefix.rows.size(); ++row) {
      if (prefix.rows[row] != first) continue;
      std::ranges::copy(prefix.values.row(row), whole.entries.row(position).begin());
      position = std::cmp_less(position + parts, token.position) ? position + parts : position % parts + 1;
    }
  }
  return prompts;
}

// Neighbouring rows of one sequence, in the order of their positions, and the entries that each sees.
struct Tile {
  std::size_t first = 0;
  std::vector<Range> seen;
  ConstMatrix entries;
};

std::vector<Tile> cut_tiles(const RankOp& on, const BlockCaches& caches, int window) {
  // Short tiles skip more of the masked half; long ones pack the keys less often.
  constexpr std::size_t kTileRows = 96;
  std::vector<Tile> tiles;
  const Token* last = nullptr;
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const Token& token = on.step[on.output.rows[row]];
    const Cache& cache = caches.at(token.sequence);
    const bool follows =
        last != nullptr && last->sequence == token.sequence && last->position < token.position;
    if (!follows || tiles.back().seen.size() == kTileRows) tiles.push_back({row, {}, cache.entries});
    const auto up_to = [&](int position) {
      return static_cast<int>(std::ranges::upper_bound(cache.positions, position) - cache.positions.begin());
    };
    tiles.back().seen.push_back({window > 0 ? up_to(token.position - window) : 0, up_to(token.position)});
    last = &token;
  }
  return tiles;
}

// One head on one tile. Gives each row's log-sum-exp.
std::vector<float> attend(const Tile& tile, ConstMatrix queries, ConstMatrix keys, ConstMatrix values,
                          float scale, Matrix results) {
  const Range all{tile.seen.front().begin, tile.seen.back().end};
  std::vector<float> log_sums(queries.rows, kNothingSeen);
  if (all.size() == 0) return log_sums;
  Scratch scratch(queries.rows, all.size());
  const Matrix scores = scratch.matrix();
  matmul_transposed(queries, keys.slice_rows(all.begin, all.size()), scores);
  for (std::size_t row = 0; row < scores.rows; ++row) {
    const Range seen = tile.seen[row];
    const std::span<float> weights = scores.row(row);
    std::ranges::fill(weights.first(seen.begin - all.begin), 0);
    std::ranges::fill(weights.last(all.end - seen.end), 0);
    if (seen.size() > 0) log_sums[row] = softmax(weights.subspan(seen.begin - all.begin, seen.size()), scale);
  }
  matmul(scores, values.slice_rows(all.begin, all.size()), results);
  return log_sums;
}

struct Heads {
  int count = 0;
  int query_width = 0;
  int result_width = 0;
  int key_width = 0;  // before any folding
  int window = 0;
};

// `mix_head(tile, head, queries, scale, results)` gives the log-sum-exps.
template <typename MixHead>
void for_each_head(const RankOp& on, const Heads& heads, const MixHead& mix_head) {
  const ConstMatrix queries = on.input(0, heads.count * heads.query_width);
  const float scale = on.conventions.softmax_factor / std::sqrt(static_cast<float>(heads.key_width));
  const BlockCaches prompts = on.op.rows == Rows::prefilling ? whole_prompts(on) : BlockCaches();
  const std::vector<Tile> tiles = cut_tiles(on, prompts.empty() ? on.caches : prompts, heads.window);
  parallel_for(tiles.size() * heads.count, [&](std::size_t task) {
    const Tile& tile = tiles[task / heads.count];
    const std::size_t head = task % heads.count;
    const Matrix output = on.output.values.slice_rows(tile.first, tile.seen.size());
    const Matrix results = output.slice_columns(head * heads.result_width, heads.result_width);
    const ConstMatrix own = queries.slice_rows(tile.first, output.rows)
                                .slice_columns(head * heads.query_width, heads.query_width);
    const std::vector<float> log_sums = mix_head(tile, head, own, scale, results);
    // The log-sum-exps stay in FP32, as in engines.
    round_values(results, on.program.activations);
    if (!std::get<Mix>(on.op.action).is_partial()) return;
    for (std::size_t row = 0; row < output.rows; ++row)
      output.row(row).last(heads.count)[head] = log_sums[row];
  });
}

void mix(const RankOp& on, const Attention& shard) {
  const std::size_t width = shard.head_dim;
  for_each_head(on, {shard.heads, shard.head_dim, shard.head_dim, shard.head_dim, shard.window},
                [&](const Tile& tile, std::size_t head, ConstMatrix queries, float scale, Matrix results) {
                  const std::size_t kv_head = head / (shard.heads / shard.kv_heads);
                  return attend(tile, queries, tile.entries.slice_columns(kv_head * width, width),
                                tile.entries.slice_columns((shard.kv_heads + kv_head) * width, width), scale,
                                results);
                });
}

void fold_head(const RankOp& on, const Fold& fold, std::size_t head, ConstMatrix from, Matrix to) {
  const LatentAttention& shard = fold.shard;
  const std::size_t first = head * (shard.nope_dim + shard.value_dim);
  const ConstMatrix& kv_up = on.weights[0].matrix;
  if (fold.side == Fold::Side::results)
    return matmul_transposed(from, kv_up.slice_rows(first + shard.nope_dim, shard.value_dim), to);
  matmul(from.slice_columns(0, shard.nope_dim), kv_up.slice_rows(first, shard.nope_dim),
         to.slice_columns(0, shard.kv_rank));
  copy_matrix(from.slice_columns(shard.nope_dim, shard.rope_dim),
              to.slice_columns(shard.kv_rank, shard.rope_dim));
}

void mix(const RankOp& on, const LatentAttention& shard) {
  const int key_width = shard.nope_dim + shard.rope_dim;
  const int entry_width = shard.kv_rank + shard.rope_dim;
  const auto mix_folded = [&](const Tile& tile, std::size_t /*head*/, ConstMatrix queries, float scale,
                              Matrix results) {
    return attend(tile, queries, tile.entries, tile.entries.slice_columns(0, shard.kv_rank), scale, results);
  };
  if (on.weights.empty())
    return for_each_head(on, {shard.heads, entry_width, shard.kv_rank, key_width}, mix_folded);
  const auto mix_head = [&](const Tile& tile, std::size_t head, ConstMatrix queries, float scale,
                            Matrix results) {
    Scratch folded(queries.rows, entry_width);
    Scratch latents(queries.rows, shard.kv_rank);
    fold_head(on, {Fold::Side::queries, shard}, head, queries, folded.matrix());
    std::vector<float> log_sums = mix_folded(tile, head, folded.matrix(), scale, latents.matrix());
    fold_head(on, {Fold::Side::results, shard}, head, latents.matrix(), results);
    return log_sums;
  };
  for_each_head(on, {shard.heads, key_width, shard.value_dim, key_width}, mix_head);
}

void mix(const RankOp& /*on*/, const auto& /*other*/) {
  expect_fit(false, "a kind of attention that is not emulated");
}

}  // namespace

void compute(const RankOp& on, const Mix& action) {
  std::visit([&](const auto& shard) { mix(on, shard); }, action.shard);
}

void compute(const RankOp& on, const Fold& action) {
  const LatentAttention& shard = action.shard;
  const int from = action.side == Fold::Side::queries ? shard.nope_dim + shard.rope_dim : shard.kv_rank;
  const int to = on.op.width / shard.heads;
  const ConstMatrix input = on.input(0, shard.heads * from);
  for (std::size_t head = 0; std::cmp_less(head, shard.heads); ++head)
    fold_head(on, action, head, input.slice_columns(head * from, from),
              on.output.values.slice_columns(head * to, to));
}

void compute(const RankOp& on, const Weigh& action) {
  const int head_width = on.op.width / action.heads;
  const ConstMatrix own = on.input(0, on.op.width + action.heads);
  const ConstMatrix log_sums = on.input(1, action.share.parts * action.heads);
  std::vector<float> shares(action.share.parts);
  for (std::size_t row = 0; row < own.rows; ++row) {
    for (int head = 0; head < action.heads; ++head) {
      for (int part = 0; part < action.share.parts; ++part)
        shares[part] = log_sums.row(row)[part * action.heads + head];
      softmax(shares, 1);
      add_scaled(own.row(row).subspan(head * head_width, head_width), shares[action.share.part],
                 on.output.values.row(row).subspan(head * head_width, head_width));
    }
  }
}

void compute(const RankOp& on, const Merge& action) {
  const int part_width = on.op.width + action.heads;
  const int head_width = on.op.width / action.heads;
  const ConstMatrix parts = on.input(0, action.parts * part_width);
  std::vector<float> shares(action.parts);
  for (std::size_t row = 0; row < parts.rows; ++row) {
    for (int head = 0; head < action.heads; ++head) {
      for (int part = 0; part < action.parts; ++part)
        shares[part] = parts.row(row)[part * part_width + on.op.width + head];
      softmax(shares, 1);
      for (int part = 0; part < action.parts; ++part) {
        add_scaled(parts.row(row).subspan(part * part_width + head * head_width, head_width), shares[part],
                   on.output.values.row(row).subspan(head * head_width, head_width));
      }
    }
  }
}

}  // namespace racktwin::emulator
