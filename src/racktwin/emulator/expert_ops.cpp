// Choosing each token's experts, and running those that this rank holds.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

constexpr float kExcluded = -std::numeric_limits<float>::infinity();

// Every index, with the `count` of largest value first. Ties go to the lower index.
std::vector<int> best_first(std::span<const float> values, int count) {
  const auto value = [&](int index) { return std::isnan(values[index]) ? kExcluded : values[index]; };
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](int a, int b) { return value(a) != value(b) ? value(a) > value(b) : a < b; });
  return order;
}

// DeepSeek-V3 ranks a group by its two best experts; without the bias, V2 ranks it by its best.
void exclude_worse_groups(std::span<float> merits, const Routing& routing) {
  const int size = static_cast<int>(merits.size()) / routing.groups;
  const int counted = std::min(size, routing.biased ? 2 : 1);
  std::vector<float> of_groups(routing.groups);
  for (int group = 0; group < routing.groups; ++group) {
    const std::span<const float> own = merits.subspan(group * size, size);
    const std::vector<int> order = best_first(own, counted);
    for (int place = 0; place < counted; ++place) of_groups[group] += own[order[place]];
  }
  const std::vector<int> order = best_first(of_groups, routing.top_groups);
  for (int place = routing.top_groups; place < routing.groups; ++place) {
    std::ranges::fill(merits.subspan(order[place] * size, size), kExcluded);
  }
}

void route_token(const Experts& block, std::span<const float> logits, const float* bias,
                 std::span<float> route) {
  const Routing& routing = block.routing;
  std::vector<float> scores(logits.begin(), logits.end());
  if (routing.score == Routing::Score::softmax) {
    softmax(scores, 1);
  } else {
    for (float& score : scores) score = 1 / (1 + std::exp(-score));
  }
  std::vector<float> merits = scores;
  if (bias != nullptr) add_scaled({bias, merits.size()}, 1, merits);
  if (routing.groups > 1) exclude_worse_groups(merits, routing);
  const std::vector<int> order = best_first(merits, block.top_k);
  float sum = 1e-20F;
  for (int choice = 0; choice < block.top_k; ++choice) sum += scores[order[choice]];
  for (int choice = 0; choice < block.top_k; ++choice) {
    route[choice] = static_cast<float>(order[choice]);
    route[block.top_k + choice] =
        scores[order[choice]] / (routing.normalised ? sum : 1) * static_cast<float>(routing.scale);
  }
}

struct Assignment {
  std::size_t row = 0;
  float weight = 0;
};

// For each of this rank's slots.
std::vector<std::vector<Assignment>> assign_rows(const RankOp& on, const RunExperts& action,
                                                 ConstMatrix routes) {
  const ExpertSlots& slots = action.slots;
  std::vector<int> slot_of(slots.experts, -1);
  for (int slot = 0; slot < slots.per_rank; ++slot) slot_of[slots.expert_in(slot)] = slot;
  std::vector<std::vector<Assignment>> assigned(slots.per_rank);
  for (std::size_t row = 0; row < routes.rows; ++row) {
    for (int choice = 0; choice < action.block.top_k; ++choice) {
      const int expert = chosen_expert(routes.row(row), choice);
      if (slots.rank_for(expert, on.step[on.output.rows[row]].position) != slots.rank) continue;
      expect_fit(slot_of[expert] >= 0, "a token came to a rank that lacks its expert");
      assigned[slot_of[expert]].push_back({row, routes.row(row)[action.block.top_k + choice]});
    }
  }
  return assigned;
}

// `weights` are the gate, up and down slices.
void run_expert(const RankOp& on, std::span<const Assignment> rows, std::span<const HeldSlice> weights) {
  const Format activations = on.program.activations;
  const Activation& input = *on.inputs[0];
  const std::size_t inner = weights[0].matrix.rows;
  Scratch tokens(rows.size(), input.values.columns);
  Scratch raised(rows.size(), 2 * inner);
  Scratch activated(rows.size(), inner);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    std::ranges::copy(input.values.row(rows[at].row), tokens.matrix().row(at).begin());
  }
  project(tokens.matrix(), input.format, weights.first(2), activations, raised.matrix());
  round_values(raised.matrix(), activations);
  gated_activate(raised.matrix(), activated.matrix());
  round_values(activated.matrix(), activations);
  project(activated.matrix(), activations, weights.last(1), activations, tokens.matrix());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    add_scaled(tokens.matrix().row(at), rows[at].weight, on.output.values.row(rows[at].row));
  }
}

}  // namespace

void compute(const RankOp& on, const Route& action) {
  const ConstMatrix logits = on.input(0, action.block.count);
  const float* bias = on.weights.empty() ? nullptr : on.weights[0].matrix.data;
  for (std::size_t row = 0; row < logits.rows; ++row) {
    route_token(action.block, logits.row(row), bias, on.output.values.row(row));
  }
}

void compute(const RankOp& on, const RunExperts& action) {
  const std::size_t tokens = on.input(0, on.op.width).rows;
  const ConstMatrix routes = on.inputs[1] != nullptr ? on.input(1) : on.inputs[0]->routes;
  expect_fit(routes.rows == tokens, "experts have tokens without routes");
  const auto assigned = assign_rows(on, action, routes);
  const std::size_t matrices = on.op.weights.size();
  for (std::size_t slot = 0; slot < assigned.size(); ++slot) {
    if (assigned[slot].empty() || action.block.width == 0) continue;
    run_expert(on, assigned[slot], std::span(on.weights).subspan(slot * matrices, matrices));
  }
}

}  // namespace racktwin::emulator
