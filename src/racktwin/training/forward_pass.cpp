#include "racktwin/training/forward_pass.hpp"

#include "racktwin/model/parts.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin::training {
namespace {

template <typename Kind>
bool is(const Op& op) {
  return std::holds_alternative<Kind>(op.action);
}

// `twin` is the same op on the last tensor rank: if its weights are the same, the ranks repeat each other.
void split_along_sequence(std::vector<Op>& ops, const std::vector<Op>& twins) {
  const auto is_split = [&](Value input) { return input < 0 || ops[input].rows == Rows::share; };
  for (std::size_t index = 0; index < ops.size(); ++index) {
    Op& op = ops[index];
    if (op.rows == Rows::routed) continue;
    const bool by_row = is<Norm>(op) || is<Pointwise>(op) || is<Linear>(op) || is<Route>(op);
    const bool repeated =
        by_row && op.weights == twins[index].weights && std::ranges::all_of(op.inputs, is_split);
    const bool joins = is<Communicate>(op) || is<TakeRows>(op) || is<Exchange>(op);
    op.rows = repeated || joins ? Rows::share : Rows::local;
  }
}

ForwardSegment::Kind kind_of(const std::vector<Op>& ops) {
  if (is<Embed>(ops.front())) return ForwardSegment::Kind::embedding;
  const bool has_head = std::ranges::find(ops, Work::head, &Op::work) != ops.end();
  return has_head ? ForwardSegment::Kind::head : ForwardSegment::Kind::block;
}

// Returns the index of the first.
int add_segments(ForwardPass& forward, Pass& pass, const Pass& twin) {
  const int first = static_cast<int>(forward.segments.size());
  for (std::size_t index = 0; index < pass.segments.size(); ++index) {
    std::vector<Op>& ops = pass.segments[index].ops;
    split_along_sequence(ops, twin.segments[index].ops);
    forward.segments.push_back({kind_of(ops), std::move(ops)});
  }
  return first;
}

}  // namespace

ForwardPass forward_pass(const Task& task, int tp) {
  Model model = task.model;
  set_every_format(model, Format::bf16);
  set_format(model, "weights", {task.precision});
  // Two lanes with whole experts are the smallest layout that lowers to an exchange.
  const Layout layout{.tp = tp, .dp = 2, .ep = expert_count(model) > 0 ? 2 * tp : 1};
  const LoweringOptions options{.with_draft = task.with_mtp};
  Program program = lower(model, layout, {}, options);
  const Program twin = lower(model, layout, {.tp = tp - 1}, options);

  ForwardPass forward;
  forward.units.resize(model.layers() + 2);
  add_segments(forward, program.forward, twin.forward);
  forward.units.front() = {program.forward.visits.front().segment};
  forward.units.back() = {program.forward.visits.back().segment};
  for (const Visit& visit : program.forward.visits) {
    if (visit.block != Visit::kNoBlock)
      forward.units[model.blocks[visit.block].layer + 1].push_back(visit.segment);
  }
  const int first_draft = add_segments(forward, program.draft, twin.draft);
  for (const Visit& visit : program.draft.visits) forward.units.back().push_back(first_draft + visit.segment);
  return forward;
}

}  // namespace racktwin::training
