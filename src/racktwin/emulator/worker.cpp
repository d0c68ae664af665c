#include "racktwin/emulator/worker.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/emulator/computable.hpp"
#include "racktwin/placement/placement.hpp"

namespace racktwin::emulator {
namespace {

Bytes weight_bytes(const Program& program) {
  Bytes total = program.small_weights;
  for (const Pass* pass : {&program.forward, &program.vision}) {
    for (const Segment& segment : pass->segments) {
      for (const Op& op : segment.ops) {
        for (const WeightSlice& slice : op.weights)
          total += slice.borrowed ? Bytes() : segment.repeats * slice.bytes();
      }
    }
  }
  return total;
}

// Refusing beats being killed halfway through the load.
void require_host_memory(const Model& model) {
  const Bytes needed = static_cast<double>(parameters(model)) * bytes_per_element(Format::fp32);
  const Bytes host(static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE)));
  if (needed <= host) return;
  throw InputError("{} takes {} as FP32, and this host has {}; `racktwin precision` streams it instead",
                   model.name, show(needed), show(host));
}

}  // namespace

std::vector<Program> lower_ranks(const Model& model, const Layout& layout, const LoweringOptions& options) {
  require_computable(model, layout, options);
  if (options.with_vision && layout.cp > 1)
    throw InputError("the emulator does not split pictures by cp; leave cp out");
  std::vector<Program> programs;
  programs.reserve(layout.gpus());
  for (int index = 0; index < layout.gpus(); ++index) {
    programs.push_back(lower(model, layout, rank_at(layout, index), options));
  }
  return programs;
}

void require_fit(const System& system, const Model& model, std::span<const Program> programs) {
  const auto heaviest =
      std::ranges::max_element(programs, {}, [](const Program& each) { return weight_bytes(each); });
  PooledMemory(system, static_cast<int>(programs.size()))
      .require_room(Place::hbm(static_cast<int>(heaviest - programs.begin())), weight_bytes(*heaviest),
                    "its weights");
  require_host_memory(model);
}

Worker::Worker(const System& system, const Model& model, const Conventions& conventions,
               const WeightSource& source, std::vector<Program> programs, Algorithm algorithm)
    : programs_(std::move(programs)),
      vocabulary_(model.vocabulary),
      pool_(system, layout().gpus(), WorkerPlacement(layout(), system.gpus_per_domain()).ranks_per_domain()),
      executor_(pool_, conventions, algorithm) {
  require_fit(system, model, programs_);
  for (int gpu = 0; gpu < layout().gpus(); ++gpu) {
    weight_memory_.push_back(pool_.allocate(Place::hbm(gpu), 0, weight_bytes(programs_[gpu]), "its weights"));
  }
  WeightStore store(model, conventions, source);
  add_visits(0, &Program::vision, store, tower_visits_);
  for (int stage = 0; stage < layout().pp; ++stage) add_visits(stage, &Program::forward, store, visits_);
}

void Worker::add_visits(int stage, Pass Program::* pass, WeightStore& store, Visits& visits) const {
  const auto ranks = std::span(programs_).subspan(index_of(layout(), {.pp = stage}), layout().stage_ranks());
  const std::size_t first = visits.size();
  for (const Visit& visit : (ranks.front().*pass).visits) {
    std::vector<RankVisit> together;
    together.reserve(ranks.size());
    for (const Program& program : ranks) {
      together.emplace_back(program, program.*pass, visit, store,
                            visits.size() > first ? visits.back()[together.size()].stores : Stores());
    }
    visits.push_back(std::move(together));
  }
}

std::vector<Flow> Worker::run(Visits& visits, const Step& step) {
  std::vector<Flow> flows;
  int stage = -1;
  for (std::vector<RankVisit>& together : visits) {
    // One stage's values reach the next only by a Relay.
    if (together.front().program->rank.pp != stage) flows.assign(together.size(), {});
    stage = together.front().program->rank.pp;
    executor_.run(together, step, flows);
  }
  return flows;
}

