#pragma once

#include <span>
#include <vector>

#include "racktwin/emulator/executor.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin::emulator {

// One for each rank, by its index. Refuses what the emulator does not compute.
std::vector<Program> lower_ranks(const Model& model, const Layout& layout, const LoweringOptions& options);

// Throws Infeasible if a rank's weights do not fit its HBM, and an InputError if the host cannot hold them
// all.
void require_fit(const System& system, const Model& model, std::span<const Program> programs);

// The next tokens of a sequence: a chunk of its prompt, or the token last chosen.
struct Feed {
  int sequence = 0;
  std::vector<int> ids;
  int sampled = 1;  // logits are wanted for this many, at the end
};

// The Programs of one worker, running on virtual GPUs.
class Worker {
 public:
  // Calls require_fit before it reads any weights.
  Worker(const System& system, const Model& model, const Conventions& conventions, const WeightSource& source,
         std::vector<Program> programs, Algorithm algorithm = Algorithm::ring);

  // Takes the cache for a new sequence of up to `tokens` on a dp lane, and gives its number.
  int open(int lane, int tokens);
  void close(int sequence);
  // Runs the tower on a new sequence's pictures, whose tokens then take the place of its first placeholders.
  void see(int sequence, std::span<const float> pixels);

  // One forward pass. Gives the logits that were asked for, in the order of the feeds.
  std::vector<std::vector<float>> step(std::span<const Feed> feeds);

  const Layout& layout() const { return programs_.front().layout; }
  const PooledMemory& memory() const { return pool_; }
  Executor& executor() { return executor_; }

 private:
  struct Sequence {
    Token last;  // before the first, at position -1
    int capacity = 0;
    Range unread;  // its pictures' tokens
  };

  // For each of some passes' visits in order, the ranks of its stage.
  using Visits = std::vector<std::vector<RankVisit>>;

  void add_visits(int stage, Pass Program::* pass, WeightStore& store, Visits& visits) const;
  std::vector<Flow> run(Visits& visits, const Step& step);
  std::vector<Token> admit(std::span<const Feed> feeds);

  std::vector<Program> programs_;
  int vocabulary_;
  PooledMemory pool_;
  Executor executor_;
  std::vector<Allocation> weight_memory_;
  Visits visits_;
  Visits tower_visits_;
  std::vector<Sequence> sequences_;
};

}  // namespace racktwin::emulator
