#include "racktwin/api/train.hpp"

#include <numeric>

#include "racktwin/api/priced_systems.hpp"
#include "racktwin/calibration/training_run.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/facility/gpu_power.hpp"
#include "racktwin/facility/rack_power.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/planner/training_search.hpp"
#include "racktwin/training/timeline.hpp"

namespace racktwin {
namespace {

using training::Cluster;
using training::Split;
using training::Step;

constexpr int kFewestOnCurve = 8;

std::vector<System> resolve_systems(const TrainRequest& request) {
  std::vector<System> systems = priced_systems(
      request.systems.empty() ? std::vector<std::string>{kDefaultSystem} : request.systems, request.prices);
  for (System& system : systems) {
    if (request.per_domain)
      system = with_origin("--per-domain", [&] { return with_domain(system, *request.per_domain); });
    if (request.power_cap)
      with_origin("--power-cap", [&] { check_power_cap(system.gpu, *request.power_cap); });
  }
  return systems;
}

void check_request(const TrainRequest& request, const Model& model) {
  if (request.global_batch < 1)
    throw InputError("--global-batch is missing; give the sequences in a step, such as 2048");
  if (request.sequence_length < 1)
    throw InputError("--seq-len is missing; give the tokens in a sequence, such as 8192");
  if (const int limit = request.max_context.value_or(model.max_context); request.sequence_length > limit) {
    throw InputError("--seq-len {} is over the {} tokens that {} takes; add --max-model-len {}",
                     request.sequence_length, limit, model.name, request.sequence_length);
  }
  if (const int micro = request.micro_batch.value_or(1); request.global_batch % micro != 0) {
    throw InputError(
        "--global-batch {} is no multiple of --micro-batch {}; use a global batch of {}, or a micro-batch of "
        "{}",
        request.global_batch, micro, round_up(request.global_batch, micro),
        std::gcd(request.global_batch, micro));
  }
  if (!request.software.empty() && training::release_number(request.software).empty())
    throw InputError("--software: {} names no release; give a year and month, such as 25.11",
                     quote(request.software));
}

// The question on one system.
class Asker {
 public:
  Asker(const TrainRequest& request, const Model& model, const System& system,
        const training::Release& release)
      : request_(request),
        release_(release),
        machine_(system),
        task_{model,
              with_origin("--precision",
                          [&] { return training::parse_training_precision(request.precision, system.gpu); }),
              request.global_batch,
              request.sequence_length,
              request.with_mtp,
              request.lora_rank},
        flops_per_token_(model_flops_per_token(machine_, task_)),
        budget_(request.budget.on(system)) {}

  TrainAnswer answer(bool writes_timeline) const {
    const System& system = machine_.system;
    TrainAnswer answer{.system = system, .precision = task_.precision, .price = system.price};
    const Step step = request_.layout ? given_step() : searched_step(answer);
    answer.best = point(step);
    answer.gpus_paid = gpus_paid(answer);
    answer.power = wall_power_per_gpu(system, rack_design(system), answer.best.gpu_power) * step.split.gpus();
    if (request_.with_scaling) answer.scaling = scaling(answer.best);
    if (request_.campaign.tokens > 0) {
      const FailureRates rates =
          with_origin("--failure-rates", [&] { return load_failure_rates(request_.failure_rates); });
      answer.campaign = plan_campaign(system, rates, answer.best,
                                      {checkpoint_bytes(machine_, task_), task_.tokens_per_step(),
                                       answer.gpus_paid, system.price.per_gpu},
                                      request_.campaign);
      answer.gpus_paid = answer.campaign->gpus_paid;
    }
    const training::PreparedSplit prepared(machine_, task_, {step.split});
    answer.assumptions = assumptions(answer, prepared);
    if (writes_timeline)
      write_timeline(request_.timeline_path, answer.best.step,
                     prepared.chunk_times(release_.overheads, step));
    return answer;
  }

 private:
  Cluster cluster() const {
    const System& system = machine_.system;
    if (request_.budget.racks) return {*budget_, divide_up(*budget_, system.gpus_per_domain())};
    if (budget_ || !request_.layout) return {budget_.value_or(kDefaultBudget)};
    const Split& split = request_.layout->split;
    if (request_.layout->has_dp) return {split.gpus()};
    const double least = 1.0 * split.gpus() * dp_granule(split);
    return {static_cast<int>(std::clamp<double>(least, kDefaultBudget, kMostGpus))};
  }

  training::SearchResult search_on(Cluster on) const {
    return search(machine_, task_, release_.overheads, on, request_.micro_batch);
  }

