#pragma once

#include "racktwin/model/blocks.hpp"
#include "racktwin/numerics/format.hpp"

// The size of one kernel call on one GPU. Heads and widths are that GPU's share. Counts are doubles because
// a batch is described by its means.
namespace racktwin {

// `copies` products of [rows, inputs] by [inputs, outputs] in one call, with the quantisation of the rows.
struct GemmShape {
  double rows = 0;
  int outputs = 0;
  int inputs = 0;
  WeightFormat weights;
  int copies = 1;
};

// `sequences` that each bring `queries` new tokens to `cached` earlier ones. In decode `queries` is 1, or the
// tokens that speculation verifies.
struct Sequences {
  double sequences = 0;
  double queries = 0;
  double cached = 0;
  // Unequal prompts weigh `cached` by their queries. These are its plain mean, and its largest.
  double mean_cached = 0;
  double most_cached = 0;
};

enum class Phase { decode, prefill };

// Causal attention. Latent attention in prefill is this too, on keys and values expanded for every head.
struct AttentionShape {
  Sequences batch;
  int heads = 0;
  int kv_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  int window = 0;  // 0: the whole context
  Format cache = Format::bf16;
};

// Attention that is not causal, and keeps no cache: each of a piece's `patches` sees all of them, or only its
// own chunk of `window`.
struct EncoderShape {
  double pieces = 0;
  double patches = 0;
  int heads = 0;
  int kv_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  int window = 0;

  // Some libraries have no tuned kernel for other widths, such as SigLIP's 72.
  bool is_aligned() const { return key_dim % 16 == 0; }
};

// Each query reads `top_k` cached tokens for each KV head, in runs of `run` that an indexer chose.
struct BlockSparseShape {
  AttentionShape attention;
  int top_k = 0;
  int run = 1;
};

// All heads read one cached vector for each token, whose first `value_dim` entries are also the value.
struct LatentShape {
  Sequences batch;
  int heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  Format cache = Format::bf16;
};

// As LatentShape, but each query reads a window and a choice among the entries that stand for `ratio` tokens
// each: the best `top_k`, or all where `top_k` is 0. A ratio of 0 leaves only the window.
struct SparseShape {
  LatentShape latent;
  int window = 0;
  int ratio = 1;
  int top_k = 0;
};

// Scoring one entry for every `ratio` tokens, or only the indexer's candidates, and choosing the best.
struct IndexShape {
  Sequences batch;
  Indexer indexer;
  int ratio = 1;
  Format cache = Format::bf16;
};

// The convolution and the recurrence.
struct ScanShape {
  Sequences batch;
  Recurrent block;
};

// Hyper-connections: weighing a token's streams into one, or mixing them and adding a block's result to each.
struct StreamsShape {
  double tokens = 0;
  int hidden = 0;
  int streams = 1;
  bool writes = false;
};

// What routing leaves on the busiest rank of an expert group.
struct ExpertLoad {
  double tokens = 0;       // routed by the whole group
  double assignments = 0;  // pairs of a token and an expert, on this rank
  double active = 0;       // experts on this rank that get a token
  double choices = 0;      // pairs of a token and an expert, in the whole group
};

// Sorting tokens by expert, the experts' matrices and activation, and the weighted sum.
struct ExpertShape {
  ExpertLoad load;
  int hidden = 0;
  int width = 0;
  bool gated = true;
  WeightFormat weights;
  // An all-to-all brought this rank only its own tokens. Otherwise it sorts and sums the whole group's.
  bool dispatched = false;
};

}  // namespace racktwin
