// Choosing each token's experts, and running those that this rank holds.
#include <algorithm>
#include <cmath>

#include "racktwin/emulator/rank_op.hpp"
#include "racktwin/emulator/row_math.hpp"

namespace racktwin::emulator {
namespace {

// DeepSeek-V3 ranks a group by its two best experts; without the bias, V2 ranks it by its best.
void exclude_worse_groups(std::span<float> merits, const Routing& routing) {
  const int size = static_cast<int>(merits.size()) / routing.groups;
  const int counted = std::min(size, routing.biased ? 2 : 1);
  std::vector<float> of_groups(routing.groups);
  for (int group = 0; group < routing.groups; ++group) {
    const std::span<const float> own = merits.subspan(group * size, size);
    for (const int expert : best_of(own, counted)) of_groups[group] += own[expert];
  }
  const std::vector<int> order = best_of(of_groups, routing.groups);
  for (int place = routing.top_groups; place < routing.groups; ++place) {
    std::ranges::fill(merits.subspan(order[place] * size, size), kExcluded);
  }
}

std::vector<int> choose_experts(const RankOp& on, const Experts& block, int id, std::span<const float> logits,
                                std::vector<float> merits) {
  if (const HeldSlice* table = on.weight(Role::expert_table)) {
    std::vector<int> listed;
    for (const float expert : table->matrix.row(id)) listed.push_back(static_cast<int>(expert));
    return listed;
  }
  const HeldSlice* bias = on.weight(Role::router_bias);
  // Scores may saturate where their logits still differ.
  if (bias == nullptr && block.routing.groups == 1) return best_of(logits, block.top_k);
  if (bias != nullptr) add_scaled({bias->matrix.data, merits.size()}, 1, merits);
  if (block.routing.groups > 1) exclude_worse_groups(merits, block.routing);
  return best_of(merits, block.top_k);
}

void route_token(const RankOp& on, const Experts& block, std::size_t row) {
  const Routing& routing = block.routing;
  const std::span<const float> logits = on.input(0, block.count).row(row);
  std::vector<float> scores(logits.begin(), logits.end());
  if (routing.score == Routing::Score::softmax) {
    softmax(scores, on.conventions.router_factor);
  } else {
    for (float& score : scores)
      score = routing.score == Routing::Score::sigmoid ? sigmoid(score) : std::sqrt(softplus(score));
  }
  const std::vector<int> order = choose_experts(on, block, on.token(row).id, logits, scores);
  const HeldSlice* scales = on.weight(Role::expert_scales);
  const std::span<float> route = on.output.values.row(row);
  float sum = 1e-20F;
  for (int choice = 0; choice < block.top_k; ++choice) sum += scores[order[choice]];
  for (int choice = 0; choice < block.top_k; ++choice) {
    route[choice] = static_cast<float>(order[choice]);
    route[block.top_k + choice] =
        scores[order[choice]] / (routing.normalised ? sum : 1) * static_cast<float>(routing.scale);
    if (scales != nullptr) route[block.top_k + choice] *= scales->matrix.data[order[choice]];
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

// `weights` are the slices of any gate, and of up and down.
void run_expert(const RankOp& on, bool scales_input, std::span<const Assignment> rows,
                std::span<const HeldSlice> weights) {
  const Format activations = on.program.activations;
  const Activation& input = *on.inputs[0];
  const std::size_t inner = weights[0].matrix.rows;
  Scratch tokens(rows.size(), input.values.columns);
  Scratch raised(rows.size(), (weights.size() - 1) * inner);
  Scratch activated(rows.size(), inner);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    add_scaled(input.values.row(rows[at].row), scales_input ? rows[at].weight : 1, tokens.matrix().row(at));
  }
  project(tokens.matrix(), input.format, weights.first(weights.size() - 1), activations, raised.matrix());
  round_values(raised.matrix(), activations);
  activate(on.block.nonlinearity, raised.matrix(), activated.matrix());
  round_values(activated.matrix(), activations);
  project(activated.matrix(), activations, weights.last(1), activations, tokens.matrix());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    add_scaled(tokens.matrix().row(at), scales_input ? 1 : rows[at].weight,
               on.output.values.row(rows[at].row));
  }
}

}  // namespace

void compute(const RankOp& on, const Route& action) {
  for (std::size_t row = 0; row < on.output.rows.size(); ++row) route_token(on, action.block, row);
}

void compute(const RankOp& on, const RunExperts& action) {
  const std::size_t tokens = on.input(0, on.op.width).rows;
  const ConstMatrix routes = on.inputs[1] != nullptr ? on.input(1) : on.inputs[0]->routes;
  expect_fit(routes.rows == tokens, "experts have tokens without routes");
  const auto assigned = assign_rows(on, action, routes);
  const std::size_t matrices = on.op.weights.size();
  for (std::size_t slot = 0; slot < assigned.size(); ++slot) {
    if (assigned[slot].empty() || action.block.width == 0) continue;
    run_expert(on, action.block.routing.scales_input, assigned[slot],
               std::span(on.weights).subspan(slot * matrices, matrices));
  }
}

}  // namespace racktwin::emulator
