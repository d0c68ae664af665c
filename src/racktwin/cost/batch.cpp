#include "racktwin/cost/batch.hpp"

#include <algorithm>
#include <cmath>

namespace racktwin {

Batch Batch::split(double parts) const {
  Batch part = *this;
  for (double* amount :
       {&part.decode_sequences, &part.decode_context, &part.prefill_sequences, &part.prefill_tokens,
        &part.prefill_cached, &part.prefill_pairs, &part.prefill_ending, &part.worker_tokens}) {
    *amount /= parts;
  }
  return part;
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
    case Rows::worker:
    case Rows::routed:
      break;
  }
  return std::max(batch.worker_tokens, batch.tokens());
}

}  // namespace racktwin
