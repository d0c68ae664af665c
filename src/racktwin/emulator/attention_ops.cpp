// Attention over one rank's cache. Latent attention folds kv_up into each query and each result, so that it
// reads the entries as they lie.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "racktwin/core/parallel.hpp"
#include "racktwin/emulator/matmul.hpp"
#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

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
    const std::vector<float>& fresh = on.cache(Store::entries, token.sequence).fresh;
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

// Which entries of a cache a token reads.
struct Reach {
  int window = 0;
  bool chunked = false;
  bool causal = true;
  // With an indexer, only the runs of so many positions that the op's second input names.
  Indexer indexer;
  int run = 1;
};

// Neighbouring rows of one sequence, in the order of their positions, and the entries that each sees.
struct Tile {
  std::size_t first = 0;
  std::vector<Range> seen;
  ConstMatrix entries;
  // With an indexer: for each row and each of its sets of choices, the entries that it reads.
  std::vector<std::vector<int>> picks;
};

void add_picks(const RankOp& on, const Reach& reach, const Cache& cache, std::size_t row, Tile& tile) {
  const int position = on.token(row).position;
  const int parts = std::get<Mix>(on.op.action).share.parts;
  for (int set = 0; set < (reach.indexer.block > 1 ? reach.indexer.heads : 1); ++set) {
    std::vector<int> runs = chosen_runs(on.input(1).row(row), reach.indexer, set, parts);
    // A pool that is not yet full has no key, and is always read.
    if ((position + 1) % reach.indexer.pool != 0) runs.push_back(position / reach.run);
    std::vector<int>& picks = tile.picks.emplace_back();
    for (const int run : runs) {
      const int end = cache.count_up_to(std::min(position, (run + 1) * reach.run - 1));
      for (int entry = cache.count_up_to(run * reach.run - 1); entry < end; ++entry) picks.push_back(entry);
    }
  }
}

std::vector<Tile> cut_tiles(const RankOp& on, const BlockCaches& caches, const Reach& reach) {
  // Short tiles skip more of the masked half; long ones pack the keys less often.
  constexpr std::size_t kTileRows = 96;
  std::vector<Tile> tiles;
  const Token* last = nullptr;
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const Token& token = on.token(row);
    const Cache& cache = caches.at(token.sequence);
    const bool follows =
        last != nullptr && last->sequence == token.sequence && last->position < token.position;
    if (!follows || tiles.back().seen.size() == kTileRows) tiles.push_back({row, {}, cache.entries});
    const int reached = reach.chunked ? token.position % reach.window + 1 : reach.window;
    tiles.back().seen.push_back(
        {reach.window > 0 ? cache.count_up_to(token.position - reached) : 0,
         reach.causal ? cache.count_up_to(token.position) : static_cast<int>(cache.positions.size())});
    if (reach.indexer.top_k > 0) add_picks(on, reach, cache, row, tiles.back());
    last = &token;
  }
  return tiles;
}

// A softmax over the picked scores, and zeros for the rest. The scores start at entry `first`.
float softmax_of_picks(std::span<float> scores, std::span<const int> picks, int first, float scale) {
  std::vector<float> picked;
  for (const int entry : picks) picked.push_back(scores[entry - first]);
  std::ranges::fill(scores, 0);
  const float log_sum = picked.empty() ? kExcluded : softmax(picked, scale);
  for (std::size_t at = 0; at < picks.size(); ++at) scores[picks[at] - first] = picked[at];
  return log_sum;
}

// One head on one tile, with that set of any choices. Gives each row's log-sum-exp.
std::vector<float> attend(const Tile& tile, ConstMatrix queries, ConstMatrix keys, ConstMatrix values,
                          float scale, Matrix results, std::size_t set = 0) {
  const Range all{tile.seen.front().begin, tile.seen.back().end};
  std::vector<float> log_sums(queries.rows, kExcluded);
  if (all.size() == 0) return log_sums;
  Scratch scratch(queries.rows, all.size());
  const Matrix scores = scratch.matrix();
  matmul_transposed(queries, keys.slice_rows(all.begin, all.size()), scores);
  const std::size_t sets = tile.picks.size() / scores.rows;
  for (std::size_t row = 0; row < scores.rows; ++row) {
    const Range seen = tile.seen[row];
    const std::span<float> weights = scores.row(row);
    if (sets > 0) {
      log_sums[row] = softmax_of_picks(weights, tile.picks[row * sets + set], all.begin, scale);
      continue;
    }
    std::ranges::fill(weights.first(seen.begin - all.begin), 0);
    std::ranges::fill(weights.last(all.end - seen.end), 0);
    if (seen.size() > 0) log_sums[row] = softmax(weights.subspan(seen.begin - all.begin, seen.size()), scale);
  }
  matmul(scores, values.slice_rows(all.begin, all.size()), results);
  return log_sums;
}

// Widens a softmax by more entries, whose own result is `other`. A sink's is empty.
void absorb(std::span<float> result, float& log_sum, std::span<const float> other, float other_log_sum) {
  if (other_log_sum == kExcluded) return;
  std::array shares = {log_sum, other_log_sum};
  log_sum = softmax(shares, 1);
  for (float& value : result) value *= shares[0];
  if (!other.empty()) add_scaled(other, shares[1], result);
}

struct Heads {
  int count = 0;
  int query_width = 0;
  int result_width = 0;
  int key_width = 0;  // before any folding
  Reach reach;
};

