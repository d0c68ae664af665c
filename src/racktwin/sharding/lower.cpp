#include "racktwin/sharding/lower.hpp"

#include <span>

#include "racktwin/core/error.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/tower.hpp"
#include "racktwin/sharding/segment_builder.hpp"

namespace racktwin {
namespace {

class PassBuilder {
 public:
  PassBuilder(const Model& model, const Layout& layout, Rank rank, const LoweringOptions& options)
      : model_(model), layout_(layout), rank_(rank), options_(options) {}

  void embed(bool borrowed) {
    SegmentBuilder builder = for_own_tensors();
    const Value embedded = add_embedding(builder, borrowed);
    if (model_.residual_streams > 1)
      builder.pointwise(Pointwise::Kind::repeat, embedded, kNothing, builder.residual_width);
    append(builder.finish());
  }

  // A draft layer starts from the last hidden state, beside the embedding of the token that followed it.
  void join_draft_input() {
    SegmentBuilder builder = for_own_tensors();
    const Value embedded = add_embedding(builder, layout_.pp == 1);
    builder.add({Linear{},
                 Work::projections,
                 {embedded, kResidual},
                 builder.residual_rows(),
                 model_.hidden,
                 {builder.whole(Role::draft_input)}});
    append(builder.finish());
  }

  // Across the cut before `layer`. An indexer's choice goes too, if the next attention reuses it.
  void relay(Relay::Direction direction, int layer) {
    SegmentBuilder builder = for_own_tensors();
    const bool sends = direction == Relay::Direction::to_next_stage;
    const auto pass_on = [&](Value value, Rows rows, int width) {
      return builder.add({Relay{direction}, Work::communication, {value, kNothing}, rows, width});
    };
    const auto next = std::ranges::find_if(model_.blocks, [&](const Block& block) {
      return block.layer >= layer && indexer_of(block.shape).top_k > 0;
    });
    const bool reuses = next != model_.blocks.end() && indexer_of(next->shape).reused;
    for (const Op& op : reuses ? ops_of(*next, false) : std::vector<Op>()) {
      if (op.action != Action(View{.recalls = Carried::choices})) continue;
      builder.keep(pass_on(sends ? builder.add(op) : kNothing, op.rows, op.width), Carried::choices);
    }
    pass_on(sends ? kResidual : kNothing, Rows::local, builder.residual_width);
    append(builder.finish());
  }

  void blocks(std::span<const Block> all, Range layers) {
    std::vector<Visit> lowered;
    for (int index = 0; index < std::ssize(all); ++index) {
      const Block& block = all[index];
      if (block.layer < layers.begin || block.layer >= layers.end) continue;
      const auto twin = std::ranges::find_if(lowered, [&](const Visit& each) {
        return all[each.block].shape == block.shape && all[each.block].formats == block.formats &&
               has_experts_beside(all, each.block) == has_experts_beside(all, index);
      });
      if (twin != lowered.end()) {
        visit(twin->segment, index);
      } else {
        lowered.push_back({append(ops_of(block, has_experts_beside(all, index)), index), index});
      }
    }
  }

  void head(bool borrowed) {
    SegmentBuilder builder = for_own_tensors();
    Value wanted = options_.for_training ? kResidual : builder.take_rows(kResidual, Rows::sampled);
    if (model_.residual_streams > 1) {
      wanted = builder.add({Pointwise{Pointwise::Kind::join_streams},
                            Work::pointwise,
                            {wanted, kNothing},
                            builder.rows_of(wanted),
                            model_.hidden,
                            builder.wholes({Role::stream_mix, Role::stream_bias})});
    }
    const Value normed = builder.norm(wanted, Role::final_norm, {0, model_.hidden});
    WeightSlice weights = builder.outputs(model_.tied_embeddings ? Role::embedding : Role::head,
                                          share_of(head_rows(), layout_.tp, rank_.tp));
    weights.borrowed = borrowed;
    if (options_.for_training) {
      builder.linear(builder.gather_rows(normed, Group::tensor, Rows::local), {weights}, Work::head);
    } else {
      builder.gather_columns(builder.linear(normed, {weights}, Work::head), Group::tensor, head_rows());
    }
    append(builder.finish());
  }

  Pass finish() { return std::move(pass_); }

 private:
  Range own_vocabulary() const { return share_of(model_.vocabulary, layout_.tp, rank_.tp); }
  int head_rows() const { return model_.draft_vocabulary > 0 ? model_.draft_vocabulary : model_.vocabulary; }

  SegmentBuilder for_own_tensors() const {
    return {model_.hidden,
            model_.residual_streams,
            layout_,
            rank_,
            options_,
            {{Role::embedding, model_.vocabulary, model_.hidden},
             {Role::head, head_rows(), model_.hidden},
             {Role::final_norm, model_.hidden, 1},
             {Role::stream_mix, model_.residual_streams, model_.residual_streams * model_.hidden},
             {Role::stream_bias, model_.residual_streams + 1, 1},
             {Role::draft_input, model_.hidden, std::max(2, model_.joined_states) * model_.hidden}},
            model_.formats};
  }

