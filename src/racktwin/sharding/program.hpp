#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "racktwin/hardware/group.hpp"
#include "racktwin/model/blocks.hpp"
#include "racktwin/sharding/layout.hpp"
#include "racktwin/sharding/slices.hpp"

// A Program is the ops that one rank runs for one step. Cost prices it and the emulator computes it; neither
// knows how a model is sharded. Every value is a matrix with a row for each token, and the batch is symbolic.
namespace racktwin {

// Which tokens a value has rows for.
enum class Rows {
  local,    // those of this lane's batch that this context rank owns (context_owner); equal on all tp ranks
  share,    // share_of(local, tp, rank.tp)
  lane,     // the local rows of the context group, in member order
  worker,   // the local rows of the data group, in member order
  routed,   // what Dispatch brought here
  sampled,  // the local rows whose logits are wanted

  decoding,    // the local rows of sequences that decode
  prefilling,  // the other local rows
  own_prefix,  // of the tokens that the prefilling sequences had before this step, those in this rank's cache
  prefix,      // the own_prefix rows of the cache group, in member order

  merged,  // in a vision tower, whose local rows are patches: the tokens that those become
};

// Where a step's time goes, for reports.
enum class Work { attention, projections, experts, head, pointwise, communication };
inline constexpr std::array kWorkNames = {"attention", "projections", "experts",
                                          "head",      "pointwise",   "communication"};
inline constexpr std::size_t kWorkKinds = kWorkNames.size();

// What a segment leaves for later ones, beside its output.
enum class Carried { nothing, choices, dense_result };

// The rows of weights[0] for each token, or an image's in its placeholder's stead; zeros for a token outside
// the slice.
struct Embed {
  friend bool operator==(const Embed&, const Embed&) = default;
};

// The rows of weights[0] that each token's id or n-grams choose, side by side; zeros for those outside the
// slice.
struct LookUp {
  Lookup block;
  friend bool operator==(const LookUp&, const LookUp&) = default;
};

// The pixels of each patch.
struct TakePatches {
  friend bool operator==(const TakePatches&, const TakePatches&) = default;
};

// Adds its position to each patch, and normalises it. Those weights are among Program::small_weights.
struct PlacePatches {
  friend bool operator==(const PlacePatches&, const PlacePatches&) = default;
};

// Lays neighbouring patches side by side, or pools them, into Rows::merged.
struct JoinPatches {
  friend bool operator==(const JoinPatches&, const JoinPatches&) = default;
};

// Hyper-connections. `read` weighs the residual's streams into one. `write` mixes the streams of its first
// input, and adds the second to each.
struct MixStreams {
  enum class Side { read, write };
  Side side = Side::read;
  int streams = 1;
  friend bool operator==(const MixStreams&, const MixStreams&) = default;
};

// RMS norm of these columns of the input.
struct Norm {
  Range columns;
  friend bool operator==(const Norm&, const Norm&) = default;
};

// RMS norms of vectors that `parts` tensor ranks hold in equal pieces. The second input has each one's mean
// square, in its span's slot. There is a weight for each span, and the other columns pass.
struct SplitNorm {
  struct Span {
    Range columns;
    int slot = 0;
    friend bool operator==(const Span&, const Span&) = default;
  };
  std::array<Span, 2> spans;
  int parts = 1;
  friend bool operator==(const SplitNorm&, const SplitNorm&) = default;
};

// The input times each of the op's weights, side by side.
struct Linear {
  int groups = 1;  // each of so many runs of the outputs reads its own run of the input's columns
  friend bool operator==(const Linear&, const Linear&) = default;
};

struct Pointwise {
  enum class Kind {
    add,             // times the weight, if there is one
    activate,        // of the input
    gated_activate,  // activation of the input's left half, times its right half
    sigmoid_gate,  // the first input, times the sigmoid of the second one's last columns, or of its only one
    // As that, with an RMS norm of each `run` of columns before the gate, or after it.
    normed_sigmoid_gate,
    normed_silu_gate,
    silu_gate_normed,
    match,         // the mean, over the first input's runs, of their scaled products with the second input
    repeat,        // the input, once for each stream
    join_streams,  // their weighted sum
  };
  Kind kind = Kind::add;
  int run = 0;
  friend bool operator==(const Pointwise&, const Pointwise&) = default;
};

// Keeps the input's rows that are among the op's own: `share` or `sampled`.
struct TakeRows {
  friend bool operator==(const TakeRows&, const TakeRows&) = default;
};

// Those rows of the inputs that are among the op's own, from this column on. They stay where they lie, so no
// kernel runs.
struct View {
  int first_column = 0;
  Carried recalls = Carried::nothing;  // in place of any input
  friend bool operator==(const View&, const View&) = default;
};

// Any block that mixes tokens, cut down to this rank's heads.
using MixerShard = std::variant<Attention, LatentAttention, CompressedAttention, Recurrent>;

// Normalises and rotates queries and keys, appends its share of the keys' tokens to this rank's cache, and
// gives the queries. The first input starts with the queries. The second, or else the first, has each
// token's cache entry from `entry_column` on: [k | v], a latent one, or [kv | what the compressor takes].
struct WriteCache {
  MixerShard shard;
  CacheShare share;
  int entry_column = 0;
  bool takes_squares = false;  // the second input is instead the mean squares of the queries and the keys
  friend bool operator==(const WriteCache&, const WriteCache&) = default;
};

// Copies entries out of the cache's pages, once its input has written this step's.
struct ReadCache {
  friend bool operator==(const ReadCache&, const ReadCache&) = default;
};

// Chooses the cache entries that Mix reads, or runs of them. Its inputs are the queries, and each token's
// [key | gate of its pool | weight of each head]. Over a share of a cache, their scores follow the choices.
struct Select {
  Indexer indexer;
  int ratio = 1;
  CacheShare share;
  int overlap = 0;  // above 0 where keys are compressed as CompressedAttention's entries are
  friend bool operator==(const Select&, const Select&) = default;
};

// Attends over this rank's cache, or advances its recurrent state. Over a share of a cache, each head's
// log-sum-exp follows the heads' outputs. With Rows::prefilling it attends over its second input, the
// gathered prefix, and this step's entries. Latent attention holds kv_up, unless it stands between two Folds.
struct Mix {
  MixerShard shard;
  CacheShare share;
  Range sunk;  // the heads whose sinks this rank counts