// `mix_head(tile, head, queries, scale, results)` gives the log-sum-exps.
template <typename MixHead>
void for_each_head(const RankOp& on, const Heads& heads, const MixHead& mix_head) {
  const auto& action = std::get<Mix>(on.op.action);
  const ConstMatrix queries = on.input(0, heads.count * heads.query_width);
  const float scale =
      on.conventions.softmax_factor /
      (on.conventions.scales_by_head_width ? std::sqrt(static_cast<float>(heads.key_width)) : 1);
  const BlockCaches prompts = on.op.rows == Rows::prefilling ? whole_prompts(on) : BlockCaches();
  const std::vector<Tile> tiles =
      cut_tiles(on, prompts.empty() ? *on.stores.at(Store::entries) : prompts, heads.reach);
  const HeldSlice* sinks = on.weight(Role::sinks);
  parallel_for(tiles.size() * heads.count, [&](std::size_t task) {
    const Tile& tile = tiles[task / heads.count];
    const std::size_t head = task % heads.count;
    const Matrix output = on.output.values.slice_rows(tile.first, tile.seen.size());
    const Matrix results = output.slice_columns(head * heads.result_width, heads.result_width);
    const ConstMatrix own = queries.slice_rows(tile.first, output.rows)
                                .slice_columns(head * heads.query_width, heads.query_width);
    std::vector<float> log_sums = mix_head(tile, head, own, scale, results);
    const int sink = static_cast<int>(head) - action.sunk.begin;
    for (std::size_t row = 0; row < output.rows; ++row) {
      if (sinks != nullptr && sink >= 0 && sink < action.sunk.size())
        absorb(results.row(row), log_sums[row], {}, sinks->matrix.data[sink]);
      if (action.is_partial()) output.row(row).last(heads.count)[head] = log_sums[row];
    }
    // The log-sum-exps stay in FP32, as in engines.
    round_values(results, on.program.activations);
  });
}

void mix(const RankOp& on, const Attention& shard) {
  const std::size_t keys = shard.head_dim;
  const std::size_t values = shard.value_width();
  const Reach reach{shard.window, shard.chunked, shard.causal, shard.indexer, shard.indexer.block};
  for_each_head(on, {shard.heads, shard.head_dim, shard.value_width(), shard.head_dim, reach},
                [&](const Tile& tile, std::size_t head, ConstMatrix queries, float scale, Matrix results) {
                  const std::size_t kv_head = head / (shard.heads / shard.kv_heads);
                  return attend(tile, queries, tile.entries.slice_columns(kv_head * keys, keys),
                                tile.entries.slice_columns(shard.kv_heads * keys + kv_head * values, values),
                                scale, results, kv_head);
                });
}

// One softmax spans the window and the compressed entries. An entry is also a value, so results are rotated
// back.
void mix(const RankOp& on, const CompressedAttention& shard) {
  std::vector<Tile> compressed;
  if (shard.ratio > 0)
    compressed =
        cut_tiles(on, *on.stores.at(Store::compressed), {.indexer = shard.indexer, .run = shard.ratio});
  const auto mix_head = [&](const Tile& tile, std::size_t /*head*/, ConstMatrix queries, float scale,
                            Matrix results) {
    std::vector<float> log_sums = attend(tile, queries, tile.entries, tile.entries, scale, results);
    Scratch further(results.rows, results.columns);
    std::vector<float> further_sums(results.rows, kExcluded);
    if (const auto far = std::ranges::find(compressed, tile.first, &Tile::first); far != compressed.end())
      further_sums = attend(*far, queries, far->entries, far->entries, scale, further.matrix());
    for (std::size_t row = 0; row < results.rows; ++row) {
      absorb(results.row(row), log_sums[row], further.matrix().row(row), further_sums[row]);
      Turn(on.block.rotation, -on.token(tile.first + row).position)
          .apply(results.row(row), results.columns, Turn::Side::end);
    }
    return log_sums;
  };
  for_each_head(on, {shard.heads, shard.head_dim, shard.head_dim, shard.head_dim, {shard.window}}, mix_head);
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
  const Reach reach{.indexer = shard.indexer, .run = shard.indexer.pool};
  const auto mix_folded = [&](const Tile& tile, std::size_t /*head*/, ConstMatrix queries, float scale,
                              Matrix results) {
    return attend(tile, queries, tile.entries, tile.entries.slice_columns(0, shard.kv_rank), scale, results);
  };
  if (on.weights.empty())
    return for_each_head(on, {shard.heads, entry_width, shard.kv_rank, key_width, reach}, mix_folded);
  const auto mix_head = [&](const Tile& tile, std::size_t head, ConstMatrix queries, float scale,
                            Matrix results) {
    Scratch folded(queries.rows, entry_width);
    Scratch latents(queries.rows, shard.kv_rank);
    fold_head(on, {Fold::Side::queries, shard}, head, queries, folded.matrix());
    std::vector<float> log_sums = mix_folded(tile, head, folded.matrix(), scale, latents.matrix());
    fold_head(on, {Fold::Side::results, shard}, head, latents.matrix(), results);
    return log_sums;
  };
  for_each_head(on, {shard.heads, key_width, shard.value_dim, key_width, reach}, mix_head);
}

void mix(const RankOp& on, const Recurrent& shard) {
  advance_state(on, shard);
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

}  // namespace racktwin::emulator
