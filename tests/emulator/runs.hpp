#pragma once

#include <fmt/format.h>

#include "tiny_models.hpp"

// Running seeded models on a layout, and on one GPU to compare with.
namespace racktwin::emulator {

using Logits = std::vector<std::vector<float>>;

inline constexpr double kTolerance = 2e-5;
inline const SeededWeights kWeights;

inline const System& rack() {
  static const System system = load_system("gb200-nvl72");
  return system;
}

struct Case {
  Model model;
  Layout layout;
  LoweringOptions options = kExact;
  Algorithm algorithm = Algorithm::ring;
  std::vector<int> lanes;
  std::vector<std::vector<int>> texts;
  int chunk = 0;

  std::vector<Program> programs() const { return lower_ranks(model, layout, options); }
  std::string name() const {
    return fmt::format("{}, dcp {}, with {} spare slots, algorithm {}", to_string(layout), layout.dcp,
                       options.redundant_experts, static_cast<int>(algorithm));
  }
};

// Every token's logits, from chunks of prefill and then one step of decoding.
inline Logits run_batch(const Case& given, std::vector<Program> programs,
                        const std::function<void(Worker&)>& before = {},
                        const std::function<void(Worker&)>& after = {}) {
  Worker worker(rack(), given.model, tiny_conventions(), kWeights, std::move(programs), given.algorithm);
  if (before) before(worker);
  std::vector<Logits> by_text(given.texts.size());
  for (std::size_t text = 0; text < by_text.size(); ++text) {
    worker.open(given.lanes[text], static_cast<int>(given.texts[text].size()));
  }
  for (std::vector<Feed> feeds;; feeds.clear()) {
    for (int text = 0; text < std::ssize(by_text); ++text) {
      const auto first = given.texts[text].begin() + std::ssize(by_text[text]);
      const auto left = static_cast<int>(given.texts[text].end() - first);
      const int count = left > 1 ? std::min(given.chunk, left - 1) : left;
      if (count > 0) feeds.push_back({text, {first, first + count}, count});
    }
    if (feeds.empty()) break;
    const Logits logits = worker.step(feeds);
    std::size_t row = 0;
    for (const Feed& feed : feeds) {
      for (int count = 0; count < feed.sampled; ++count) by_text[feed.sequence].push_back(logits.at(row++));
    }
  }
  if (after) after(worker);
  Logits all;
  for (const Logits& own : by_text) all.insert(all.end(), own.begin(), own.end());
  return all;
}

// On one GPU, each text alone and in one pass.
inline Logits run_unsharded(const Case& given) {
  Worker worker(rack(), given.model, tiny_conventions(), kWeights,
                lower_ranks(given.model, {}, given.options));
  Logits all;
  for (const std::vector<int>& text : given.texts) {
    const auto length = static_cast<int>(text.size());
    const Logits own = worker.step(std::vector<Feed>{{worker.open(0, length), text, length}});
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

// The largest difference, over the largest magnitude.
inline double error_of(const Logits& found, const Logits& expected) {
  double difference = found.size() == expected.size() ? 0 : 1e9;
  double magnitude = 0;
  for (std::size_t row = 0; row < std::min(found.size(), expected.size()); ++row) {
    for (std::size_t id = 0; id < expected[row].size(); ++id) {
      const double gap = std::abs(found[row].at(id) - expected[row][id]);
      difference = std::isnan(gap) ? 1e9 : std::max(difference, gap);
      magnitude = std::max<double>(magnitude, std::abs(expected[row][id]));
    }
  }
  return difference / magnitude;
}

inline bool crosses_fabric(const Op& op) {
  return std::holds_alternative<Communicate>(op.action) || std::holds_alternative<Exchange>(op.action) ||
         std::holds_alternative<Relay>(op.action);
}

// On every rank of the stage, the op becomes a copy of its input; a receiving Relay becomes zeros.
inline std::vector<Program> without(std::vector<Program> programs, int stage, std::size_t segment,
                                    std::size_t at) {
  for (Program& program : programs) {
    if (program.rank.pp != stage) continue;
    std::vector<Op>& ops = program.forward.segments[segment].ops;
    const Value input = ops[at].inputs[0];
    if (input == kNothing) {
      ops[at] = {Embed{}, Work::pointwise, {kNothing, kNothing}, Rows::local, ops[at].width, {WeightSlice{}}};
      continue;
    }
    const Op& like = input == kResidual ? ops[at] : ops[input];
    ops[at] = {TakeRows{}, Work::pointwise, {input, kNothing}, like.rows, like.width};
  }
  return programs;
}

inline bool fails(const Case& given, std::vector<Program> programs, const Logits& expected) {
  try {
    return error_of(run_batch(given, std::move(programs)), expected) > 100 * kTolerance;
  } catch (const std::logic_error&) {
    return true;
  }
}

}  // namespace racktwin::emulator
