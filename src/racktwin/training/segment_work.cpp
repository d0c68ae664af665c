// The backward pass of each forward op:
//
//   product         one product for the input's gradient and one for the weights'; keeps its input
//   attention       its backward kernel; keeps Q, K, V and the result. K and V go round the context ring
//   norm, pointwise reads the result's gradient and the input, and writes the input's gradient
//   all-reduce      a reduce-scatter and an all-gather, and backward their transposes
//   exchange        the opposite exchange
#include "racktwin/training/segment_work.hpp"

#include <cmath>

#include "racktwin/core/text.hpp"
#include "racktwin/training/placement.hpp"

namespace racktwin::training {
namespace {

constexpr Bytes kActivation{2};  // BF16
constexpr Bytes kWide{4};        // FP32
constexpr Flops kMultiplyAdd{2};

class Deriver {
 public:
  Deriver(const Machine& machine, const Task& task, const Split& split, const ForwardSegment& segment,
          std::vector<std::string>* assumptions)
      : machine_(machine),
        task_(task),
        split_(split),
        seating_(split, machine.system.gpus_per_domain()),
        segment_(segment),
        assumptions_(assumptions),
        local_(split.micro_batch * std::ceil(1.0 * task.sequence_length / split.cp)),
        share_(std::ceil(local_ / split.tp)),
        is_saved_(segment.ops.size()) {}

  SegmentWork derive() {
    work_.is_block = segment_.kind == ForwardSegment::Kind::block;
    work_.input = share_ * width_of(kResidual) * kActivation;
    for (const Op& op : segment_.ops) {
      std::visit([&](const auto& action) { add(op, action); }, op.action);
      if (!std::holds_alternative<RunExperts>(op.action)) count_dense_weights(op);
    }
    return work_;
  }

 private:
  double rows_of(const Op& op) const { return op.rows == Rows::share ? share_ : local_; }
  double rows_of(Value value) const { return value < 0 ? share_ : rows_of(segment_.ops[value]); }
  double width_of(Value value) const {
    if (value == kNothing) return 0;
    return value == kResidual ? task_.model.hidden * task_.model.residual_streams : segment_.ops[value].width;
  }
  bool is_frozen() const { return task_.lora_rank > 0; }

  void note(std::string_view assumption) {
    if (assumptions_ != nullptr) add_once(*assumptions_, assumption);
  }

  void stream(PassWork& pass, Seconds PassWork::* part, Bytes traffic) const {
    const KernelCost cost = machine_.kernels.stream(traffic);
    pass.*part += cost.time;
    pass.memory_bound += cost.memory_bound;
  }

  void transfer(PassWork& pass, Seconds PassWork::* part, const TransferCost& cost) {
    pass.*part += cost.time;
    pass.wire_bound += cost.wire_bound;
    note(cost.assumption);
  }

  // A gather and a scatter of `size`, one in each pass.
  void gather_and_scatter(Seconds PassWork::* part, Bytes size, GroupSpan group) {
    for (const Collective op : {Collective::all_gather, Collective::reduce_scatter}) {
      const TransferCost cost = machine_.fabric.collective(op, size, group, Caller::nccl);
      transfer(work_.forward, part, cost);
      transfer(work_.backward, part, cost);
    }
  }

  void product(PassWork& pass, GemmShape shape, bool of_experts) {
    const bool is_narrow = shape.weights.format != Format::bf16;
    // The tensor cores take MXFP8 at FP8's rate; what its scales cost is fitted.
    if (shape.weights.format == Format::mxfp8) shape.weights.format = Format::fp8;
    const KernelCost cost = machine_.kernels.gemm(shape);
    (of_experts ? pass.expert_products : pass.products) += cost.time - cost.passes;
    (of_experts ? pass.expert_bound : pass.product_bound) += cost.arithmetic_bound;
    if (is_narrow) (of_experts ? pass.narrow_expert_bound : pass.narrow_bound) += cost.arithmetic_bound;
    pass.memory_bound += cost.memory_bound;
    note(cost.assumption);
  }

