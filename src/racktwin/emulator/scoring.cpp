#include "racktwin/emulator/scoring.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/core/parallel.hpp"
#include "racktwin/emulator/row_math.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/numerics/element.hpp"

namespace racktwin::emulator {
namespace {

// Logits are a vocabulary wide, so they are made for this many tokens at a time.
constexpr int kHeadRows = 78;
// Of the FP32 model's probabilities. Any further ones are made again for each call.
constexpr std::size_t kMostKeptValues = std::size_t{1} << 25;

System boundless_gpu() {
  return {.gpu = {.hbm = Bytes(1e18)}, .tray = {.gpus = 1, .cpus = 1}, .nvlink = {.compute_trays = 1}};
}

// Up to this visit the variant is the FP32 model, and takes its state from there.
std::size_t first_own_visit(const Variant& variant, const Program& program, const Variant& reference) {
  if (variant.options.activations != Format::fp32 || variant.options.cache != Format::fp32 ||
      variant.model.formats != reference.model.formats) {
    return 0;
  }
  const std::vector<Visit>& visits = program.forward.visits;
  const auto first = std::ranges::find_if(visits, [&](const Visit& visit) {
    return visit.block != Visit::kNoBlock &&
           variant.model.blocks[visit.block] != reference.model.blocks[visit.block];
  });
  return first == visits.end() ? 0 : first - visits.begin();
}

std::ptrdiff_t favourite_of(std::span<const float> probabilities) {
  return std::ranges::find(probabilities, largest_magnitude(probabilities)) - probabilities.begin();
}

}  // namespace

struct Scorer::Sums {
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

Variant variant_of(Model model, Format cache_format) {
  const Format own = model.formats[Role::final_norm].format;
  const Format activations = own == main_format(model) && traits(own).element_bits >= 16 ? own : Format::bf16;
  return {std::move(model), {activations, cache_format}};
}

Scorer::Scorer(const Model& model, const Conventions& conventions, const WeightSource& source,
               Windows windows)
    : pool_(boundless_gpu(), 1),
      executor_(pool_, conventions, Algorithm::ring),
      store_(model, conventions, source),
      windows_(std::move(windows)),
      reference_(variant_of(with_precision(model, Format::fp32), Format::fp32)),
      reference_program_(lower(reference_.model, {}, {}, reference_.options)) {
  for (const std::vector<int>& window : windows_) require_tokens(window, model.vocabulary);
}

Step Scorer::step_of(std::size_t window, Range sampled) const {
  std::vector<Token> tokens;
  Token last{.sequence = static_cast<int>(window), .position = -1};
  for (int at = 0; at < fed(window); ++at) {
    last = last.followed_by(windows_[window][at]);
    last.sampled = at >= sampled.begin && at < sampled.end;
    tokens.push_back(last);
  }
  return {std::move(tokens), {}};
}

RankVisit Scorer::hold(const Program& program, std::size_t visit, const State& state) {
  return {program, program.forward, program.forward.visits[visit], store_, state.stores};
}

void Scorer::advance(RankVisit& held, State& state) {
  state.flows.resize(windows_.size());
  state.stores = held.stores;
  for (std::size_t window = 0; window < windows_.size(); ++window) {
    held.open_cache(pool_, static_cast<int>(window), fed(window));
    executor_.run({&held, 1}, step_of(window, {}), {&state.flows[window], 1});
  }
}

std::vector<Score> Scorer::score(std::span<const Variant> variants, const Progress& progress) {
  std::vector<Program> programs;
  std::vector<std::size_t> firsts;
  for (const Variant& variant : variants) {
    programs.push_back(lower(variant.model, {}, {}, variant.options));
    firsts.push_back(first_own_visit(variant, programs.back(), reference_));
  }
  const std::size_t head = reference_program_.forward.visits.size() - 1;
  State reference;
  std::vector<State> states(variants.size());
  for (std::size_t visit = 0; visit < head; ++visit) {
    // Each is built before the last is dropped, so that weights of the same format are read once.
    std::optional<RankVisit> held;
    for (std::size_t index = 0; index < states.size(); ++index) {
      if (visit < firsts[index]) continue;
      if (visit == firsts[index]) states[index] = reference;
      advance(*(held = hold(programs[index], visit, states[index])), states[index]);
    }
    if (!reference_end_ || std::ranges::any_of(firsts, [&](std::size_t first) { return first > visit; }))
      advance(*(held = hold(reference_program_, visit, reference)), reference);
    if (progress) progress(static_cast<double>(visit + 1) / static_cast<double>(head + 1));
  }
  if (!reference_end_) reference_end_ = std::move(reference);
  std::vector<Score> scores = predict(programs, states);
  if (progress) progress(1);
  return scores;
}

// KL(p, q) is the cross entropy, -sum of p log q, less p's own.
std::vector<Score> Scorer::predict(std::span<const Program> programs, std::span<const State> states) {
  const std::size_t last = reference_program_.forward.visits.size() - 1;
  RankVisit reference_head = hold(reference_program_, last, {});
  std::vector<RankVisit> heads;
  heads.reserve(programs.size());
  for (const Program& program : programs) heads.push_back(hold(program, last, {}));
  std::vector<Sums> sums(programs.size() + 1);
  std::size_t run = 0;
  for (std::size_t window = 0; window < windows_.size(); ++window) {
    for (int first = 0; first < fed(window); first += kHeadRows, ++run) {
      const Range rows{first, std::min(first + kHeadRows, fed(window))};
      const Step step = step_of(window, rows);
      // Calls judge(row, logits, the token that came).
      const auto for_each_token = [&](RankVisit& head, const State& state, const auto& judge) {
        Flow logits = state.flows[window];
        executor_.run({&head, 1}, step, {&logits, 1});
        parallel_for(rows.size(), [&](std::size_t row) {
          judge(row, logits.residual->values.row(row), windows_[window][first + row + 1]);
        });
      };
      if (run >= predictions_.size()) {
        std::vector<Prediction> made(rows.size());
        for_each_token(reference_head, *reference_end_,
                       [&](std::size_t row, std::span<float> logits, int next) {
                         std::vector<float> p(logits.begin(), logits.end());
                         const double log_sum = softmax(p, 1);
                         const std::ptrdiff_t favourite = favourite_of(p);
                         const double entropy = log_sum - weighted_mean(logits, p, logits[favourite]);
                         made[row] = {std::move(p), favourite, entropy, log_sum - logits[next]};
                       });
        predictions_.push_back(std::move(made));
      }
      const std::vector<Prediction>& reference = predictions_[std::min(run, predictions_.size() - 1)];
      for (const Prediction& each : reference) sums[0].add({1, each.surprise, 0, 0, 1});
      std::vector<Sums> of_rows(rows.size());
      for (std::size_t index = 0; index < heads.size(); ++index) {
        for_each_token(heads[index], states[index], [&](std::size_t row, std::span<float> logits, int next) {
          const Prediction& p = reference[row];
          const double mean = weighted_mean(logits, p.probabilities, logits[p.favourite]);
          const double of_next = logits[next];
          const double log_sum = softmax(logits, 1);
          const double kl = log_sum - mean - p.entropy;
          of_rows[row] = {1, log_sum - of_next, kl, kl * kl, favourite_of(logits) == p.favourite ? 1.0 : 0};
        });
        for (const Sums& each : of_rows) sums[index + 1].add(each);
      }
      if (predictions_.size() * kHeadRows * reference_.model.vocabulary > kMostKeptValues)
        predictions_.pop_back();
    }
  }
  std::vector<Score> scores(sums.size());
  std::ranges::transform(sums, scores.begin(), &Sums::score);
  return scores;
}

}  // namespace racktwin::emulator