  // A layout that fits on `from`, or else on the least doubling of it that has one.
  std::string what_would_fit(Cluster from) const {
    for (Cluster on = from; on.gpus <= kMostGpus; on = {2 * on.gpus}) {
      const training::SearchResult found = search(machine_, task_, release_.overheads, on);
      if (found.best.empty()) continue;
      const Split& split = found.best.front().split;
      return fmt::format("--gpus {} --layout {} --micro-batch {} fits", split.gpus(), to_string(split),
                         split.micro_batch);
    }
    return "no number of GPUs would do; lower --seq-len or raise --global-batch";
  }

  // The smallest change to a layout that makes it fit.
  std::string nearest_fit(const training::PartialSplit& given, const Step& missed) const {
    training::PartialSplit open{.split = missed.split, .has_dp = true, .has_micro_batch = true};
    open.split.recompute = training::Recompute::none;
    open.split.offload = training::Offload::none;
    open.split.fsdp = given.split.fsdp;
    for (const int micro_batch : {missed.split.micro_batch, 1}) {
      open.split.micro_batch = micro_batch;
      const Step step = complete(machine_, task_, release_.overheads, cluster(), open);
      if (step.memory.fits())
        return fmt::format("--layout {} --micro-batch {} fits", to_string(step.split), micro_batch);
    }
    return what_would_fit(cluster());
  }

  Step given_step() const {
    training::PartialSplit partial = *request_.layout;
    partial.has_fsdp = true;
    partial.has_micro_batch = request_.micro_batch.has_value();
    partial.split.micro_batch = request_.micro_batch.value_or(1);
    const Step step = with_origin(
        "--layout", [&] { return complete(machine_, task_, release_.overheads, cluster(), partial); });
    if (step.memory.fits()) return step;
    throw Infeasible("the layout does not fit on {}: at its leanest, as {}, it {}; {}", machine_.system.name,
                     to_string(step.split), describe_shortfall(machine_.system, step),
                     nearest_fit(partial, step));
  }

  Step searched_step(TrainAnswer& answer) const {
    const training::SearchResult found = search_on(cluster());
    if (found.best.empty()) {
      const Step miss = found.nearest_miss.value_or(Step());
      throw Infeasible("no layout of {} fits on {} GPUs of {}: the nearest, {}, {}; {}", task_.model.name,
                       cluster().gpus, machine_.system.name, to_string(miss.split),
                       describe_shortfall(machine_.system, miss), what_would_fit(cluster()));
    }
    answer.evaluated = found.evaluated;
    for (const Step& step : std::span(found.best).subspan(1)) answer.runners_up.push_back(point(step));
    return found.best.front();
  }

  TrainPoint point(const Step& step) const {
    const Gpu& gpu = machine_.system.gpu;
    TrainPoint point{with_power(machine_.system, step, request_.power_cap)};
    point.tokens_per_second = task_.tokens_per_step() / point.step.time.value();
    point.model_rate = flops_per_token_ * point.per_gpu() / kSecond;
    point.mfu = point.model_rate / gpu.rate(gpu.arithmetic_for({task_.precision}));
    return point;
  }

  std::vector<TrainPoint> scaling(const TrainPoint& last) const {
    std::vector<TrainPoint> curve;
    for (int gpus = kFewestOnCurve; gpus < last.step.split.gpus(); gpus *= 2) {
      const training::SearchResult found = search_on({gpus});
      if (!found.best.empty()) curve.push_back(point(found.best.front()));
    }
    curve.push_back(last);
    return curve;
  }

  int gpus_paid(const TrainAnswer& answer) const {
    const System& system = machine_.system;
    const int used = answer.best.step.split.gpus();
    const int budget = budget_.value_or(request_.layout ? used : kDefaultBudget);
    const training::Seating seating = answer.seating();
    // A rack is paid for whole, though its last GPUs stay empty.
    const int spanned = used + (seating.domains - 1) * (system.gpus_per_domain() - seating.per_domain);
    return billed_gpus(system, request_.billing,
                       std::max(budget, request_.billing == BillingUnit::rack ? spanned : used));
  }

