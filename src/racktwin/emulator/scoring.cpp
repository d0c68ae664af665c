#include "racktwin/emulator/scoring.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/emulator/executor.hpp"
#include "racktwin/emulator/row_math.hpp"
#include "racktwin/model/precision.hpp"

namespace racktwin::emulator {
namespace {

// Logits are a vocabulary wide, so they are made for this many tokens at a time.
constexpr int kHeadRows = 64;

System boundless_gpu() {
  return {.gpu = {.hbm = Bytes(1e18)}, .tray = {.gpus = 1, .cpus = 1}, .nvlink = {.compute_trays = 1}};
}

struct Sums {
  double tokens = 0;
  double surprise = 0;
  double kl = 0;
  double kl_squared = 0;
  double agreed = 0;

  void add(const Sums& other) {
    tokens += other.tokens;
    surprise += other.surprise;
    kl += other.kl;
    kl_squared += other.kl_squared;
    agreed += other.agreed;
  }

  Score score() const {
    if (!std::isfinite(surprise + kl)) {
      throw InputError("the logits overflow; check that the weights and their scales are the model's own");
    }
    const double mean = kl / tokens;
    const double variance = std::max(0.0, kl_squared / tokens - mean * mean);
    return {std::exp(std::min(surprise / tokens, 700.0)), std::max(0.0, mean),
            std::sqrt(variance / std::max(1.0, tokens - 1)), agreed / tokens};
  }
};

// One token's prediction.
struct Prediction {
  std::span<const float> logits;
  std::vector<float> probabilities;
  double log_sum = 0;
  std::ptrdiff_t favourite = 0;

  Prediction() = default;
  explicit Prediction(std::span<const float> row)
      : logits(row),
        probabilities(row.begin(), row.end()),
        log_sum(softmax(probabilities, 1)),
        favourite(std::ranges::max_element(row) - row.begin()) {}
};

// KL(p, q) = sum of p (log p - log q)
Sums compare(const Prediction& reference, const Prediction& own, int next_token) {
  double kl = own.log_sum - reference.log_sum;
  for (std::size_t id = 0; id < own.logits.size(); ++id) {
    kl += reference.probabilities[id] * (reference.logits[id] - own.logits[id]);
  }
  return {1, own.log_sum - own.logits[next_token], kl, kl * kl,
          own.favourite == reference.favourite ? 1.0 : 0};
}

// One variant on its way through the model.
struct Stream {
  Program program;
  // It is the FP32 model up to this visit, and takes its residual stream from there.
  std::size_t first_visit = 0;
  std::vector<Flow> flows;  // one for each window
};

Stream stream_of(const Variant& variant, const Variant& reference) {
  Stream stream{lower(variant.model, {}, {}, variant.options)};
  if (variant.options.activations != Format::fp32 || variant.options.cache != Format::fp32 ||
      variant.model.formats != reference.model.formats) {
    return stream;
  }
  const std::vector<Visit>& visits = stream.program.forward.visits;
  const auto differs = [&](const Visit& visit) {
    return visit.block != Visit::kNoBlock &&
           variant.model.blocks[visit.block] != reference.model.blocks[visit.block];
  };
  const auto first = std::ranges::find_if(visits, differs);
  stream.first_visit = first == visits.end() ? 0 : first - visits.begin();
  return stream;
}

class Scorer {
 public:
  Scorer(const Model& model, const Conventions& conventions, const WeightSource& source,
         const Windows& windows)
      : pool_(boundless_gpu(), 1),
        executor_(pool_, conventions, Algorithm::ring),
        store_(model, conventions, source),
        windows_(windows) {}

