#include "racktwin/questions/training_run.hpp"

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/sharding/layout.hpp"

namespace racktwin {
namespace {

using training::Split;

template <typename Parser>
auto parsed(const TableReader& row, std::string_view name, Parser parser) {
  return with_origin(row.where(row.column(name)), [&] { return parser(row.text(name)); });
}

void apply_flags(std::string_view flags, training::Task& task) {
  constexpr std::string_view kVocabulary = "vocab";
  constexpr int kLargestVocabulary = 10'000'000;
  const std::string lowered = lower_case(flags);
  for (const std::string_view written : split(lowered, ';')) {
    const std::string_view flag = trim(written);
    if (flag == "with_mtp") task.with_mtp = true;
    if (flag.starts_with(kVocabulary))
      task.model.vocabulary =
          static_cast<int>(parse_count(flag.substr(kVocabulary.size()), 1, kLargestVocabulary));
  }
}

training::PartialSplit read_split(const TableReader& row) {
  constexpr int kWidest = 4096;
  const auto size = [&](std::string_view name, int most) {
    return row.has(name) ? row.count(name, 1, most) : 1;
  };
  training::PartialSplit partial{.split = {.tp = size("tp", kWidest),
                                           .cp = size("cp", kWidest),
                                           .pp = size("pp", kMostStages),
                                           .vp = size("vp", kMostStages),
                                           .ep = size("ep", kWidest),
                                           .etp = size("etp", kWidest),
                                           .micro_batch = size("micro_batch", training::kMostMicroBatch)},
                                 .has_fsdp = row.has("fsdp"),
                                 .has_recompute = row.has("recompute")};
  Split& split = partial.split;
  if (partial.has_fsdp) split.fsdp = parsed(row, "fsdp", training::parse_switch);
  if (partial.has_recompute) split.recompute = parsed(row, "recompute", training::parse_recompute);
  // Megatron ignores the chunks of a pipeline of one stage.
  if (split.pp == 1) split.vp = 1;
  const int gpus = row.count("gpus", 1, kMostGpus);
  const std::int64_t replica = std::int64_t{split.tp} * split.cp * split.pp;
  if (gpus % replica != 0) {
    throw InputError("{}: {} GPUs are no multiple of tp x cp x pp = {}; use {}", row.where(), gpus, replica,
                     round_up<std::int64_t>(gpus, replica));
  }
  split.dp = static_cast<int>(gpus / replica);
  return partial;
}

}  // namespace

std::vector<std::string> TrainingRunReader::columns() {
  return {"model", "gpus", "global_batch", "seq_len"};
}

training::Task TrainingRunReader::read_task(const TableReader& row, const Gpu& gpu) {
  const std::string& model = row.text("model");
  if (!models_.contains(model)) models_.emplace(model, parsed(row, "model", load_model));
  training::Task task{.model = models_[model],
                      .global_batch = row.count("global_batch", 1, training::kMostBatch),
                      .sequence_length = row.count("seq_len", 1, training::kLongestSequence)};
  if (row.has("precision")) {
    task.precision = parsed(row, "precision", [&](const std::string& name) {
      return training::parse_training_precision(name, gpu);
    });
  }
  if (row.has("flags")) parsed(row, "flags", [&](const std::string& flags) { apply_flags(flags, task); });
  return task;
}

TrainingRun TrainingRunReader::read(const TableReader& row) {
  const auto cell = [&](const char* column) { return row.has(column) ? row.text(column) : ""; };
  const std::string system = row.has("system") ? row.text("system") : default_system_;
  if (!machines_.contains(system)) {
    machines_[system] =
        with_origin(row.where(), [&] { return std::make_shared<training::Machine>(load_system(system)); });
  }
  const auto machine = machines_[system];
  auto& task = tasks_[{system, cell("model"), cell("global_batch"), cell("seq_len"), cell("precision"),
                       cell("flags")}];
  if (!task) task = std::make_shared<training::Task>(read_task(row, machine->system.gpu));
  return {machine, task, read_split(row), cell("software_version")};
}

double predict_tokens_per_second_per_gpu(const TrainingRun& run,
                                         const std::vector<training::Release>& releases) {
  const training::Step step = training::PreparedSplit(*run.machine, *run.task, run.split)
                                  .step(releases[training::release_index(releases, run.software)].overheads);
  if (!step.memory.fits()) {
    throw Infeasible("{} {}", to_string(step.split), training::describe_shortfall(run.machine->system, step));
  }
  return run.tokens_per_second_per_gpu(step);
}

}  // namespace racktwin
