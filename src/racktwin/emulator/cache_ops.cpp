// Writing and reading one rank's cache. An entry is [keys | values], or [latent | rotated key].
#include <algorithm>
#include <numeric>

#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

// A cache is written token by token, so its tensor scale is fixed beforehand: at 1, as engines do by default.
void round_entry(std::span<float> entry, std::size_t width, Format format) {
  if (format == Format::fp32) return;
  const FormatTraits& row = traits(format);
  const float unit = traits(row.element).largest * (row.scale ? traits(*row.scale).largest : 1);
  round_values({entry.data(), entry.size() / width, width}, format,
               row.has_tensor_scale ? std::optional(unit) : std::nullopt);
}

// `prepare(token, entry)` turns a token's projections into what is kept.
template <typename Prepare>
void append_entries(const RankOp& on, const Prepare& prepare) {
  const Activation& keys = *on.inputs[on.inputs[1] == nullptr ? 0 : 1];
  // Gathered rows come rank by rank.
  std::vector<std::size_t> order(keys.rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t row) { return keys.rows[row]; });
  for (const int token : keys.rows) on.caches.at(on.step[token].sequence).fresh.clear();
  for (const std::size_t row : order) {
    const Token& token = on.step[keys.rows[row]];
    Cache& cache = on.caches.at(token.sequence);
    const std::size_t width = cache.entries.columns;
    expect_fit(width <= keys.values.columns, "an input is narrower than a cache entry");
    const std::span<const float> projected = keys.values.row(row).last(width);
    cache.fresh.insert(cache.fresh.end(), projected.begin(), projected.end());
    const std::span<float> entry = std::span(cache.fresh).last(width);
    prepare(keys.rows[row], entry);
    if (!std::get<WriteCache>(on.op.action).share.keeps(token.position)) continue;
    expect_fit(cache.positions.size() < cache.entries.rows, "a cache is full");
    std::ranges::copy(entry, cache.entries.row(cache.positions.size()).begin());
    cache.positions.push_back(token.position);
  }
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
    const std::span<float> queries = on.output.values.row(row);
    std::ranges::copy(input.row(row).first(queries.size()), queries.begin());
    prepare(on.output.rows[row], queries, 0);
  }
  append_entries(on, [&](int token, std::span<float> entry) {
    prepare(token, entry.first(entry.size() / 2), 1);
    round_entry(entry, width, on.program.cache);
  });
}

void write_cache(const RankOp& on, const LatentAttention& shard) {
  copy_matrix(on.input(0), on.output.values);
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    for (int head = 0; head < shard.heads; ++head) {
      const int start = head * (shard.nope_dim + shard.rope_dim) + shard.nope_dim;
      on.step.rotate(on.output.rows[row], on.output.values.row(row).subspan(start, shard.rope_dim));
    }
  }
  append_entries(on, [&](int token, std::span<float> entry) {
    const std::span<float> latent = entry.first(shard.kv_rank);
    rms_norm(latent, on.weights[0].matrix.data, on.conventions.attention_norm_epsilon, latent);
    on.step.rotate(token, entry.last(shard.rope_dim));
    round_entry(entry, entry.size(), on.program.cache);
  });
}

void write_cache(const RankOp& /*on*/, const auto& /*other*/) {
  expect_fit(false, "a kind of attention that is not emulated");
}

}  // namespace

void compute(const RankOp& on, const WriteCache& action) {
  std::visit([&](const auto& shard) { write_cache(on, shard); }, action.shard);
}

void compute(const RankOp& on, const ReadCache& /*action*/) {
  std::map<int, std::size_t> taken;
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const int sequence = on.step[on.output.rows[row]].sequence;
    copy_matrix(on.caches.at(sequence).entries.slice_rows(taken[sequence]++, 1),
                on.output.values.slice_rows(row, 1));
  }
}

}  // namespace racktwin::emulator
