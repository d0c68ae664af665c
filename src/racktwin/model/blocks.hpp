#pragma once

#include <variant>

// The kinds of block that describe today's open models. Each reads the residual stream through a norm
// and adds its result back.
namespace racktwin {

// Scores every cached entry cheaply, so that attention reads only the best `top_k`.
struct Indexer {
  int heads = 0;
  int head_dim = 0;
  int top_k = 0;             // entries that attention reads. 0: there is no indexer
  bool reused = false;       // takes an earlier layer's choice, and has no weights or cache
  bool shares_keys = false;  // chooses afresh, among an earlier layer's keys
  int pool = 1;              // one key stands for so many entries
  int block = 1;             // above 1, each head chooses runs of so many entries for its own KV heads
  int candidates = 0;        // it scores only so many keys, which an earlier layer shortlisted. 0: all

  bool runs() const { return top_k > 0 && !reused; }
  bool keeps_keys() const { return runs() && !shares_keys; }
  friend bool operator==(const Indexer&, const Indexer&) = default;
};

struct Attention {
  // `earlier_layer` has neither weights nor a cache for them. `image` is cross-attention.
  enum class Keys { own, earlier_layer, image };

  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;        // 0: the whole context
  bool chunked = false;  // the window resets at its multiples; otherwise it slides
  bool output_gate = false;
  bool shared_kv = false;  // one projection gives K and V; both are still cached
  bool qk_norm = false;
  bool norm_spans_heads = false;   // that norm is over all heads together
  bool gates_whole_heads = false;  // the output gate has one value for each head
  bool sinks = false;              // a learnt logit in each head's softmax
  bool causal = true;              // a vision tower's is not, and keeps no cache
  int value_dim = 0;               // 0: head_dim
  Keys keys = Keys::own;
  Indexer indexer;

  int value_width() const { return value_dim > 0 ? value_dim : head_dim; }
  bool keeps_cache() const { return causal && keys == Keys::own; }
  friend bool operator==(const Attention&, const Attention&) = default;
};

struct LatentAttention {
  int heads = 0;
  int query_rank = 0;  // 0: the query is projected in one step, by Role::query
  int kv_rank = 0;
  int nope_dim = 0;
  int rope_dim = 0;
  int value_dim = 0;
  Indexer indexer;
  bool output_gate = false;

  friend bool operator==(const LatentAttention&, const LatentAttention&) = default;
};

// A sliding window, beside one cached entry for every `ratio` tokens. K and V are one vector.
struct CompressedAttention {
  int heads = 0;
  int head_dim = 0;
  int query_rank = 0;
  int output_rank = 0;
  int output_groups = 0;
  int window = 0;
  int ratio = 0;  // 0: the window only
  Indexer indexer;
  bool shares_entries = false;  // reads an earlier layer's compressed entries, and keeps only its window
  bool overlapping = true;      // with an indexer, an entry also covers the tokens of the one before

  bool compresses() const { return ratio > 0 && !shares_entries; }
  int overlap() const { return overlapping && indexer.top_k > 0 ? 2 : 1; }
  friend bool operator==(const CompressedAttention&, const CompressedAttention&) = default;
};

struct Recurrent {
  // `kimi_delta` is the delta rule with a decay for each channel. `mamba` has one group, and its heads are
  // only a way to cut its channels. `convolution` is a gated convolution, and has no state beside its taps.
  enum class Rule { gated_delta, mamba2, kimi_delta, mamba, convolution };

  Rule rule = Rule::mamba2;
  int heads = 0;
  int head_dim = 0;
  int groups = 0;
  int state_dim = 0;
  int conv_kernel = 0;

  int gate_rank = 0;            // of the decay's projection, in kimi_delta and mamba
  bool full_rank_gate = false;  // kimi_delta's output gate; otherwise it has `gate_rank` too

  int width() const { return heads * head_dim; }
  int conv_channels() const { return width() + (rule == Rule::mamba ? 0 : 2 * groups * state_dim); }
  friend bool operator==(const Recurrent&, const Recurrent&) = default;
};

struct DenseFfn {
  int width = 0;
  bool gated = true;  // three matrices; otherwise two

  friend bool operator==(const DenseFfn&, const DenseFfn&) = default;
};

struct Routing {
  enum class Score { softmax, sigmoid, sqrt_softplus };

  Score score = Score::softmax;
  bool biased = false;     // a learnt bias shifts the choice, but not the weights
  bool normalised = true;  // the chosen weights are scaled to sum to 1
  double scale = 1;
  int groups = 1;  // a token's experts come from its best `top_groups` of these
  int top_groups = 1;
  bool hashed = false;        // the token's id chooses the experts; the scores only weigh them
  bool scales_input = false;  // the weight multiplies an expert's input, not its output

  friend bool operator==(const Routing&, const Routing&) = default;
};

struct Experts {
  int count = 0;
  int top_k = 0;
  int width = 0;
  bool gated = true;
  int latent_dim = 0;    // experts work at this width, between two projections; 0: the hidden width
  int shared_width = 0;  // a dense FFN that every token also passes
  Routing routing;
  bool shared_gate = false;   // a sigmoid of the token weighs the shared expert
  bool beside_dense = false;  // reads the stream from before the dense block that it follows

  friend bool operator==(const Experts&, const Experts&) = default;
};

// A table that is too large to multiply by: each token reads a few of its rows.
struct Lookup {
  int rows = 0;
  int width = 0;
  int reads = 1;
  int ngram = 1;  // rows are found by hashes of up to so many last tokens; 1: by the token's id
  int keys = 1;   // with n-grams, what is read is gated by so many projections of it

  friend bool operator==(const Lookup&, const Lookup&) = default;
};

using BlockShape =
    std::variant<Attention, LatentAttention, CompressedAttention, Recurrent, DenseFfn, Experts, Lookup>;

}  // namespace racktwin
