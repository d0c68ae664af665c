#pragma once

#include <algorithm>

#include "racktwin/sharding/program.hpp"

namespace racktwin {

// What the heaviest attention-DP lane of a worker does in one step.
struct Batch {
  double decode_sequences = 0;
  double decode_context = 0;  // summed over the sequences
  int decode_queries = 1;     // tokens that each one brings: 1 and its drafts

  double prefill_sequences = 0;
  double prefill_tokens = 0;
  double prefill_cached = 0;   // summed
  double prefill_pairs = 0;    // of a query and a key that it sees
  double prefill_ending = 0;   // prompts that end in this step, and so need logits
  double prefill_deepest = 0;  // the most that any one prompt has cached

  // What a vision tower encodes first: patches, in so many tiles or frames, which become so many tokens.
  double patches = 0;
  double pieces = 0;
  double merged_tokens = 0;

  double adapters = 0;  // different ones, among its requests
  int adapter_rank = 0;

  // On all lanes together. Never taken as less than this lane's.
  double worker_tokens = 0;

  void add_prefill(double tokens, double cached, bool ends, double copies = 1) {
    prefill_sequences += copies;
    prefill_tokens += copies * tokens;
    prefill_cached += copies * cached;
    prefill_pairs += copies * tokens * (cached + tokens / 2);
    prefill_ending += ends ? copies : 0;
    prefill_deepest = std::max(prefill_deepest, cached);
  }

  double decode_tokens() const { return decode_sequences * decode_queries; }
  double tokens() const { return decode_tokens() + prefill_tokens; }
  double sampled() const { return decode_tokens() + prefill_ending; }

  // A micro-batch with one in so many of the decoding sequences, and of the prompts' tokens.
  Batch split(int decode_parts, int prefill_parts) const;
  Batch without_prefill() const;
  // For the tower's pass, which prefills the patches.
  Batch encoding() const;
};

// How many rows the heaviest rank has of each kind. `routed` is every token that might come.
double count_rows(Rows rows, const Batch& batch, const Layout& layout);

}  // namespace racktwin