  void multiply(const GemmShape& shape, bool of_experts, bool learns) {
    const auto [rows, outputs, inputs, format, copies] = shape;
    product(work_.forward, shape, of_experts);
    product(work_.backward, {rows, inputs, outputs, format, copies}, of_experts);
    const int depth = static_cast<int>(std::clamp(rows, 1.0, 1e9));
    if (learns) product(work_.backward, {1.0 * outputs, inputs, depth, format, copies}, of_experts);
    work_.model_flops += kMultiplyAdd * ((learns ? 3.0 : 2.0) * copies * rows * outputs * inputs);
    if (format.format == Format::bf16) return;
    // Inputs and gradients are cast once along each axis.
    const Bytes cast = (kActivation + 2 * bytes_per_element(format.format)) * (rows * copies);
    stream(work_.forward, &PassWork::pointwise, cast * inputs);
    stream(work_.backward, &PassWork::pointwise, cast * outputs);
  }

  // Adapters go on the blocks' dense products.
  void multiply_dense(const GemmShape& shape) {
    multiply(shape, false, !is_frozen());
    if (!is_frozen() || !work_.is_block) return;
    multiply({shape.rows, task_.lora_rank, shape.inputs}, false, true);
    multiply({shape.rows, shape.outputs, task_.lora_rank}, false, true);
    const double adapter = task_.lora_rank * (1.0 * shape.inputs + shape.outputs);
    work_.dense_weights += adapter;
    work_.dense_learning += adapter;
  }

  void count_dense_weights(const Op& op) {
    for (const WeightSlice& slice : op.weights) {
      const auto elements = static_cast<double>(slice.elements());
      if (slice.borrowed) {
        if (slice.role == Role::embedding) work_.tied_weights += elements;
        continue;
      }
      work_.dense_weights += elements;
      if (!is_frozen()) work_.dense_learning += elements;
    }
  }

  void keep(Bytes size, bool is_cheap) {
    work_.saved += size;
    if (is_cheap) work_.cheap_saved += size;
  }

  // A value that tensor ranks gather is kept in shares, and gathered again behind the backward products.
  void save(Value value, Bytes element) {
    if (value >= 0 && is_saved_[value]) return;
    if (value >= 0) is_saved_[value] = true;
    keep(rows_of(value) * width_of(value) * element, value >= 0 && is_cheap(segment_.ops[value]));
  }

  static bool is_cheap(const Op& op) {
    return std::holds_alternative<Norm>(op.action) || std::holds_alternative<Pointwise>(op.action) ||
           std::holds_alternative<TakeRows>(op.action);
  }

  void elementwise(Seconds PassWork::* part, double read, double written, bool repeated) {
    stream(work_.forward, part, (read + written) * kActivation);
    if (repeated) stream(work_.cheap, part, (read + written) * kActivation);
    stream(work_.backward, part, (2 * read + written) * kActivation);
  }

  void add(const Op& op, const Embed& /*embed*/) {
    elementwise(&PassWork::pointwise, local_ * op.width, local_ * op.width, false);
  }

  void add(const Op& op, const Norm& /*norm*/) {
    elementwise(&PassWork::pointwise, rows_of(op) * op.width, rows_of(op) * op.width, true);
    save(op.inputs[0], kActivation);
  }

  void add(const Op& op, const Pointwise& pointwise) {
    const double written = rows_of(op) * op.width;
    if (pointwise.kind == Pointwise::Kind::add) {
      stream(work_.forward, &PassWork::pointwise, 3 * written * kActivation);
      stream(work_.backward, &PassWork::pointwise, 3 * written * kActivation);
      return;
    }
    const double inputs = pointwise.kind == Pointwise::Kind::activate ? 1 : 2;
    elementwise(&PassWork::pointwise, inputs * written, written, true);
    save(op.inputs[0], kActivation);
  }

