// Writing and reading one rank's cache. An entry is [keys | values], [latent | rotated key], or one vector
// for both.
#include <algorithm>
#include <numeric>

#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

// `prepare(token, projected, entry)` turns a token's projections into what is kept. The entry starts as a
// copy of as many of them as it has room for.
template <typename Prepare>
void append_entries(const RankOp& on, const Prepare& prepare) {
  const auto& action = std::get<WriteCache>(on.op.action);
  const Activation& keys = *on.inputs[on.inputs[1] == nullptr || action.takes_squares ? 0 : 1];
  for (const int token : keys.rows) on.cache(Store::entries, on.step[token].sequence).fresh.clear();
  for (const std::size_t row : in_step_order(keys)) {
    const Token& token = on.step[keys.rows[row]];
    Cache& cache = on.cache(Store::entries, token.sequence);
    const std::span<const float> projected = keys.values.row(row).subspan(action.entry_column);
    cache.fresh.resize(cache.fresh.size() + cache.entries.columns);
    const std::span<float> entry = std::span(cache.fresh).last(cache.entries.columns);
    std::copy_n(projected.begin(), std::min(entry.size(), projected.size()), entry.begin());
    prepare(token, projected, entry);
    if (action.share.keeps(token.position)) cache.append(token.position, entry);
  }
}

// `prepare(token, queries)` works in place.
template <typename Prepare>
void give_queries(const RankOp& on, const Prepare& prepare) {
  copy_matrix(on.input(0).slice_columns(0, on.op.width), on.output.values);
  for (std::size_t row = 0; row < on.output.rows.size(); ++row)
    prepare(on.token(row), on.output.values.row(row));
}

void write_cache(const RankOp& on, const Attention& shard) {
  using HeadNorm = BlockConventions::HeadNorm;
  const float epsilon = on.conventions.attention_norm_epsilon;
  const auto prepare = [&](const Token& token, std::span<float> heads, Role role) {
    const HeldSlice* gains = on.block.head_norm == HeadNorm::learnt ? on.weight(role) : nullptr;
    if (gains != nullptr && std::get<WriteCache>(on.op.action).takes_squares) {
      const auto row =
          std::ranges::lower_bound(on.output.rows, &token - &on.step[0]) - on.output.rows.begin();
      normalise_part(heads, on.input(1, 2).row(row)[role == Role::query_norm ? 0 : 1], *gains, epsilon);
    } else if (gains != nullptr || on.block.head_norm == HeadNorm::bare) {
      normalise(heads, shard.norm_spans_heads ? heads.size() : shard.head_dim, gains, epsilon);
    }
    Turn(on.block.rotation, token.position).apply(heads, shard.head_dim, Turn::Side::start);
  };
  give_queries(on, [&](const Token& token, std::span<float> queries) {
    prepare(token, queries, Role::query_norm);
    if (on.block.temperature == 0) return;
    const float spans = std::floor(static_cast<float>(token.position + 1) / on.conventions.temperature_span);
    for (float& value : queries) value *= 1 + on.block.temperature * std::log1p(spans);
  });
  append_entries(on, [&](const Token& token, std::span<const float> /*projected*/, std::span<float> entry) {
    const std::span<float> keys = entry.first(std::size_t{1} * shard.kv_heads * shard.head_dim);
    const std::span<float> values = entry.subspan(keys.size());
    if (shard.shared_kv) std::copy_n(keys.begin(), std::min(keys.size(), values.size()), values.begin());
    if (on.conventions.norms_values) normalise(values, shard.value_width(), nullptr, epsilon);
    prepare(token, keys, Role::key_norm);
    const Format format = shard.causal ? on.program.cache : on.program.activations;
    round_entry(keys, shard.head_dim, format);
    round_entry(values, shard.value_width(), format);
  });
}

void write_cache(const RankOp& on, const LatentAttention& shard) {
  give_queries(on, [&](const Token& token, std::span<float> queries) {
    Turn(on.block.rotation, token.position).apply(queries, shard.nope_dim + shard.rope_dim, Turn::Side::end);
  });
  append_entries(on, [&](const Token& token, std::span<const float> /*projected*/, std::span<float> entry) {
    normalise(entry.first(shard.kv_rank), shard.kv_rank, on.weight(Role::key_norm),
              on.conventions.attention_norm_epsilon);
    Turn(on.block.rotation, token.position).apply(entry, entry.size(), Turn::Side::end);
    round_entry(entry, entry.size(), on.program.cache);
  });
}

