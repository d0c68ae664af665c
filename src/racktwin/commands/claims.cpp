#include "racktwin/commands/claims.hpp"

#include "racktwin/commands/system.hpp"
#include "racktwin/commands/train.hpp"
#include "racktwin/core/progress.hpp"
#include "racktwin/facility/rack_power.hpp"
#include "racktwin/facility/serving_power.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/planner/planner.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {
namespace {

constexpr const char* kModel = "gpt-moe-1.8t";
constexpr const char* kBaseline = "hgx-h100";
// The catalog's guess first, then from nearly multi-query to full multi-head attention.
constexpr std::array kKvHeads = {8, 2, 24, 120};
constexpr int kTrainingGpus = 32'768;
constexpr int kTrainingBatch = 8192;
constexpr int kTrainingSequence = 8192;
constexpr BytesPerSecond kTransceiverRate{1.6e12 / 8};
constexpr Watts kTransceiverPower{30};

std::optional<InferenceLadder::Rung> best_rung(const System& system, const Model& model, Format format) {
  const Service service{{system, load_engine(kDefaultEngine)},
                        with_precision(model, format),
                        Format::fp8,
                        {.chunked_prefill = true}};
  const PlanQuestion question{.load = {.input = {32'768, 32'768}, .output = {1024, 1024}},
                              .targets = {Target{5 * kSecond}, Target{50 * kMillisecond}},
                              .usable = usable_gpus_per_domain(system, {}, kDefaultBudget)};
  const std::optional<Plan> best = Planner(service, question, Among::starting).best().plan;
  if (!best) return std::nullopt;
  return {
      {best->output(), serving_power(PricedDeployment(service, best->deployment, typical_lengths(best->load)),
                                     best->measurement)}};
}

InferenceLadder climb(Model model, int kv_heads) {
  for (Block& block : model.blocks) {
    if (auto* attention = std::get_if<Attention>(&block.shape)) attention->kv_heads = kv_heads;
  }
  const System rack = load_system(kDefaultSystem);
  const System baseline = load_system(kBaseline);
  return {kv_heads,
          {best_rung(baseline, model, Format::fp8),
           best_rung(with_domain(rack, baseline.gpus_per_domain()), model, Format::fp8),
           best_rung(rack, model, Format::fp8), best_rung(rack, model, Format::nvfp4)}};
}

std::vector<Claim> hardware_claims() {
  const SystemResult totals = describe_system({});
  const System& rack = totals.system;
  const RackPower full_load = rack_power(rack, rack_design(rack), rack.gpu.max_power);
  // The summed bandwidth counts each link once for each direction, which is once for each of its two ends.
  const Watts optics = kTransceiverPower * (totals.nvlink_bandwidth / kTransceiverRate);
  return {{"NVLink bandwidth", "TB/s", 130, totals.nvlink_bandwidth.value() / 1e12,
           "both directions of all 1,296 links, summed"},
          {"FP4 arithmetic", "EFLOP/s", 1.4, totals.fp4.value() / 1e18,
           "ours is dense; the claim doubles it for 2:4 sparsity"},
          {"Memory", "TB", 130, (totals.hbm + totals.cpu_memory).value() / 1e12,
           fmt::format("{} of HBM and {} of CPU memory; the 130 is NVLink's TB/s, misquoted",
                       show(totals.hbm), show(totals.cpu_memory))},
          {"Heat to liquid", "%", 95, 100 * (full_load.to_liquid / full_load.wall()),
           "at full load; vendors give 85 to 90%, and our split follows them"},
          {"Power that copper saves", "kW", 20, optics / kKilowatt,
           "against 1.6 Tb/s transceivers of an assumed 30 W at both ends of the links"}};
}

std::vector<Claim> inference_claims(const InferenceLadder& ladder) {
  const auto& baseline = ladder.rungs.front();
  const auto& rack = ladder.rungs.back();
  const std::optional<double> speed = ladder.ratio(0, ladder.rungs.size() - 1);
  const auto if_both = [&](auto figure) { return speed ? std::optional<double>(figure()) : std::nullopt; };
  return {{"Inference against H100", "x", 30, speed,
           "each system's best plan on 72 GPUs; 32,768 tokens in, 1,024 out, TTFT 5 s, TPOT 50 ms; NVFP4 "
           "against FP8"},
          {"Energy against H100", "x", 25, if_both([&] { return *speed * (baseline->power / rack->power); }),
           "tokens per joule at the wall, in those plans"},
          {"H100 power to match a rack", "MW", 2,
           if_both([&] { return (*speed * baseline->power).value() / 1e6; }),
           fmt::format("\"megawatts down to hundreds of kilowatts\": the rack draws {} in that plan",
                       rack ? show(rack->power) : "nothing")}};
}

Claim training_claim() {
  const TrainResult result = train({.model = kModel,
                                    .precision = "fp8",
                                    .global_batch = kTrainingBatch,
                                    .sequence_length = kTrainingSequence,
                                    .systems = {kDefaultSystem, kBaseline},
                                    .machine = {.budget = {.gpus = kTrainingGpus}}});
  const bool has_both = result.answers.size() == 2;
  return {"Training against H100", "x", 4,
          has_both ? std::optional(result.answers[0].best.tokens_per_second /
                                   result.answers[1].best.tokens_per_second)
                   : std::nullopt,
          fmt::format(
              "each system's best layout on {} GPUs in FP8; an assumed batch of {} sequences of {} tokens",
              show_count(kTrainingGpus), show_count(kTrainingBatch), show_count(kTrainingSequence))};
}

}  // namespace

void declare(Schema& schema, ClaimsRequest& /*request*/) {
  schema.about("Recompute the well-known claims about the rack", "racktwin claims");
}

std::optional<double> InferenceLadder::ratio(std::size_t from, std::size_t to) const {
  return rungs[from] && rungs[to] ? std::optional(rungs[to]->output / rungs[from]->output) : std::nullopt;
}

ClaimsResult check_claims(const ClaimsRequest& /*request*/) {
  const Model model = load_model(kModel);
  ClaimsResult result{.claims = hardware_claims(), .assumptions = model.assumptions};
  for (const int kv_heads : kKvHeads) {
    report_progress("Planning", static_cast<double>(result.ladders.size()) / (kKvHeads.size() + 1));
    result.ladders.push_back(climb(model, kv_heads));
  }
  std::ranges::move(inference_claims(result.ladders.front()), std::back_inserter(result.claims));
  result.claims.push_back(training_claim());
  std::ranges::sort(result.ladders, {}, &InferenceLadder::kv_heads);
  result.assumptions.emplace_back(
      "extrapolated: no measured run is of this model, of prompts this long, or of the pipelines that the "
      "plans use");
  result.assumptions.emplace_back("\"megawatts\" is read as 2 MW, the least that the plural allows");
  result.assumptions.emplace_back("the split of the ratio depends on the order of its steps");
  report_progress("Planning", 1);
  return result;
}

}  // namespace racktwin