  void add(const Op& op, const Linear& /*linear*/) {
    const WeightSlice& first = op.weights.front();
    const GemmShape shape{rows_of(op), op.width, first.inputs.size(), first.format};
    multiply_dense(shape);
    save(op.inputs[0], bytes_per_element(first.format.format));
    if (first.role == Role::query_up) product(work_.cheap, shape, false);
    if (op.work != Work::head) return;
    // The loss: a softmax over each rank's own logits, whose result is the gradient.
    elementwise(&PassWork::pointwise, 2 * local_ * op.width, local_ * op.width, false);
    keep(local_ * op.width * kWide, false);
  }

  // Rotation, and any norms, of queries and keys.
  void add(const Op& op, const WriteCache& /*write*/) {
    const double elements = local_ * width_of(op.inputs[0]);
    elementwise(&PassWork::pointwise, elements, elements, false);
  }

  // A context rank has pieces from both ends of the sequence, so its mean query sees half of it.
  Sequences sequences() const {
    const double queries = local_ / split_.micro_batch;
    return {1.0 * split_.micro_batch, queries, std::max(0.0, task_.sequence_length - queries) / 2};
  }

  void mix(const KernelCost& cost, Seconds PassWork::* part = &PassWork::attention,
           bool has_backward = true) {
    for (PassWork* pass : {&work_.forward, &work_.backward}) {
      if (pass == &work_.backward && !has_backward) continue;
      pass->*part += cost.time - cost.passes + cost.floor * (split_.cp - 1);
      pass->attention_bound += cost.arithmetic_bound;
      pass->memory_bound += cost.memory_bound;
    }
    work_.model_flops += cost.arithmetic_bound * machine_.system.gpu.bf16 * (has_backward ? 3 : 1);
    note(cost.assumption);
  }

  // K and V go round forward, and again backward with their gradients. Each hop's result is added up.
  void ring(double key_value_width, double result_width) {
    if (split_.cp == 1) return;
    const Bytes all = local_ * split_.cp * key_value_width * kActivation;
    const TransferCost round =
        machine_.fabric.collective(Collective::all_gather, all, seating_.context, Caller::nccl);
    for (PassWork* pass : {&work_.forward, &work_.backward, &work_.backward}) {
      transfer(*pass, &PassWork::context, round);
      stream(*pass, &PassWork::pointwise, (split_.cp - 1) * local_ * result_width * 3 * kActivation);
    }
  }

  void attend(const Op& op, double query_width, double key_value_width, bool is_cheap_to_expand) {
    ring(key_value_width, op.width);
    keep(local_ * (query_width + key_value_width) * kActivation, is_cheap_to_expand);
  }

  void add_mixer(const Op& op, const Attention& block) {
    mix(machine_.kernels.attention(Phase::prefill, {sequences(), block.heads, block.kv_heads, block.head_dim,
                                                    block.head_dim, block.window}));
    attend(op, op.width, 2.0 * block.kv_heads * block.head_dim, false);
  }

  void add_mixer(const Op& op, const LatentAttention& block) {
    const WeightSlice& up = op.weights.front();
    const GemmShape expansion{local_, up.outputs.size(), up.inputs.size(), up.format};
    multiply_dense(expansion);
    product(work_.cheap, expansion, false);
    const int key_dim = block.nope_dim + block.rope_dim;
    const double expanded = 1.0 * block.heads * (key_dim + block.value_dim);
    elementwise(&PassWork::pointwise, local_ * expanded, local_ * expanded, true);
    if (block.indexer.top_k > 0) {
      const LatentShape entries{sequences(), block.heads, block.kv_rank + block.rope_dim, block.kv_rank};
      mix(machine_.kernels.sparse_attention(Phase::prefill, {entries, 0, 1, block.indexer.top_k}));
    } else {
      mix(machine_.kernels.attention(Phase::prefill,
                                     {sequences(), block.heads, block.heads, key_dim, block.value_dim}));
    }
    attend(op, 1.0 * block.heads * key_dim, expanded, true);
  }

  void add_mixer(const Op& op, const CompressedAttention& block) {
    const LatentShape entries{sequences(), block.heads, block.head_dim, block.head_dim};
    mix(machine_.kernels.sparse_attention(Phase::prefill,
                                          {entries, block.window, block.ratio, block.indexer.top_k}));
    attend(op, op.width, block.head_dim, false);
  }

