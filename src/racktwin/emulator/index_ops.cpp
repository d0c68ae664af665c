// Indexers, which choose what attention reads. A choice is the number of a run of positions, or -1 for none.
#include <algorithm>
#include <numeric>

#include "racktwin/core/parallel.hpp"
#include "racktwin/emulator/matmul.hpp"
#include "racktwin/emulator/rank_op.hpp"

namespace racktwin::emulator {
namespace {

int choices_of(const Indexer& indexer) {
  return indexer.block > 1 ? divide_up(indexer.top_k, indexer.block) : indexer.top_k / indexer.pool;
}

void turn_index_heads(const RankOp& on, const Select& action, int position, std::span<float> heads) {
  Rotation rotation = on.block.rotation;
  rotation.interleaved = on.conventions.index_interleaved;
  Turn(rotation, position)
      .apply(heads, action.indexer.head_dim, action.overlap > 0 ? Turn::Side::end : Turn::Side::start);
}

// Compressed keys are normalised once they are pooled, and others before.
void write_keys(const RankOp& on, const Select& action) {
  const Activation& keys = *on.inputs[1];
  const int width = action.indexer.head_dim;
  const Pooling pooling{action.ratio, std::max(1, action.overlap), width, on.weight(Role::index_bias)};
  const auto norm = [&](std::span<float> key) {
    normalise(key.first(width), width, on.weight(Role::index_norm), on.conventions.index_norm_epsilon);
  };
  for (const std::size_t row : in_step_order(keys)) {
    const Token& token = on.step[keys.rows[row]];
    Cache& cache = on.cache(Store::index_keys, token.sequence);
    cache.asked.clear();
    if (!action.share.keeps(token.position)) continue;
    std::vector<float> key(keys.values.row(row).begin(), keys.values.row(row).end());
    if (action.overlap == 0) norm(key);
    key = pool_token(cache, token.position, key, pooling);
    if (key.empty()) continue;
    if (action.overlap > 0) norm(key);
    turn_index_heads(on, action, token.position + 1 - action.ratio, key);
    round_entry(key, width, on.program.cache);
    cache.append(token.position, key);
  }
}

// A row for each head.
Scratch products(std::span<const float> queries, ConstMatrix keys) {
  const std::size_t heads = queries.size() / keys.columns;
  Scratch scores(heads, keys.rows);
  matmul_transposed({queries.data(), heads, keys.columns}, keys, scores.matrix());
  return scores;
}

// DeepSeek-V3.2's lightning indexer: the sum over heads of weight * ReLU(q . k). `asked` is [queries |
// weights].
std::vector<float> weighted_scores(std::span<const float> asked, ConstMatrix keys) {
  const std::size_t heads = asked.size() / (keys.columns + 1);
  Scratch dots = products(asked.first(heads * keys.columns), keys);
  std::vector<float> scores(keys.rows);
  for (std::size_t head = 0; head < heads; ++head) {
    const std::span<const float> own = dots.matrix().row(head);
    for (std::size_t key = 0; key < keys.rows; ++key)
      scores[key] += asked.last(heads)[head] * std::max(own[key], 0.0F);
  }
  return scores;
}

// Each head ranks runs by their best key, after the latest ones.
void choose_runs(const RankOp& on, const Indexer& indexer, std::span<const float> queries, ConstMatrix keys,
                 std::span<float> choices) {
  Scratch dots = products(queries, keys);
  const int runs = divide_up(static_cast<int>(keys.rows), indexer.block);
  for (int head = 0; head < indexer.heads; ++head) {
    std::vector<float> scores(runs, kExcluded);
    for (std::size_t key = 0; key < keys.rows; ++key)
      scores[key / indexer.block] = std::max(scores[key / indexer.block], dots.matrix().row(head)[key]);
    std::fill(scores.end() - std::min(runs, on.conventions.local_runs), scores.end(), -kExcluded);
    std::ranges::copy(best_of(scores, choices_of(indexer)),
                      choices.subspan(head * choices_of(indexer)).begin());
  }
}

void choose_entries(const Select& action, const Cache& cache, int position, std::span<const float> asked,
                    ConstMatrix keys, std::span<float> choices) {
  const Indexer& indexer = action.indexer;
  std::vector<float> scores = weighted_scores(asked, keys);
  if (indexer.candidates > 0) {
    std::vector<float> listed(scores.size(), kExcluded);
    for (const int key : best_of(weighted_scores(cache.asked.at(position), keys), indexer.candidates))
      listed[key] = scores[key];
    scores = std::move(listed);
  }
  int place = 0;
  for (const int key : best_of(scores, choices_of(indexer))) {
    if (scores[key] == kExcluded) break;
    const int run = cache.positions[key] / action.ratio;
    if (action.share.parts > 1) choices[indexer.top_k + place] = scores[key];
    choices[place++] = static_cast<float>(run);
  }
}

}  // namespace

std::vector<int> best_of(std::span<const float> values, int count) {
  const auto value = [&](int index) { return std::isnan(values[index]) ? kExcluded : values[index]; };
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + std::min<std::ptrdiff_t>(count, std::ssize(order));
  std::partial_sort(order.begin(), last, order.end(),
                    [&](int a, int b) { return value(a) != value(b) ? value(a) > value(b) : a < b; });
  order.erase(last, order.end());
  return order;
}

std::vector<int> chosen_runs(std::span<const float> row, const Indexer& indexer, int set, int parts) {
  const int count = choices_of(indexer);
  std::map<int, float> offered;
  for (int part = 0; part < parts; ++part) {
    const std::span<const float> own = row.subspan(part * row.size() / parts + std::size_t{1} * set * count);
    for (int place = 0; place < count && own[place] >= 0; ++place)
      offered[static_cast<int>(own[place])] = parts > 1 ? own[indexer.top_k + place] : 0;
  }
  std::vector<int> runs;
  std::vector<float> scores;
  for (const auto& [run, score] : offered) {
    runs.push_back(run);
    scores.push_back(score);
  }
  std::vector<int> best = best_of(scores, count);
  std::ranges::sort(best);
  for (int& index : best) index = runs[index];
  return best;
}

void compute(const RankOp& on, const Select& action) {
  const Indexer& indexer = action.indexer;
  if (indexer.keeps_keys()) write_keys(on, action);
  const ConstMatrix queries = on.input(0, indexer.heads * indexer.head_dim);
  const Activation& keys = *on.inputs[1];
  std::vector<std::vector<float>> asked(queries.rows);
  for (std::size_t row = 0; row < queries.rows; ++row) {
    const Token& token = on.token(row);
    std::vector<float>& own = asked[row];
    own.assign(queries.row(row).begin(), queries.row(row).end());
    if (const HeldSlice* gains = on.weight(Role::index_query_norm))
      normalise(own, indexer.head_dim, gains, on.conventions.index_norm_epsilon);
    turn_index_heads(on, action, token.position, own);
    if (indexer.block > 1) continue;
    const auto place = std::ranges::find(keys.rows, on.output.rows[row]);
    expect_fit(place != keys.rows.end(), "a query's weights are on another rank");
    const std::span<const float> weights = keys.values.row(place - keys.rows.begin()).last(indexer.heads);
    own.insert(own.end(), weights.begin(), weights.end());
    if (indexer.keeps_keys()) on.cache(Store::index_keys, token.sequence).asked[token.position] = own;
  }
  parallel_for(queries.rows, [&](std::size_t row) {
    const Token& token = on.token(row);
    const Cache& cache = on.cache(Store::index_keys, token.sequence);
    const ConstMatrix seen = cache.entries.slice_rows(0, cache.count_up_to(token.position));
    const std::span<float> choices = on.output.values.row(row);
    std::ranges::fill(choices, -1);
    if (seen.rows == 0) return;
    if (indexer.block > 1) return choose_runs(on, indexer, asked[row], seen, choices);
    choose_entries(action, cache, token.position, asked[row], seen, choices);
  });
}

}  // namespace racktwin::emulator
