#include "racktwin/cost/batch.hpp"

#include <algorithm>
#include <cmath>

namespace racktwin {

Batch Batch::split(int decode_parts, int prefill_parts) const {
  Batch part = *this;
  part.decode_sequences /= decode_parts;
  part.decode_context /= decode_parts;
  for (double* amount :
       {&part.prefill_sequences, &part.prefill_tokens, &part.prefill_cached, &part.prefill_pairs,
        &part.prefill_ending, &part.patches, &part.pieces, &part.merged_tokens}) {
    *amount /= prefill_parts;
  }
  // Each piece of a prompt that is cut has all that came before it as its prefix.
  if (prefill_tokens > 0 && prefill_parts > 1 && part.prefill_sequences < 1) {
    part.prefill_sequences = 1;
    part.prefill_cached = std::max(0.0, prefill_pairs / prefill_tokens - part.prefill_tokens / 2);
    part.prefill_deepest = part.prefill_cached;
  }
  if (tokens() > 0) part.worker_tokens *= part.tokens() / tokens();
  return part;
}

Batch Batch::without_prefill() const {
  return {.decode_sequences = decode_sequences,
          .decode_context = decode_context,
          .decode_queries = decode_queries,
          .worker_tokens = worker_tokens * decode_tokens() / tokens()};
}

Batch Batch::encoding() const {
  Batch batch{.merged_tokens = merged_tokens};
  batch.add_prefill(patches / pieces, 0, false, pieces);
  return batch;
}

double count_rows(Rows rows, const Batch& batch, const Layout& layout) {
  const auto divided = [](double count, int ranks) { return ranks == 1 ? count : std::ceil(count / ranks); };
  switch (rows) {
    case Rows::local:
      return divided(batch.tokens(), layout.cp);
    case Rows::share:
      return divided(batch.tokens(), layout.cp * layout.tp);
    case Rows::lane:
      return batch.tokens();
    case Rows::sampled:
      return divided(batch.sampled(), layout.cp);
    case Rows::decoding:
      return divided(batch.decode_tokens(), layout.cp);
    case Rows::prefilling:
      return divided(batch.prefill_tokens, layout.cp);
    case Rows::own_prefix:
      return divided(batch.prefill_cached, layout.dcp);
    case Rows::prefix:
      return batch.prefill_cached;
    case Rows::merged:
      return batch.merged_tokens;
    case Rows::worker:
    case Rows::routed:
      break;
  }
  return std::max(batch.worker_tokens, batch.tokens());
}

}  // namespace racktwin