  void add_mixer(const Op& op, const Recurrent& block) {
    mix(machine_.kernels.scan(Phase::prefill, {sequences(), block}), &PassWork::recurrence);
    save(op.inputs[0], kActivation);
  }

  void add(const Op& op, const Mix& action) {
    std::visit([&](const auto& block) { add_mixer(op, block); }, action.shard);
    save(static_cast<Value>(&op - segment_.ops.data()), kActivation);
  }

  void add(const Op& /*op*/, const Select& select) {
    mix(machine_.kernels.index(Phase::prefill, {sequences(), select.indexer, select.ratio}),
        &PassWork::attention, false);
  }

  void add(const Op& /*op*/, const Route& route) {
    const double scores = share_ * route.block.count * (kWide / kActivation);
    elementwise(&PassWork::routing, scores, scores, false);
  }

  // Routing is balanced, so each expert gets an equal part of its group's rows.
  void add(const Op& op, const RunExperts& run) {
    const int own = divide_up(run.block.count, split_.ep);
    const double each = share_ * run.block.top_k * split_.expert_ranks() / run.block.count;
    const double rows = each * own;
    const int inner = divide_up(run.block.width, split_.etp);
    const int raised = (run.block.gated ? 2 : 1) * inner;
    const WeightFormat format = op.weights.front().format;
    multiply({each, raised, op.width, format, own}, true, !is_frozen());
    multiply({each, op.width, inner, format, own}, true, !is_frozen());
    elementwise(&PassWork::routing, rows * raised, rows * inner, true);
    // Sorting the rows by expert, and back.
    for (PassWork* pass : {&work_.forward, &work_.backward})
      stream(*pass, &PassWork::routing, 2 * (rows + share_) * op.width * kActivation);
    gather_and_scatter(&PassWork::exchange, rows * op.width * kActivation, seating_.expert_tensor);

    const Bytes narrow = bytes_per_element(format.format);
    keep(rows * (op.width * narrow + raised * kActivation), false);
    keep(rows * inner * narrow, true);
    const double weights = 1.0 * own * op.width * (raised + inner);
    work_.expert_weights += weights;
    if (!is_frozen()) work_.expert_learning += weights;
    work_.local_experts = own;
  }

  void add(const Op& op, const Exchange& exchange) {
    const ExpertExchange shape{seating_.expert, share_, op.width * kActivation, exchange.top_k};
    const bool dispatches = exchange.direction == Exchange::Direction::dispatch;
    transfer(dispatches ? work_.forward : work_.backward, &PassWork::exchange,
             machine_.fabric.dispatch(shape));
    transfer(dispatches ? work_.backward : work_.forward, &PassWork::exchange,
             machine_.fabric.combine(shape));
  }

  // The gathers of the experts' rows and of the logits fall away, since what follows them is split too. The
  // head's stands for the gather of its input.
  void add(const Op& op, const Communicate& action) {
    if (action.collective == Collective::all_reduce || segment_.kind == ForwardSegment::Kind::head) {
      const double width = std::min(op.width, task_.model.hidden);
      gather_and_scatter(&PassWork::tensor, local_ * width * kActivation, seating_.tensor);
    }
  }

  // TakeRows moves nothing, and one stage without context ranks has no Merge or Relay.
  void add(const Op& /*op*/, const auto& /*action*/) {}

  const Machine& machine_;
  const Task& task_;
  const Split& split_;
  Seating seating_;
  const ForwardSegment& segment_;
  std::vector<std::string>* assumptions_;
  double local_;  // rows on each tensor rank
  double share_;  // and where they are split along the sequence
  std::vector<bool> is_saved_;
  SegmentWork work_;
};

}  // namespace

std::vector<SegmentWork> derive_work(const Machine& machine, const Task& task, const ForwardPass& forward,
                                     const Split& split, std::vector<std::string>* assumptions) {
  std::vector<SegmentWork> work;
  work.reserve(forward.segments.size());
  for (const ForwardSegment& segment : forward.segments)
    work.push_back(Deriver(machine, task, split, segment, assumptions).derive());
  return work;
}

}  // namespace racktwin::training