  bool is_partial() const { return share.parts > 1; }
  friend bool operator==(const Mix&, const Mix&) = default;
};

// Multiplies each head by its part of kv_up: queries into the latents' space, or results out of it.
struct Fold {
  enum class Side { queries, results };
  Side side = Side::queries;
  LatentAttention shard;
  friend bool operator==(const Fold&, const Fold&) = default;
};

// Weighs the partial outputs of the context group, which lie side by side, by their log-sum-exp.
struct Merge {
  int heads = 0;
  int parts = 0;
  friend bool operator==(const Merge&, const Merge&) = default;
};

// Weighs this rank's partial outputs by the log-sum-exps of the cache group, which lie side by side in the
// second input. The group's results then add up to the whole.
struct Weigh {
  int heads = 0;
  CacheShare share;
  friend bool operator==(const Weigh&, const Weigh&) = default;
};

// From the router's logits to each token's experts and their weights.
struct Route {
  Experts block;
  friend bool operator==(const Route&, const Route&) = default;
};

// Inputs: tokens and their routes, or what Dispatch brought. For each row, the weighted sum over those of its
// experts that slots.rank_for puts here. `block.width` is this rank's part.
struct RunExperts {
  Experts block;
  ExpertSlots slots;
  friend bool operator==(const RunExperts&, const RunExperts&) = default;
};

// Over the stage group, where expert rank e is member e. Dispatch takes tokens and routes, and sends each
// token once to each rank with any of its experts. Combine takes results and the same routes, sends the
// results back, and sums them in rank order.
struct Exchange {
  enum class Direction { dispatch, combine };
  Direction direction = Direction::dispatch;
  ExpertSlots slots;
  int top_k = 0;
  Format format = Format::bf16;
  friend bool operator==(const Exchange&, const Exchange&) = default;
};

// all_gather joins the members' rows, and reduce_scatter gives each member the sum for its own; both work on
// columns instead if the op's rows are its input's. alltoall sends each member its own rows, which it lays
// side by side.
struct Communicate {
  Collective collective = Collective::all_reduce;
  Group group = Group::tensor;
  // The whole buffer, whose size is nccl-tests' size.
  Rows whole_rows = Rows::local;
  int whole_width = 0;
  // An all-reduce then sums the ranks' terms of these mean squares, in place of the input itself.
  std::optional<SplitNorm> squares;
  friend bool operator==(const Communicate&, const Communicate&) = default;
};

// The residual stream, or what is carried beside it, between ranks that differ only in their stage.
struct Relay {
  enum class Direction { to_next_stage, from_previous_stage };
  Direction direction = Direction::to_next_stage;
  friend bool operator==(const Relay&, const Relay&) = default;
};

using Action = std::variant<Embed, Norm, Linear, Pointwise, TakeRows, View, WriteCache, ReadCache, Select,
                            Mix, Fold, Merge, Weigh, Route, RunExperts, Exchange, Communicate, Relay, LookUp,
                            TakePatches, JoinPatches, MixStreams, PlacePatches, SplitNorm>;

// An op's index in its segment, which names its output.
using Value = int;
inline constexpr Value kResidual = -1;  // the output of the segment before
inline constexpr Value kNothing = -2;

struct Op {
  Action action;
  Work work = Work::pointwise;
  std::array<Value, 2> inputs = {kNothing, kNothing};
  Rows rows = Rows::local;
  int width = 0;
  std::vector<WeightSlice> weights;
  Carried keeps = Carried::nothing;  // its output, under this name

  friend bool operator==(const Op&, const Op&) = default;
};

// One distinct block, or a stage's entry or exit. Its output is that of its last op.
struct Segment {
  std::vector<Op> ops;
  int repeats = 0;
};

// One run of a segment.
struct Visit {
  static constexpr int kNoBlock = -1;

  int segment = 0;
  int block = kNoBlock;  // in Model::blocks, or the draft's or the tower's: whose weights and cache
};

struct Pass {
  std::vector<Segment> segments;
  std::vector<Visit> visits;
};

// The ranks of a stage have the same ops in the same order, and differ only in their slices.
struct Program {
  Layout layout;
  Rank rank;
  Format activations = Format::bf16;
  Format cache = Format::bf16;
  Pass forward;  // ends in the logits, or in a Relay
  Pass draft;    // one speculative token; only on the last stage, and only if asked for
  Pass vision;   // from patches to tokens; only on the first stage, and only if asked for
  bool drafts_at_once = false;
  Bytes small_weights;  // that no op names
};

}  // namespace racktwin
