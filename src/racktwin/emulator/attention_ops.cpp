// Attention over one rank's cache. An entry is [keys | values], or [latent | rotated key]. Latent attention
// folds kv_up into each query and each result, as engines do, so that it reads the entries as they lie.
#include <algorithm>
#include <cmath>
#include <limits>

#include "racktwin/core/parallel.hpp"
#include "racktwin/emulator/matmul.hpp"
#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

constexpr float kNothingSeen = -std::numeric_limits<float>::infinity();

// A cache is written token by token, so its tensor scale is fixed beforehand: at 1, as engines do by default.
void round_entry(std::span<float> entry, std::size_t width, Format format) {
  if (format == Format::fp32) return;
  const FormatTraits& row = traits(format);
  const float unit = traits(row.element).largest * (row.scale ? traits(*row.scale).largest : 1);
  round_values({entry.data(), entry.size() / width, width}, format,
               row.has_tensor_scale ? std::optional(unit) : std::nullopt);
}

std::span<float> new_entry(const RankOp& on, int token) {
  Cache& cache = on.caches.at(on.step[token].sequence);
  expect_fit(cache.positions.size() < cache.entries.rows, "a cache is full");
  cache.positions.push_back(on.step[token].position);
  return cache.entries.row(cache.positions.size() - 1);
}

void write_cache(const RankOp& on, const Attention& shard) {
  const std::size_t width = shard.head_dim;
  const ConstMatrix input = on.input(0, (shard.heads + 2 * shard.kv_heads) * shard.head_dim);
  const auto prepare = [&](int token, std::span<float> heads, int norm) {
    for (std::size_t at = 0; at < heads.size(); at += width) {
      const std::span<float> head = heads.subspan(at, width);
      if (shard.qk_norm)
        rms_norm(head, on.weights[norm].matrix.data, on.conventions.attention_norm_epsilon, head);
      on.step.rotate(token, head);
    }
  };
  for (std::size_t row = 0; row < input.rows; ++row) {
    const int token = on.output.rows[row];
    const std::span<float> queries = on.output.values.row(row);
    const std::span<float> entry = new_entry(on, token);
    std::ranges::copy(input.row(row).first(queries.size()), queries.begin());
    std::ranges::copy(input.row(row).last(entry.size()), entry.begin());
    prepare(token, queries, 0);
    prepare(token, entry.first(entry.size() / 2), 1);
    round_entry(entry, width, on.program.cache);
  }
}

void write_cache(const RankOp& on, const LatentAttention& shard) {
  copy_matrix(on.input(0), on.output.values);
  const ConstMatrix latents = on.input(1);
  for (std::size_t row = 0; row < latents.rows; ++row) {
    const int token = on.output.rows[row];
    for (int head = 0; head < shard.heads; ++head) {
      const int start = head * (shard.nope_dim + shard.rope_dim) + shard.nope_dim;
      on.step.rotate(token, on.output.values.row(row).subspan(start, shard.rope_dim));
    }
    const std::span<float> entry = new_entry(on, token);
    std::ranges::copy(latents.row(row).last(entry.size()), entry.begin());
    const std::span<float> latent = entry.first(shard.kv_rank);
    rms_norm(latent, on.weights[0].matrix.data, on.conventions.attention_norm_epsilon, latent);
    on.step.rotate(token, entry.last(shard.rope_dim));
    round_entry(entry, entry.size(), on.program.cache);
  }
}

void write_cache(const RankOp& /*on*/, const auto& /*other*/) {
  expect_fit(false, "a kind of attention that is not emulated");
}

// Neighbouring rows of one sequence, in the order of their positions, and the entries that each sees.
struct Tile {
  std::size_t first = 0;
  std::vector<Range> seen;
  ConstMatrix entries;
};

std::vector<Tile> cut_tiles(const RankOp& on, int window) {
  // Short tiles skip more of the masked half; long ones pack the keys less often.
  constexpr std::size_t kTileRows = 96;
  std::vector<Tile> tiles;
  const Token* last = nullptr;
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const Token& token = on.step[on.output.rows[row]];
    const Cache& cache = on.caches.at(token.sequence);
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
  int window = 0;
};

// `mix_head(tile, head, queries, scale, results)` gives the log-sum-exps.
template <typename MixHead>
void for_each_head(const RankOp& on, const Heads& heads, const MixHead& mix_head) {
  const ConstMatrix queries = on.input(0, heads.count * heads.query_width);
  const float scale = on.conventions.softmax_factor / std::sqrt(static_cast<float>(heads.query_width));
  const std::vector<Tile> tiles = cut_tiles(on, heads.window);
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
    if (!std::get<Mix>(on.op.action).partial) return;
    for (std::size_t row = 0; row < output.rows; ++row)
      output.row(row).last(heads.count)[head] = log_sums[row];
  });
}

void mix(const RankOp& on, const Attention& shard) {
  const std::size_t width = shard.head_dim;
  for_each_head(on, {shard.heads, shard.head_dim, shard.head_dim, shard.window},
                [&](const Tile& tile, std::size_t head, ConstMatrix queries, float scale, Matrix results) {
                  const std::size_t kv_head = head / (shard.heads / shard.kv_heads);
                  return attend(tile, queries, tile.entries.slice_columns(kv_head * width, width),
                                tile.entries.slice_columns((shard.kv_heads + kv_head) * width, width), scale,
                                results);
                });
}

void mix(const RankOp& on, const LatentAttention& shard) {
  const auto mix_head = [&](const Tile& tile, std::size_t head, ConstMatrix queries, float scale,
                            Matrix results) {
    const std::size_t first = head * (shard.nope_dim + shard.value_dim);
    const ConstMatrix& kv_up = on.weights[0].matrix;
    Scratch folded(queries.rows, shard.kv_rank + shard.rope_dim);
    Scratch latents(queries.rows, shard.kv_rank);
    matmul(queries.slice_columns(0, shard.nope_dim), kv_up.slice_rows(first, shard.nope_dim),
           folded.matrix().slice_columns(0, shard.kv_rank));
    copy_matrix(queries.slice_columns(shard.nope_dim, shard.rope_dim),
                folded.matrix().slice_columns(shard.kv_rank, shard.rope_dim));
    std::vector<float> log_sums =
        attend(tile, folded.matrix(), tile.entries, tile.entries.slice_columns(0, shard.kv_rank), scale,
               latents.matrix());
    matmul_transposed(latents.matrix(), kv_up.slice_rows(first + shard.nope_dim, shard.value_dim), results);
    return log_sums;
  };
  for_each_head(on, {shard.heads, shard.nope_dim + shard.rope_dim, shard.value_dim}, mix_head);
}

void mix(const RankOp& /*on*/, const auto& /*other*/) {
  expect_fit(false, "a kind of attention that is not emulated");
}

}  // namespace

void compute(const RankOp& on, const WriteCache& action) {
  std::visit([&](const auto& shard) { write_cache(on, shard); }, action.shard);
}

void compute(const RankOp& on, const Mix& action) {
  std::visit([&](const auto& shard) { mix(on, shard); }, action.shard);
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
