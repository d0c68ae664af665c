#include "cli/commands.hpp"
#include "cli/launch_flags.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/train.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {
namespace {

constexpr int kHighestLoraRank = 4096;
constexpr Seconds kDay = 24 * kHour;
constexpr Joules kMegawattHour = 1000 * kKilowatt * kHour;

// In the order of training::Part.
constexpr std::array<const char*, training::kPartNames.size()> kPartTitles = {"Dense products",
                                                                              "Expert products",
                                                                              "Attention",
                                                                              "Norms, activations, casts",
                                                                              "Routing",
                                                                              "Recomputation",
                                                                              "Tensor-parallel transfers",
                                                                              "Context ring",
                                                                              "Expert exchange",
                                                                              "Waiting for the host",
                                                                              "Pipeline transfers",
                                                                              "Pipeline bubble",
                                                                              "Data-parallel transfers",
                                                                              "Offload",
                                                                              "Optimiser",
                                                                              "Stragglers",
                                                                              "Power cap"};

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

template <typename Q>
Flag::Setter positive(std::optional<Q>& target) {
  return [&target](const std::string& value) { target = parse_positive<Q>(value); };
}

std::string show_long(Seconds time) {
  constexpr Seconds kMinute = 60 * kSecond;
  if (time < 2 * kMinute) return show(time);
  return time < 2 * kHour ? show(time / kMinute) + " min" : show(time / kHour) + " h";
}

std::string place_of(const TrainAnswer& answer) {
  const training::Seating seating = answer.seating();
  if (seating.domains == 1) return "in one NVLink domain";
  const auto listed = [&](bool crossing) {
    const std::vector<std::string> axes = training_axes(answer, crossing);
    return axes.empty() ? "nothing" : join(axes, ", ");
  };
  return fmt::format("in {} NVLink domains, {} of {} in each; inside: {}; across: {}",
                     show_count(seating.domains), seating.per_domain, answer.system.gpus_per_domain(),
                     listed(false), listed(true));
}

void print_summary(const TrainAnswer& answer) {
  const TrainPoint& best = answer.best;
  const training::Split& split = best.step.split;
  print(fmt::format(
      "--layout {} --micro-batch {}{}\n\n", to_string(split), split.micro_batch,
      answer.evaluated > 0 ? dim(fmt::format("  (the best of {})", show_count(answer.evaluated))) : ""));
  TextTable table("lrl");
  table.row({"GPUs in use", show_count(split.gpus()), place_of(answer)});
  table.row({"GPUs paid for", show_count(answer.gpus_paid),
             fmt::format("${:.2f}/GPU-hour, {}", answer.price.per_gpu / kDollarPerHour, answer.price.basis)});
  table.row({"Step", show(best.step.time),
             fmt::format("micro-batches for each replica: {}", show_count(best.step.micro_batches))});
  table.row({"Tokens/s per GPU", show(best.per_gpu()), show(best.tokens_per_second) + " in all"});
  table.row({"MFU", show_percent(best.mfu),
             fmt::format("{} per GPU, against the dense {} peak", show(best.model_rate),
                         name_of(answer.precision))});
  table.row({"Power", show(answer.power),
             fmt::format("at the wall; each GPU itself draws {}{}", show(best.gpu_power),
                         best.clock < 1 ? ", at " + show_percent(best.clock) + " of its clock" : "")});
  print(table.text());
}

void print_campaign(const training::Campaign& run) {
  print_heading("The whole run");
  TextTable table("lrl");
  table.row({"Days", show(run.duration / kDay), show(run.steps) + " steps"});
  table.row({"Cost", "$" + show(run.cost.value())});
  table.row({"Energy", show(run.energy / kMegawattHour) + " MWh"});
  table.row({"Effective time", show_percent(run.effective_time_ratio),
             "after checkpoints, restarts and lost work"});
  table.row(
      {"Stops", show(run.stops),
       fmt::format("one every {}; {} to restart; spare trays: {}", show_long(run.mean_time_between_stops),
                   show_long(run.restart_time), show_count(run.spare_trays))});
  table.row({"Checkpoint", show(run.checkpoint),
             fmt::format("every {}, with a pause of {}", show_long(run.checkpoint_interval),
                         show_long(run.checkpoint_time))});
  table.row({"Storage", show(run.storage_bandwidth), "the tokens need " + show(run.data_bandwidth)});
  print(table.text());
}

void print_step(const training::Step& step, const Gpu& gpu) {
  print_heading("Where the step goes, on the slowest stage");
  TextTable parts("lrr");
  for (std::size_t part = 0; part < kPartTitles.size(); ++part) {
    const Seconds time = step.times.parts[part];
    if (time > Seconds()) parts.row({kPartTitles[part], show(time), show_percent(time / step.time)});
  }
  print(parts.text());

  const training::Footprint& memory = step.memory;
  print_heading(step.split.pp > 1 ? fmt::format("Memory per GPU, on the fullest stage ({})", memory.stage)
                                  : "Memory per GPU");
  TextTable table("lrl");
  table.row({"Weights", show(memory.weights)});
  table.row({"Gradients", show(memory.gradients)});
  table.row({"Optimiser", show(memory.optimizer)});
  table.row({"Saved activations", show(memory.activations)});
  table.row({"Working and runtime", show(memory.working)});
  table.row({"In HBM", show(memory.hbm()), "of " + show(gpu.hbm)});
  if (memory.cpu() > Bytes()) table.row({"In CPU memory", show(memory.cpu())});
  print(table.text());
}

const std::vector<std::string> kPointHeader = {"Layout", "Micro-batch",      "GPUs",
                                               "Step",   "Tokens/s per GPU", "MFU"};

std::vector<std::string> cells_of(const TrainPoint& point) {
  const training::Split& split = point.step.split;
  return {to_string(split),      show_count(split.micro_batch), show_count(split.gpus()),
          show(point.step.time), show(point.per_gpu()),         show_percent(point.mfu)};
}

void print_points(std::string_view title, const std::vector<TrainPoint>& points) {
  if (points.empty()) return;
  print_heading(title);
  TextTable table("lrrrrr");
  table.header(kPointHeader);
  for (const TrainPoint& point : points) table.row(cells_of(point));
  print(table.text());
}

void print_side_by_side(const TrainResult& result) {
  TextTable table("lllrrrrrrrr");
  std::vector<std::string> header = {"System", "Format"};
  header.insert(header.end(), kPointHeader.begin(), kPointHeader.end());
  if (result.answers.front().campaign) header.insert(header.end(), {"Days", "MWh", "Cost"});
  table.header(header);
  std::vector<std::string> assumptions;
  for (const TrainAnswer& answer : result.answers) {
    std::vector<std::string> row = cells_of(answer.best);
    row.insert(row.begin(), {answer.system.name, std::string(name_of(answer.precision))});
    if (const auto& run = answer.campaign)
      row.insert(row.end(), {show(run->duration / kDay), show(run->energy / kMegawattHour),
                             "$" + show(run->cost.value())});
    table.row(row);
    for (const std::string& line : answer.assumptions) add_once(assumptions, line);
  }
  print(table.text());
  for (const auto& [system, reason] : result.refusals) print(fmt::format("\n{}: {}\n", system, reason));
  for (const TrainAnswer& answer : result.answers)
    print_points("Scaling on " + answer.system.name, answer.scaling);
  print_list("Assumptions", assumptions);
}

void print_report(const TrainResult& result) {
  const TrainAnswer& answer = result.answers.front();
  const std::string batch = fmt::format("{} sequences of {} tokens a step", show_count(result.global_batch),
                                        show_count(result.sequence_length));
  if (result.answers.size() + result.refusals.size() > 1) {
    print(bold(fmt::format("{}: {}", result.model, batch)) + "\n\n");
    print_side_by_side(result);
    return;
  }
  print(bold(fmt::format("{} in {} on {}: {}", result.model, name_of(answer.precision), answer.system.name,
                         batch)) +
        "\n");
  print_summary(answer);
  if (answer.campaign) print_campaign(*answer.campaign);
  print_step(answer.best.step, answer.system.gpu);
  print_points("Runners-up", answer.runners_up);
  print_points("Scaling, at the same global batch", answer.scaling);
  print_list("Assumptions", answer.assumptions);
}

class TrainCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("--table", "FILE", "Answer every row of a CSV table, in place of one question", table_);
    flags.text("--timeline", "FILE", "Write one step as a trace for Perfetto", request_.timeline_path);
    flags.toggle("--scaling", "Also search on 8, 16, 32 ... GPUs, up to the budget", request_.with_scaling);
    declare_task(flags);
    flags.group("Machine");
    flags.texts("--system", "NAME", "A name from `racktwin list` or a TOML file; repeat to compare",
                request_.systems);
    declare_budget(flags, request_.budget);
    flags.count("--per-domain", "Rewire the system into NVLink domains of this many GPUs",
                request_.per_domain, 1, kMostGpus);
    flags.add("--power-cap", "POWER", "For each GPU, such as 1000W", positive(request_.power_cap));
    declare_prices(flags, request_.prices, request_.billing);
    declare_campaign(flags);
    launch_.declare_export(flags, "the layout, under Megatron-LM,");
  }

  Exit run(const Common& common) override {
    if (!table_.empty()) {
      common.allow_only("--table", {"--system"});
      if (request_.systems.size() > 1)
        throw InputError("--table takes one --system; name the others in its system column");
      return print_table(
          train_table(table_, request_.systems.empty() ? kDefaultSystem : request_.systems.front()), common);
    }
    if (request_.model.empty()) throw InputError("MODEL is missing; for example: {}", kTrainCommand.example);
    if (request_.layout)
      common.refuse("searches for its own layouts, so it cannot go with --layout", {"--scaling"});
    if (request_.campaign.tokens == 0) {
      common.refuse("has no effect without --tokens",
                    {"--storage-bandwidth", "--checkpoint-time", "--checkpoint-interval", "--restart-time",
                     "--spare-trays", "--failure-rates"});
    }
    launch_.check(common, request_.systems.size());
    const TrainResult result = train(request_);
    launch_.write(request_, result);
    launch_.deliver(common, [&] { return to_json(result); }, [&] { print_report(result); });
    return Exit::answered;
  }

 private:
  void declare_task(Flags& flags) {
    flags.group("Training");
    flags.text("MODEL", "", "A catalog name, Hugging Face id, folder, config.json or TOML file",
               request_.model);
    flags.count("--global-batch", "Sequences in each step", request_.global_batch, 1, training::kMostBatch);
    flags.count("--seq-len", "Tokens in each sequence", request_.sequence_length, 1,
                training::kLongestSequence);
    flags.text("--precision", "FORMAT", "bf16 (default), fp8, mxfp8, nvfp4 or fastest", request_.precision);
    flags.add("--layout", "LAYOUT",
              "Such as tp=4,pp=8,vp=4; also cp, dp, ep, etp, fsdp, recompute, offload (default: search)",
              [&](const std::string& value) { request_.layout = training::parse_split(value); });
    flags.count("--micro-batch", "Sequences in each pass (default: the fastest)", request_.micro_batch, 1,
                training::kMostMicroBatch);
    flags.toggle("--mtp", "Also train a multi-token-prediction layer", request_.with_mtp);
    flags.count("--lora-rank", "Fine-tune adapters of this rank, with the weights frozen", request_.lora_rank,
                1, kHighestLoraRank);
    flags.text("--software", "RELEASE", "A NeMo release, such as 25.11 (default: the newest fitted)",
               request_.software);
    flags.count("--max-model-len", "Replaces the model's context limit", request_.max_context, 1,
                kMostTokens);
  }

  void declare_campaign(Flags& flags) {
    training::CampaignChoice& campaign = request_.campaign;
    flags.group("The whole run");
    flags.add("--tokens", "N", "Tokens to train on, such as 15e12 or 15T",
              [&](const std::string& value) { campaign.tokens = parse_tokens(value); });
    flags.add("--storage-bandwidth", "RATE", "In all, such as 1TB/s (default: 250MB/s for each GPU)",
              positive(campaign.storage_bandwidth));
    flags.add("--checkpoint-time", "TIME", "The pause for a checkpoint (default: its whole write)",
              positive(campaign.checkpoint_time));
    flags.add("--checkpoint-interval", "TIME", "Default: Young and Daly's optimum",
              positive(campaign.checkpoint_interval));
    flags.add("--restart-time", "TIME", "From a stop until work resumes (default: 10min and the load)",
              positive(campaign.restart_time));
    flags.count("--spare-trays", "Default: as many as make the bill least", campaign.spare_trays, 0,
                kMostGpus);
    flags.text("--failure-rates", "FILE", "A TOML file of failure rates (default: Llama 3's)",
               request_.failure_rates);
  }

  TrainRequest request_;
  LaunchFlags launch_;
  std::string table_;
};

}  // namespace

const CommandEntry kTrainCommand = {"train", "Predict a training run, or search for its layout",
                                    "racktwin train deepseek-v3 --racks 32 --global-batch 16384 --seq-len "
                                    "4096 --precision mxfp8 --tokens 15e12",
                                    make_command<TrainCommand>};

}  // namespace racktwin::cli