  std::vector<Score> score(std::vector<Stream> streams, const std::function<void(double)>& progress) {
    const std::size_t visits = streams[0].program.forward.visits.size();
    for (std::size_t visit = 0; visit + 1 < visits; ++visit) {
      advance(streams, visit);
      if (progress) progress(static_cast<double>(visit + 1) / static_cast<double>(visits));
    }
    std::vector<RankVisit> heads;
    heads.reserve(streams.size());
    for (const Stream& stream : streams)
      heads.emplace_back(stream.program, stream.program.forward, stream.program.forward.visits.back(),
                         store_);
    std::vector<Sums> sums(streams.size());
    for (std::size_t window = 0; window < windows_.size(); ++window) {
      for (int first = 0; first < fed(window); first += kHeadRows) {
        predict(streams, heads, window, {first, std::min(first + kHeadRows, fed(window))}, sums);
      }
    }
    std::vector<Score> scores(streams.size());
    std::ranges::transform(sums, scores.begin(), &Sums::score);
    if (progress) progress(1);
    return scores;
  }

 private:
  // The last token is only predicted.
  int fed(std::size_t window) const { return static_cast<int>(windows_[window].size()) - 1; }

  Step step_of(std::size_t window, Range sampled) const {
    std::vector<Token> tokens;
    Token last{.position = -1};
    for (int at = 0; at < fed(window); ++at) {
      last = last.followed_by(windows_[window][at]);
      last.sampled = at >= sampled.begin && at < sampled.end;
      tokens.push_back(last);
    }
    return {std::move(tokens), {}};
  }

  void advance(std::vector<Stream>& streams, std::size_t visit) {
    std::optional<RankVisit> held;
    // The FP32 model goes last, since others may start from its residual stream.
    for (std::size_t turn = 1; turn <= streams.size(); ++turn) {
      Stream& stream = streams[turn % streams.size()];
      if (visit < stream.first_visit) continue;
      // Built before the last stream's is dropped, so that weights of the same format are read once.
      held = RankVisit(stream.program, stream.program.forward, stream.program.forward.visits[visit], store_);
      if (visit == stream.first_visit)
        stream.flows = visit == 0 ? std::vector<Flow>(windows_.size()) : streams[0].flows;
      for (std::size_t window = 0; window < windows_.size(); ++window) {
        held->open_cache(pool_, 0, fed(window));
        executor_.run({&*held, 1}, step_of(window, {}), {&stream.flows[window], 1});
      }
    }
  }

  void predict(const std::vector<Stream>& streams, std::vector<RankVisit>& heads, std::size_t window,
               Range rows, std::vector<Sums>& sums) {
    const Step step = step_of(window, rows);
    Flow reference_logits;
    std::vector<Prediction> reference(rows.size());
    std::vector<Sums> of_rows(rows.size());
    for (std::size_t index = 0; index < streams.size(); ++index) {
      Flow logits = streams[index].flows[window];
      executor_.run({&heads[index], 1}, step, {&logits, 1});
      parallel_for(of_rows.size(), [&](std::size_t row) {
        const Prediction own(logits.residual->values.row(row));
        if (index == 0) reference[row] = own;
        of_rows[row] = compare(reference[row], own, windows_[window][rows.begin + row + 1]);
      });
      for (const Sums& each : of_rows) sums[index].add(each);
      if (index == 0) reference_logits = std::move(logits);
    }
  }

  PooledMemory pool_;
  Executor executor_;
  WeightStore store_;
  const Windows& windows_;
};

}  // namespace

Variant variant_of(Model model, Format cache_format) {
  const Format own = model.formats[Role::final_norm].format;
  const Format activations = own == main_format(model) && traits(own).element_bits >= 16 ? own : Format::bf16;
  return {std::move(model), {activations, cache_format}};
}

std::vector<Score> score_variants(const Model& model, const Conventions& conventions,
                                  const WeightSource& source, std::span<const Variant> variants,
                                  const Windows& windows, const std::function<void(double)>& progress) {
  for (const std::vector<int>& window : windows) require_tokens(window, model.vocabulary);
  const Variant reference = variant_of(with_precision(model, Format::fp32), Format::fp32);
  std::vector<Stream> streams;
  streams.push_back({lower(reference.model, {}, {}, reference.options)});
  for (const Variant& variant : variants) streams.push_back(stream_of(variant, reference));
  Scorer scorer(model, conventions, source, windows);
  return scorer.score(std::move(streams), progress);
}

}  // namespace racktwin::emulator