int Worker::open(int lane, int tokens) {
  if (lane < 0 || lane >= layout().dp || tokens < 1)
    throw std::invalid_argument("no such lane, or no tokens");
  std::vector<RankVisit*> on_lane;
  std::vector<Bytes> sizes(programs_.size());
  for (std::vector<RankVisit>& together : visits_) {
    for (RankVisit& visit : together) {
      if (visit.program->rank.dp != lane) continue;
      on_lane.push_back(&visit);
      sizes[index_of(layout(), visit.program->rank)] += visit.cache_bytes(tokens);
    }
  }
  const std::string purpose = fmt::format("the cache of {} tokens", show_count(tokens));
  for (int gpu = 0; gpu < std::ssize(sizes); ++gpu) pool_.require_room(Place::hbm(gpu), sizes[gpu], purpose);
  const auto sequence = static_cast<int>(sequences_.size());
  for (RankVisit* visit : on_lane) visit->open_cache(pool_, sequence, tokens);
  sequences_.push_back({{.sequence = sequence, .position = -1, .lane = lane}, tokens});
  return sequence;
}

void Worker::close(int sequence) {
  sequences_.at(sequence).capacity = 0;
  for (std::vector<RankVisit>& together : visits_) {
    for (RankVisit& visit : together) visit.close_cache(sequence);
  }
}

void Worker::see(int sequence, std::span<const float> pixels) {
  const Pictures& pictures = executor_.conventions().tower->pictures;
  const auto count = static_cast<int>(pixels.size() / pictures.values());
  const int lane = sequences_.at(sequence).last.lane;
  std::vector<Token> patches;
  for (int picture = 0; picture < count; ++picture) {
    for (int row = 0; row < pictures.rows(); ++row) {
      patches.push_back({.sequence = picture,
                         .position = row,
                         .lane = lane,
                         .sampled = row > 0 || pictures.keeps_class,
                         .pixels = pixels.subspan(picture * pictures.values(), pictures.values())});
    }
  }
  const auto for_each_picture = [&](const auto& task) {
    for (std::vector<RankVisit>& together : tower_visits_) {
      for (RankVisit& visit : together) {
        for (int picture = 0; picture < count && visit.program->rank.dp == lane; ++picture)
          task(visit, picture);
      }
    }
  };
  for_each_picture([&](RankVisit& visit, int picture) { visit.open_cache(pool_, picture, pictures.rows()); });
  const std::vector<Flow> flows = run(tower_visits_, Step(std::move(patches), layout()));
  for_each_picture([](RankVisit& visit, int picture) { visit.close_cache(picture); });
  sequences_[sequence].unread = {0, count * pictures.tokens()};
  // Each rank keeps its own tower's result, for its embedding.
  for (std::size_t member = 0; member < flows.size(); ++member) {
    Activation& tokens = *flows[member].residual;
    expect_fit(tokens.kind == Rows::merged, "a tower does not end in tokens");
    std::shared_ptr<BlockCaches>& kept = visits_.front()[member].stores[Store::pictures];
    if (!kept) kept = std::make_shared<BlockCaches>();
    (*kept)[sequence] = {std::move(tokens.memory), tokens.values};
  }
}

std::vector<Token> Worker::admit(std::span<const Feed> feeds) {
  std::vector<Sequence> after = sequences_;
  std::vector<Token> tokens;
  for (const Feed& feed : feeds) {
    Sequence& sequence = after.at(feed.sequence);
    auto left = static_cast<int>(feed.ids.size());
    if (left > sequence.capacity - sequence.last.position - 1)
      throw std::invalid_argument("a sequence outgrows its cache");
    require_tokens(feed.ids, vocabulary_);
    const bool decodes = left == 1 && sequence.last.position >= 0;
    for (const int id : feed.ids) {
      Token& token = tokens.emplace_back(sequence.last = sequence.last.followed_by(id));
      token.sampled = left-- <= feed.sampled;
      token.decodes = decodes;
      if (sequence.unread.size() > 0 && id == executor_.conventions().tower->pictures.placeholder)
        token.picture_row = sequence.unread.begin++;
    }
  }
  sequences_ = std::move(after);
  return tokens;
}

std::vector<std::vector<float>> Worker::step(std::span<const Feed> feeds) {
  const std::vector<Flow> flows = run(visits_, Step(admit(feeds), layout()));
  // Every rank that has a token's logits has the same ones, so the host takes the last.
  std::map<int, std::span<const float>> by_token;
  for (const Flow& flow : flows) {
    const Activation& own = *flow.residual;
    expect_fit(std::cmp_equal(own.values.columns, vocabulary_), "the last value is not the logits");
    for (std::size_t row = 0; row < own.rows.size(); ++row) by_token[own.rows[row]] = own.values.row(row);
  }
  std::vector<std::vector<float>> logits;
  logits.reserve(by_token.size());
  for (const auto& [token, row] : by_token) logits.emplace_back(row.begin(), row.end());
  return logits;
}

}  // namespace racktwin::emulator