// A compressed entry is rotated as the first of its own tokens.
void write_cache(const RankOp& on, const CompressedAttention& shard) {
  const auto prepare = [&](int position, std::span<float> heads, const HeldSlice* gains) {
    normalise(heads, shard.head_dim, gains, on.conventions.attention_norm_epsilon);
    Turn(on.block.rotation, position).apply(heads, shard.head_dim, Turn::Side::end);
    if (gains != nullptr) round_entry(heads, shard.head_dim, on.program.cache);
  };
  give_queries(
      on, [&](const Token& token, std::span<float> queries) { prepare(token.position, queries, nullptr); });
  append_entries(on, [&](const Token& token, std::span<const float> projected, std::span<float> entry) {
    prepare(token.position, entry, on.weight(Role::key_norm));
    if (!shard.compresses()) return;
    Cache& cache = on.cache(Store::compressed, token.sequence);
    std::vector<float> pooled =
        pool_token(cache, token.position, projected.subspan(shard.head_dim),
                   {shard.ratio, shard.overlap(), shard.head_dim, on.weight(Role::compressor_bias)});
    if (pooled.empty()) return;
    prepare(token.position + 1 - shard.ratio, pooled, on.weight(Role::compressor_norm));
    cache.append(token.position, pooled);
  });
}

void write_cache(const RankOp& /*on*/, const Recurrent& /*shard*/) {
  expect_fit(false, "a recurrent block has no entries to write");
}

}  // namespace

void Cache::append(int position, std::span<const float> entry) {
  expect_fit(positions.size() < entries.rows && entry.size() == entries.columns,
             "an entry does not fit its cache");
  std::ranges::copy(entry, entries.row(positions.size()).begin());
  positions.push_back(position);
}

int Cache::count_up_to(int position) const {
  return static_cast<int>(std::ranges::upper_bound(positions, position) - positions.begin());
}

// A cache is written token by token, so its tensor scale is fixed beforehand: at 1, as engines do by default.
void round_entry(std::span<float> entry, std::size_t width, Format format) {
  if (format == Format::fp32) return;
  const FormatTraits& row = traits(format);
  const float unit = traits(row.element).largest * (row.scale ? traits(*row.scale).largest : 1);
  round_values({entry.data(), entry.size() / width, width}, format,
               row.has_tensor_scale ? std::optional(unit) : std::nullopt);
}

std::vector<std::size_t> in_step_order(const Activation& value) {
  std::vector<std::size_t> order(value.rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t row) { return value.rows[row]; });
  return order;
}

std::vector<float> pool_token(Cache& cache, int position, std::span<const float> projected,
                              const Pooling& pooling) {
  const std::size_t ratio = pooling.ratio;
  const std::size_t values = std::size_t{1} * pooling.overlap * pooling.width;
  const std::span<const float> own = projected.first((pooling.bias != nullptr ? 2 : 1) * values);
  std::vector<float>& pending = cache.pending;
  pending.insert(pending.end(), own.begin(), own.end());
  if ((position + 1) % ratio != 0) return {};

  const ConstMatrix tokens{pending.data(), pending.size() / own.size(), own.size()};
  std::vector<float> entry(pooling.width);
  std::vector<float> shares(tokens.rows);
  for (std::size_t column = 0; column < entry.size(); ++column) {
    const auto place = [&](std::size_t token) {
      return column + (token + ratio < tokens.rows ? 0 : values - entry.size());
    };
    for (std::size_t token = 0; token < tokens.rows && pooling.bias != nullptr; ++token)
      shares[token] =
          tokens.row(token)[values + place(token)] + pooling.bias->matrix.row(token % ratio)[place(token)];
    softmax(shares, 1);
    for (std::size_t token = 0; token < tokens.rows; ++token)
      entry[column] += shares[token] * tokens.row(token)[place(token)];
  }
  pending.erase(pending.begin(), pending.end() - (pooling.overlap - 1) * pooling.ratio * std::ssize(own));
  return entry;
}

void compute(const RankOp& on, const WriteCache& action) {
  std::visit([&](const auto& shard) { write_cache(on, shard); }, action.shard);
}

void compute(const RankOp& on, const ReadCache& /*action*/) {
  std::map<int, std::size_t> taken;
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) {
    const int sequence = on.token(row).sequence;
    copy_matrix(on.cache(Store::entries, sequence).entries.slice_rows(taken[sequence]++, 1),
                on.output.values.slice_rows(row, 1));
  }
}

}  // namespace racktwin::emulator
