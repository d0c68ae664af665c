#include "racktwin/commands/train.hpp"

#include <numeric>

#include "racktwin/core/text.hpp"
#include "racktwin/facility/gpu_power.hpp"
#include "racktwin/facility/rack_power.hpp"
#include "racktwin/hardware/unvalidated.hpp"
#include "racktwin/launch/megatron.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/planner/training_search.hpp"
#include "racktwin/questions/timed_faults.hpp"
#include "racktwin/questions/training_run.hpp"
#include "racktwin/training/timeline.hpp"

namespace racktwin {
namespace {

using training::Cluster;
using training::Split;
using training::Step;

constexpr int kFewestOnCurve = 8;
constexpr int kHighestLoraRank = 4096;

// 15e12, 15T or 300B.
double parse_tokens(std::string_view text) {
  constexpr std::string_view kSuffixes = "kmbt";
  constexpr std::array kScales = {1e3, 1e6, 1e9, 1e12};
  constexpr double kMost = 1e18;
  const std::string lowered = lower_case(trim(text));
  const std::size_t suffix = lowered.empty() ? std::string_view::npos : kSuffixes.find(lowered.back());
  const double tokens = suffix == std::string_view::npos
                            ? parse_number(text)
                            : parse_number(lowered.substr(0, lowered.size() - 1)) * kScales[suffix];
  if (tokens < 1 || tokens > kMost)
    throw InputError("{} is out of range; give 1 to 1e18, as in 15e12 or 15T", quote(text));
  return tokens;
}

void check_request(const TrainRequest& request, const Model& model) {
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
        budget_(request.machine.budget.on(system)) {}

  TrainAnswer answer(bool writes_timeline) const {
    const System& system = machine_.system;
    TrainAnswer answer{.system = system, .precision = task_.precision, .price = system.price};
    const Step step = request_.layout ? given_step() : searched_step(answer);
    answer.best = point(step);
    answer.gpus_paid = gpus_paid(answer);
    answer.power = wall_power_per_gpu(system, rack_design(system), answer.best.gpu_power) * step.split.gpus();
    if (request_.with_scaling) answer.scaling = scaling(answer.best);
    if (request_.campaign.tokens > 0) {
      const FailureRates rates = resolve_failure_rates(request_.failure_rates);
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
    if (request_.machine.budget.racks) return {*budget_, divide_up(*budget_, system.gpus_per_domain())};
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
    TrainPoint point{with_power(machine_.system, step, request_.machine.power_cap)};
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
    return billed_gpus(system, request_.machine.billing,
                       std::max(budget, request_.machine.billing == BillingUnit::rack ? spanned : used));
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
    if (request_.machine.power_cap) {
      lines.emplace_back("the layout is chosen at full clock, and then slowed to the cap");
      lines.push_back(power_cap_assumption(machine_.system.gpu, *request_.machine.power_cap));
    }
    mark_unvalidated(lines, machine_.system);
    if (answer.campaign) add_campaign_assumptions(lines);
    for (const std::string& line : prepared.assumptions()) add_once(lines, line);
    for (const std::string& line : task_.model.assumptions) add_once(lines, line);
    return lines;
  }

  void add_campaign_assumptions(std::vector<std::string>& lines) const {
    if (request_.failure_rates.empty()) lines.emplace_back(kFailureRateAssumption);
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

ExportResult export_megatron(const TrainRequest& request, const TrainResult& result) {
  const TrainAnswer& answer = result.answers.front();
  const training::Split& split = answer.best.step.split;
  launch::Bundle bundle =
      launch::megatron_files({load_model(request.model), answer.precision, request.global_batch,
                              request.sequence_length, request.with_mtp, request.lora_rank},
                             split, answer.system);
  mark_unvalidated(bundle.caveats, answer.system);
  if (request.machine.power_cap)
    bundle.caveats.push_back(fmt::format("a power cap was priced: run `nvidia-smi -pl {:.0f}` on each node",
                                         request.machine.power_cap->value()));
  return export_bundle(
      request.export_to, std::move(bundle), launch::kMegatronVersion,
      fmt::format("{} in {} on {} GPUs of {}, as {} with micro-batches of {}. Predicted: {} a step, "
                  "and {} tokens a second for each GPU.\n\n"
                  "`sbatch job.sbatch` times fifty steps on mock data; set `MEGATRON` to your "
                  "checkout. Compare the log's elapsed time\n"
                  "per iteration. The model has the priced shapes; your data, tokenizer, schedule "
                  "and numerical settings go in train.sh.\n",
                  result.model, name_of(answer.precision), show_count(split.gpus()), answer.system.name,
                  to_string(split), split.micro_batch, show(answer.best.step.time),
                  show(answer.best.per_gpu())));
}

}  // namespace

void declare(Schema& schema, TrainRequest& request) {
  schema.about("Predict a training run, or search for its layout",
               "racktwin train deepseek-v3 --racks 32 --global-batch 16384 --seq-len 4096 --precision mxfp8 "
               "--tokens 15e12");
  schema.text("--table", "FILE", "Answer every row of a CSV table, in place of one question", request.table)
      .alone({"--system"});
  schema.text("--timeline", "FILE", "Write one step as a trace for Perfetto", request.timeline_path);
  schema.toggle("--scaling", "Also search on 8, 16, 32 ... GPUs, up to the budget", request.with_scaling)
      .excludes({"--layout"});
  schema.group("Training");
  declare_model_name(schema, request.model).required({"--table"});
  schema.count("--global-batch", "Sequences in each step", request.global_batch, 1, training::kMostBatch)
      .required({"--table"});
  schema.count("--seq-len", "Tokens in each sequence", request.sequence_length, 1, training::kLongestSequence)
      .required({"--table"});
  schema.text("--precision", "FORMAT", "bf16, fp8, mxfp8, nvfp4 or fastest", request.precision);
  schema.add("--layout", "LAYOUT",
             "Such as tp=4,pp=8,vp=4; also cp, dp, ep, etp, fsdp, recompute, offload (default: search)",
             request.layout, training::parse_split);
  schema.count("--micro-batch", "Sequences in each pass (default: the fastest)", request.micro_batch, 1,
               training::kMostMicroBatch);
  schema.toggle("--mtp", "Also train a multi-token-prediction layer", request.with_mtp);
  schema
      .count("--lora-rank", "Fine-tune adapters of this rank, with the weights frozen", request.lora_rank, 1,
             kHighestLoraRank)
      .usual = {};
  schema.text("--software", "RELEASE", "A NeMo release, such as 25.11 (default: the newest fitted)",
              request.software);
  declare_context_limit(schema, request.max_context);
  schema.group("Machine");
  declare_systems(schema, request.systems);
  declare_machine(schema, request.machine);

  training::CampaignChoice& campaign = request.campaign;
  const auto of_run = [](Schema::Option& option) { option.needs({"--tokens"}); };
  schema.group("The whole run");
  schema.add("--tokens", "N", "Tokens to train on, such as 15e12 or 15T", campaign.tokens, parse_tokens)
      .usual = {};
  of_run(schema.add("--storage-bandwidth", "RATE", "In all, such as 1TB/s (default: 250MB/s for each GPU)",
                    campaign.storage_bandwidth, parse_positive<BytesPerSecond>));
  of_run(schema.add("--checkpoint-time", "TIME", "The pause for a checkpoint (default: its whole write)",
                    campaign.checkpoint_time, parse_positive<Seconds>));
  of_run(schema.add("--checkpoint-interval", "TIME", "Default: Young and Daly's optimum",
                    campaign.checkpoint_interval, parse_positive<Seconds>));
  of_run(schema.add("--restart-time", "TIME", "From a stop until work resumes (default: 10min and the load)",
                    campaign.restart_time, parse_positive<Seconds>));
  of_run(schema.count("--spare-trays", "Default: as many as make the bill least", campaign.spare_trays, 0,
                      kMostGpus));
  of_run(declare_failure_rates(schema, request.failure_rates));
  declare_export(schema, request.export_to, "the layout, under Megatron-LM,");
}

TrainResult train(const TrainRequest& request) {
  const Model model = load_model(request.model);
  check_export(request.export_to, request.systems);
  check_request(request, model);
  const std::vector<training::Release> releases = training::load_releases();
  const training::Release& release = releases[release_index(releases, request.software)];

  TrainResult result{{}, model.name, release.name, request.global_batch, request.sequence_length};
  result.ask_each(or_default(request.systems), request.machine, [&](const System& system) {
    return Asker(request, model, system, release)
        .answer(!request.timeline_path.empty() && result.answers.empty());
  });
  if (!request.export_to.folder.empty()) result.exported = export_megatron(request, result);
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

std::variant<TrainResult, AnsweredTable> train_one_or_table(const TrainRequest& request) {
  if (request.table.empty()) return train(request);
  if (request.systems.size() > 1)
    throw InputError("--table takes one --system; name the others in its system column");
  const std::string system = or_default(request.systems).front();
  return with_unvalidated_marks(train_table(request.table, system), system);
}

}  // namespace racktwin