  std::vector<std::string> assumptions(const TrainAnswer& answer,
                                       const training::PreparedSplit& prepared) const {
    std::vector<std::string> lines = {
        "this predicts speed, not convergence: it does not say whether the batch or the format trains well",
        fmt::format("the software is Megatron as in NeMo {}, as well tuned as its published runs",
                    release_.name),
        "gradients are BF16 and Adam's state is FP32, shared out over the replicas; the runtime takes 4 GiB"};
    // Papers give the batch in tokens. This is about four times DeepSeek-V3's, which is among the largest.
    constexpr double kImplausibleStepTokens = 250e6;
    if (const double tokens = static_cast<double>(request_.global_batch) * request_.sequence_length;
        tokens > kImplausibleStepTokens) {
      lines.push_back(
          fmt::format("--global-batch counts sequences, so a step has {} tokens; if you meant tokens, divide "
                      "by --seq-len",
                      show_count(static_cast<std::int64_t>(tokens))));
    }
    const Split& split = answer.best.step.split;
    if (training::expert_count(task_.model) > 0)
      lines.emplace_back(
          "routing is balanced, as the published runs force it to be; a real router is slower");
    if (split.fsdp && training::expert_count(task_.model) > 0)
      lines.emplace_back(
          "no run of an expert model under FSDP was measured; all of them were pipelined or replicated");
    if (task_.lora_rank > 0)
      lines.emplace_back(
          "LoRA is not validated; adapters are on the blocks' dense matrices, and experts stay frozen");
    if (split.offload != training::Offload::none)
      lines.emplace_back("offload is not validated; it runs at the CPU link's full rate");
    if (split.gpus() > training::kMostMeasuredGpus)
      lines.push_back(
          fmt::format("no run on more than {} GPUs was measured", show_count(training::kMostMeasuredGpus)));
    if (split.tp > training::kWidestMeasuredTensor || split.cp > training::kWidestMeasuredContext) {
      lines.push_back(fmt::format("no run with tp above {} or cp above {} was measured",
                                  training::kWidestMeasuredTensor, training::kWidestMeasuredContext));
    }
    if (request_.power_cap)
      lines.emplace_back("the layout is chosen at full clock, and then slowed to the cap");
    if (answer.campaign) add_campaign_assumptions(lines);
    for (const std::string& line : prepared.assumptions()) add_once(lines, line);
    for (const std::string& line : task_.model.assumptions) add_once(lines, line);
    return lines;
  }

  void add_campaign_assumptions(std::vector<std::string>& lines) const {
    if (request_.failure_rates == kDefaultFailureRates) lines.emplace_back(kFailureRateAssumption);
    if (!request_.campaign.storage_bandwidth)
      lines.push_back(
          fmt::format("storage gives {} for each GPU (--storage-bandwidth)", show(training::kStoragePerGpu)));
    if (!request_.campaign.checkpoint_time)
      lines.emplace_back(
          "training pauses for 5 s and the whole write of each checkpoint (--checkpoint-time)");
    lines.emplace_back(
        "any spare tray can stand in for any other; energy is at the wall, without cooling or storage");
  }

  const TrainRequest& request_;
  const training::Release& release_;
  training::Machine machine_;
  training::Task task_;
  Flops flops_per_token_;
  std::optional<int> budget_;
};

}  // namespace

TrainResult train(const TrainRequest& request) {
  const Model model = load_model(request.model);
  const std::vector<System> systems = resolve_systems(request);
  check_request(request, model);
  const std::vector<training::Release> releases = training::load_releases();
  const training::Release& release = releases[release_index(releases, request.software)];

  TrainResult result{model.name, release.name, request.global_batch, request.sequence_length};
  for (const System& system : systems) {
    try {
      const bool writes_timeline = !request.timeline_path.empty() && result.answers.empty();
      result.answers.push_back(Asker(request, model, system, release).answer(writes_timeline));
    } catch (const Infeasible& refusal) {
      result.refusals.emplace_back(system.name, refusal.what());
    }
  }
  if (result.answers.empty()) throw Infeasible("{}", result.refusals.front().second);
  return result;
}

std::vector<std::string> training_axes(const TrainAnswer& answer, bool crossing) {
  const Split& split = answer.best.step.split;
  const training::Seating seating = answer.seating();
  std::vector<std::string> axes;
  const auto add = [&](const char* name, int size, bool crosses) {
    if (size > 1 && crosses == crossing) axes.emplace_back(name);
  };
  add("tp", split.tp, seating.tensor.crosses_domains());
  add("cp", split.cp, seating.context.crosses_domains());
  add("etp", split.etp, seating.expert_tensor.crosses_domains());
  add("ep", split.ep, seating.expert.crosses_domains());
  add("dp", split.dp, seating.data.crosses_domains());
  add("pp", split.pp, seating.pipeline_crosses);
  return axes;
}

AnsweredTable train_table(const std::string& path, const std::string& system) {
  TableReader reader(path, TrainingRunReader::columns());
  for (const std::string& required : TrainingRunReader::columns()) reader.column(required);
  TrainingRunReader runs(system);
  const std::vector<training::Release> releases = training::load_releases();
  return answer_table(reader, {"predicted_tokens_s_per_gpu"}, [&](const TableReader& row) -> RowAnswer {
    return [&releases, run = runs.read(row)]() -> std::vector<std::string> {
      return {fmt::format("{:.6g}", predict_tokens_per_second_per_gpu(run, releases))};
    };
  });
}

}  // namespace racktwin
