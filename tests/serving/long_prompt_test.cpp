#include "racktwin/serving/analytic/curves.hpp"
#include "racktwin/serving/worker/pipeline.hpp"
#include "support/service.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

constexpr int kChunk = 4096;
constexpr int kStages = 4;

PoolSettings staged_pool(WorkerRole role) {
  return {{1, {.pp = kStages}}, std::nullopt, kChunk, role};
}

Batch prompt_chunk(double tokens, double cached, bool ends) {
  Batch batch;
  batch.add_prefill(tokens, cached, ends);
  return batch;
}

// Jobs that pass equal machines in order take the sum of their times on one, and the slowest job's time on
// each of the others.
Seconds flow_time(const WorkerModel& worker, int prompt) {
  Seconds sum;
  Seconds rest;
  for (int done = 0; done < prompt; done += kChunk) {
    const StepTime chunk =
        worker.cost().price(prompt_chunk(std::min(kChunk, prompt - done), done, done + kChunk >= prompt));
    sum += chunk.slowest_stage;
    rest = std::max(rest, chunk.total() - chunk.slowest_stage);
  }
  return sum + rest;
}

class StepLog : public Observer {
 public:
  void stepped(const StepRecord& step) override {
    if (step.batch.prefill_tokens > 0) prefills.push_back(step);
  }
  Seconds span() const {
    return (prefills.back().end - prefills.front().start) + prefills.back().round.drain;
  }

  std::vector<StepRecord> prefills;
};

TEST(LongPrompt, ItsChunksFlowThroughAPipelineInOrder) {
  const Service service = testing::service_of("llama-3.1-70b", "vllm");
  const PoolSettings prefill = staged_pool(WorkerRole::prefill);
  const WorkerModel worker(service, prefill, kChunk);
  for (const int prompt : {kChunk / 2, 24 * kChunk, 24 * kChunk + 10}) {
    Workload load = testing::fixed_load(prompt, 2, 1);
    load.requests = 1;
    const auto error_of = [&](const Deployment& deployment) {
      StepLog log;
      const Measurement measured =
          serve(PricedDeployment(service, deployment, typical_lengths(load)), load, {}, {&log});
      EXPECT_GT(measured.ttft.mean(), log.span() + worker.intake_time(prompt));
      return log.span() / flow_time(worker, prompt) - 1;
    };
    EXPECT_NEAR(error_of(Deployment::split(prefill, {parse_pool("tp4")})), 0, 1e-4) << prompt;
    // A round's chunks are priced at their mean.
    EXPECT_NEAR(error_of(Deployment::aggregated(prefill)), 0, 0.02) << prompt;
    const Traffic traffic{.typical = {prompt, 2}, .longest = {prompt, 2}, .tail_input = prompt};
    EXPECT_NEAR(prefill_curve(worker, prefill, traffic).tail_latency / flow_time(worker, prompt), 1, 0.02)
        << prompt;
  }
}

TEST(LongPrompt, ASlowChunkHoldsUpThoseBehindIt) {
  const Service service = testing::service_of("llama-3.1-70b", "vllm");
  const WorkerModel worker(service, staged_pool(WorkerRole::prefill), kChunk);
  Pipeline pipeline;
  Instant now;
  std::vector<double> starts;
  std::vector<double> exits;
  for (const double stage_time : {10, 1, 1, 1, 1}) {
    const Seconds each(stage_time);
    const Round round =
        pipeline.enter(worker, prompt_chunk(1, 0, true), {{.slowest_stage = each}, each, 3 * each}, now);
    starts.push_back((now - Instant()).value());
    now = now + round.period;
    exits.push_back((now + round.drain - Instant()).value());
  }
  EXPECT_EQ(starts, (std::vector<double>{0, 10, 11, 12, 40}));
  EXPECT_EQ(exits, (std::vector<double>{40, 41, 42, 43, 44}));
}

TEST(LongPrompt, AChunkWithinTheBudgetPassesTheStagesWhole) {
  const Service service = testing::service_of("llama-3.1-70b", "vllm");
  const WorkerModel worker(service, staged_pool(WorkerRole::aggregated), kChunk);
  const Batch turn = prompt_chunk(2000, 100'000, true);
  Batch beside_others = turn;
  beside_others.decode_context = (beside_others.decode_sequences = 8) * 1000;
  EXPECT_NEAR(worker.round_of(beside_others).period / worker.cost().price(turn).total(), 1.01, 0.01);
}

// Each lane has one prompt at a time. Its last chunk has the fewer tokens, and may still be the slower.
TEST(LongPrompt, LanesWaitForTheOneWithTheMostAttention) {
  const Service service = testing::service_of("qwen3-30b-a3b", "vllm");
  const PoolSettings pool{parse_pool("dep2"), 2, kChunk};
  const Workload load{.input = {1000, 30'000}, .output = {1, 1}, .concurrency = 2, .requests = 12};
  class EndLog : public StepLog {
   public:
    void completed(const Request& request, Instant now) override {
      const int before = (request.arrival.input - 1) / kChunk * kChunk;
      if (before < 2 * kChunk) return;
      ends.emplace_back(now, prompt_chunk(request.arrival.input - before, before, true));
    }
    std::vector<std::pair<Instant, Batch>> ends;
  } log;
  const PricedDeployment priced(service, Deployment::aggregated(pool), typical_lengths(load));
  serve(priced, load, {}, {&log});
  ASSERT_GT(log.ends.size(), 4);
  for (auto [when, chunk] : log.ends) {
    const auto step = std::ranges::find(log.prefills, when, &StepRecord::end);
    ASSERT_NE(step, log.prefills.end());
    chunk.worker_tokens = step->batch.worker_tokens;
    EXPECT_GE(step->round.period, 0.999 * priced.entry().round_of(chunk).period);
  }
}

}  // namespace
}  // namespace racktwin