  Value add_embedding(SegmentBuilder& builder, bool borrowed) const {
    WeightSlice table = builder.outputs(Role::embedding, own_vocabulary());
    table.borrowed = borrowed;
    const Value part =
        builder.add({Embed{}, Work::pointwise, {kNothing, kNothing}, Rows::local, model_.hidden, {table}});
    return builder.all_reduce(part, Group::tensor);
  }

  std::vector<Op> ops_of(const Block& block, bool leaves_result) const {
    return block_ops({model_.hidden, model_.residual_streams, layout_, rank_, options_,
                      tensors_of(block.shape, model_), block.formats},
                     block.shape, leaves_result);
  }

  int append(std::vector<Op> ops, int block = Visit::kNoBlock) {
    pass_.segments.push_back({std::move(ops)});
    const int segment = static_cast<int>(pass_.segments.size()) - 1;
    visit(segment, block);
    return segment;
  }

  void visit(int segment, int block) {
    ++pass_.segments[segment].repeats;
    pass_.visits.push_back({segment, block});
  }

  const Model& model_;
  const Layout& layout_;
  Rank rank_;
  const LoweringOptions& options_;
  Pass pass_;
};

Pass forward_pass(const Model& model, const Layout& layout, Rank rank, const LoweringOptions& options) {
  PassBuilder pass(model, layout, rank, options);
  const Range layers = share_of(model.layers(), layout.pp, rank.pp);
  if (rank.pp == 0) {
    pass.embed(false);
  } else {
    pass.relay(Relay::Direction::from_previous_stage, layers.begin);
  }
  pass.blocks(model.blocks, layers);
  if (rank.pp == layout.pp - 1) {
    pass.head(model.tied_embeddings && layout.pp == 1);
  } else {
    pass.relay(Relay::Direction::to_next_stage, layers.end);
  }
  return pass.finish();
}

// Another checkpoint is split as its target is, if its heads allow that; or else each tensor rank has it
// whole.
Pass drafter_pass(const Model& drafter, Layout layout, Rank rank, const LoweringOptions& options) {
  if (!splits_heads(drafter.blocks, layout.tp)) {
    layout = {};
    rank = {};
  }
  layout.dcp = usable_dcp(drafter, layout, layout.dcp);
  PassBuilder pass(drafter, layout, rank, options);
  const bool is_head = drafter.joined_states > 0;
  if (is_head) {
    pass.join_draft_input();
  } else {
    pass.embed(false);
  }
  pass.blocks(drafter.blocks, {0, drafter.layers()});
  pass.head(is_head ? drafter.draft_vocabulary == 0 : drafter.tied_embeddings);
  return pass.finish();
}

// A model without a draft layer is given one like its own last layer.
Pass draft_pass(const Model& model, const Layout& layout, Rank rank, const LoweringOptions& options) {
  if (model.drafter) return drafter_pass(*model.drafter, layout, rank, options);
  PassBuilder pass(model, layout, rank, options);
  pass.join_draft_input();
  if (model.draft_blocks.empty()) {
    pass.blocks(model.blocks, {model.layers() - 1, model.layers()});
  } else {
    pass.blocks(model.draft_blocks, {0, model.draft_blocks.back().layer + 1});
  }
  pass.head(true);
  return pass.finish();
}

}  // namespace

Program lower(const Model& model, const Layout& layout, Rank rank, const LoweringOptions& options) {
  if (const std::string obstacle = layout_obstacle(model, layout); !obstacle.empty())
    throw InputError("{}", obstacle);
  const bool drafts = options.with_draft && rank.pp == layout.pp - 1;
  const bool sees = options.with_vision && model.vision && rank.pp == 0;
  const std::int64_t small =
      (rank.pp == 0 ? model.small_parameters : 0) + (sees ? model.vision->small_parameters : 0);
  return {.layout = layout,
          .rank = rank,
          .activations = options.activations,
          .cache = options.cache,
          .forward = forward_pass(model, layout, rank, options),
          .draft = drafts ? draft_pass(model, layout, rank, options) : Pass{},
          .vision = sees ? vision_pass(*model.vision, layout.tp, rank, options) : Pass{},
          .drafts_at_once = (model.drafter ? *model.drafter : model).drafts_at_once,
          .small_weights = static_cast<double>(small) * bytes_per_element(Format::bf16)};
}

std::vector<Program> lower_stages(const Model& model, const Layout& layout, const LoweringOptions& options) {
  std::vector<Program> stages;
  stages.reserve(layout.pp);
  for (int stage = 0; stage < layout.pp; ++stage)
    stages.push_back(lower(model, layout, {.pp = stage}, options));
  return stages;
}

}  // namespace racktwin
