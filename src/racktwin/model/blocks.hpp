#pragma once

#include <variant>

// The six kinds of block that describe today's open models. Each reads the residual stream through a norm
// and adds its result back.
namespace racktwin {

struct Attention {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;        // 0: the whole context
  bool chunked = false;  // the window resets at its multiples; otherwise it slides
  bool output_gate = false;
  bool shared_kv = false;  // one projection gives K and V; both are still cached
  bool qk_norm = false;

  friend bool operator==(const Attention&, const Attention&) = default;
};

// Scores every cached entry cheaply, so that attention reads only the best `top_k`.
struct Indexer {
  int heads = 0;
  int head_dim = 0;
  int top_k = 0;        // 0: there is no indexer
  bool reused = false;  // takes an earlier layer's choice, and has no weights or cache

  bool runs() const { return top_k > 0 && !reused; }
  friend bool operator==(const Indexer&, const Indexer&) = default;
};

struct LatentAttention {
  int heads = 0;
  int query_rank = 0;  // 0: the query is projected in one step, by Role::query
  int kv_rank = 0;
  int nope_dim = 0;
  int rope_dim = 0;
  int value_dim = 0;
  Indexer indexer;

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

  friend bool operator==(const CompressedAttention&, const CompressedAttention&) = default;
};

struct Recurrent {
  enum class Rule { gated_delta, mamba2 };

  Rule rule = Rule::mamba2;
  int heads = 0;
  int head_dim = 0;
  int groups = 0;
  int state_dim = 0;
  int conv_kernel = 0;

  int conv_channels() const { return heads * head_dim + 2 * groups * state_dim; }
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

  friend bool operator==(const Experts&, const Experts&) = default;
};

using BlockShape =
    std::variant<Attention, LatentAttention, CompressedAttention, Recurrent, DenseFfn, Experts>;

}  // namespace racktwin
