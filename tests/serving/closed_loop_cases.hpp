#pragma once

#include <algorithm>
#include <cmath>

#include "../support/random_layout.hpp"
#include "../support/service.hpp"
#include "racktwin/serving/routers/router.hpp"

// Ordinary closed loops, and how far their default answer is from a long run. The test and the benchmark
// share them.
namespace racktwin::testing {

struct LoopCase {
  Service service;
  Deployment deployment;
  Workload load;
};

inline std::string command_of(const LoopCase& loop) {
  const Service& service = loop.service;
  const Deployment& deployment = loop.deployment;
  const std::string entry = to_string(deployment.entry().pool);
  return fmt::format(
      "estimate {} --system {} --engine {} --precision fp8 --kv-cache-dtype fp8 {} --replicas {} --router {} "
      "--spec-tokens {} --isl {} --osl {} --concurrency {}",
      service.model.name, service.platform.system.name, service.platform.engine.name,
      deployment.is_split()
          ? fmt::format("--prefill {} --decode {}", entry, to_string(deployment.decoding().pool))
          : "--workers " + entry,
      deployment.replicas, service.options.router, service.options.spec_tokens, to_string(loop.load.input),
      to_string(loop.load.output), *loop.load.concurrency);
}

inline LoopCase random_loop(Random& random, int most_clients) {
  constexpr std::array kDenseModels = {"llama-3.1-8b", "llama-3.1-70b", "qwen3-32b"};
  constexpr std::array kExpertModels = {"gpt-oss-120b", "minimax-m2.5", "deepseek-r1", "qwen3-30b-a3b",
                                        "qwen3-235b-a22b"};
  constexpr std::array kDenseLayouts = {"tp1", "tp2", "tp4", "tp8", "tp=2,pp=2"};
  constexpr std::array kExpertLayouts = {"tp2", "tp4", "tp8", "tep8", "dep4", "dep8", "dep16", "tp=4,pp=2"};
  static const std::array<LengthRange, 7> kInputs = {
      {{128, 128}, {1024, 1024}, {1024, 1024}, {8192, 8192}, {500, 4000}, {500, 4000}, {6554, 8192}}};
  static const std::array<LengthRange, 8> kOutputs = {
      {{16, 16}, {128, 128}, {256, 256}, {512, 512}, {1024, 1024}, {819, 1024}, {100, 500}, {50, 2000}}};
  while (true) {
    const bool is_dense = random.uniform() < 0.4;
    const std::string model = is_dense ? pick(random, kDenseModels) : pick(random, kExpertModels);
    const std::string engine = pick(random, engine_names());
    LoopCase loop{service_of(model, engine,
                             pick(random, std::array{"gb200-nvl72", "hgx-b200", "hgx-h200", "hgx-h100"}))};
    loop.service.options.spec_tokens = pick(random, std::array{0, 0, 0, 2});
    loop.service.options.router = pick(random, std::array{"least-loaded", "least-loaded", "round-robin"});
    const auto pool = [&] {
      Pool shape = parse_pool(is_dense ? pick(random, kDenseLayouts) : pick(random, kExpertLayouts));
      shape.workers = pick(random, std::array{1, 1, 1, 2, 2, 3, 4, 8});
      return PoolSettings{shape};
    };
    loop.deployment = Deployment::aggregated(pool());
    if (random.uniform() < 0.3) loop.deployment = Deployment::split(pool(), loop.deployment.decoding());
    loop.deployment.replicas = pick(random, std::array{1, 1, 1, 1, 1, 2});
    loop.load = {.input = pick(random, kInputs),
                 .output = pick(random, kOutputs),
                 .concurrency = pick(random, std::array{1, 4, 8, 16, 32, 64, 100, 128, 256, 384, 512, 1024})};
    const auto is_laid_out = [&](const Pool& each) {
      return layout_obstacle(loop.service.model, each.layout).empty();
    };
    if (loop.load.concurrency <= most_clients && std::ranges::all_of(loop.deployment.shapes(), is_laid_out) &&
        PricedDeployment(loop.service, loop.deployment, typical_lengths(loop.load))
            .holds(longest_lengths(loop.load)))
      return loop;
  }
}

// A run of 100 requests for each client, on every worker, less its first wave.
class LongRun : public Observer {
 public:
  LongRun(const PricedDeployment& priced, Workload load) : clients_(*load.concurrency) {
    load.requests = 100 * clients_;
    serve(priced, load, {}, {this});
  }

  PerSecond output() const { return tokens_ / (end_ - start_); }
  Seconds ttft() const { return ttft_.mean(); }

 private:
  void completed(const Request& request, Instant now) override {
    if (request.number >= clients_) ttft_.add(request.first_token - request.sent);
    if (++completed_ <= clients_) {
      start_ = now;
    } else {
      tokens_ += request.arrival.output;
      end_ = now;
    }
  }

  int clients_;
  int completed_ = 0;
  double tokens_ = 0;
  Instant start_, end_;
  Histogram ttft_;
};

// Each is a share.
struct LoopErrors {
  double output = 0;  // against the long run
  double ttft = 0;
  double little = 0;  // requests a second times their mean time, against the clients
  double seeds = 0;   // the most output of five seeds, against the least
};
inline constexpr LoopErrors kAllowedErrors{.output = 0.05, .ttft = 0.2, .little = 0.02, .seeds = 0.03};

inline LoopErrors errors_of(const LoopCase& loop) {
  const PricedDeployment priced(loop.service, loop.deployment, typical_lengths(loop.load));
  const LongRun long_run(priced, loop.load);
  const Measurement settled = serve(priced, loop.load);
  std::vector outputs = {settled.per_second(settled.output_tokens)};
  for (Workload load = loop.load; ++load.seed < loop.load.seed + 5;) {
    const Measurement other = serve(priced, load);
    outputs.push_back(other.per_second(other.output_tokens));
  }
  return {.output = std::abs(outputs.front() / long_run.output() - 1),
          .ttft = std::abs(settled.ttft.mean() / long_run.ttft() - 1),
          .little = std::abs(
              settled.per_second(settled.completed) * settled.e2e.mean() / *loop.load.concurrency - 1),
          .seeds = std::ranges::max(outputs) / std::ranges::min(outputs) - 1};
}

}  // namespace racktwin::testing
