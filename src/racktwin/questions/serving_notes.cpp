#include "racktwin/questions/serving_notes.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/text.hpp"
#include "racktwin/facility/serving_power.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

void add_scheduling(std::vector<std::string>& notes, const PricedDeployment& priced, Lengths longest) {
  const Service& service = priced.service();
  const Engine& engine = service.platform.engine;
  const WorkerModel& entry = priced.entry();
  const bool is_asked = service.options.chunked_prefill && priced.deployment().entry().max_step_tokens;
  if (!engine.scheduler.chunks_prefill && !is_asked &&
      (entry.chunks_prefill() || longest.input > entry.round_tokens())) {
    notes.push_back(fmt::format("chunked prefill is on, though {} has it off by default", engine.name));
  }
  if (engine.scheduler.admission != Scheduler::Admission::prompt) {
    notes.emplace_back("each request's output limit, by which the engine reserves cache, is its true length");
  }
  for (const WorkerModel& worker : priced.pools()) {
    if (!engine.mixes_tp_and_dp && worker.layout().tp > 1 && worker.layout().dp > 1) {
      add_once(notes, fmt::format("{} is not known to run attention TP and DP in one worker", engine.name));
    }
  }
  if (!priced.deployment().is_split() && entry.layout().dp > 1 && engine.timing.balance_steps >= 1) {
    notes.push_back(fmt::format(
        "attention-DP ranks let prompts gather for {} steps and prefill together, as tuned recipes do",
        show(std::round(engine.timing.gather_steps(entry.layout().dp)))));
  }
  if (service.options.spec_tokens == 0) return;
  if (!service.options.spec_accept_length) {
    notes.push_back(
        fmt::format("speculation gains {} tokens a step, each draft being accepted {} of the time; set "
                    "--spec-accept-length",
                    show(service.options.accept_length()), show_percent(kAssumedAcceptance)));
  }
  if (service.model.draft_blocks.empty())
    notes.emplace_back("the model has no draft layer; one like its last layer drafts");
}

void add_stand_ins(std::vector<std::string>& notes, const PricedDeployment& priced, Lengths longest) {
  for (const WorkerModel& worker : priced.pools()) {
    Batch batch{.decode_queries = worker.decode_queries()};
    if (worker.role() != WorkerRole::prefill)
      batch.decode_context = (batch.decode_sequences = 8) * longest.input;
    if (worker.role() != WorkerRole::decode)
      batch.add_prefill(std::min(longest.input, worker.max_step_tokens()), 0, true);
    for (const std::string& note : worker.cost().assumptions(batch)) add_once(notes, note);
  }
}

// A short trace spends much of its run on the last long answers, which thins every mean over time.
std::optional<std::string> drain_note(const Measurement& measured) {
  constexpr double kNotableDrain = 0.05;
  const Seconds arriving = measured.duration - measured.drain;
  if (measured.overloaded || measured.drain <= kNotableDrain * measured.duration || arriving < kSecond)
    return std::nullopt;
  return fmt::format(
      "rates, power and cost per token are means over a run of {}, whose last {} have no arrivals; until "
      "then "
      "the trace asks for {} requests and {} output tokens a second, {}x the rates shown",
      show(measured.duration), show(measured.drain), show((measured.completed / arriving).value()),
      show((measured.output_tokens / arriving).value()), show(measured.duration / arriving));
}

}  // namespace

std::vector<std::string> extrapolations_of(const ServingSetup& setup, const PricedDeployment& priced,
                                           Lengths longest) {
  const Settings measured = open_settings("measured", "table", "serving");
  const Service& service = priced.service();
  const auto is_listed = [&](std::string_view key, const std::string& name) {
    return std::ranges::count(measured.texts(key), name) > 0;
  };
  const auto limit = [&](std::string_view key) { return measured.count(key, 1, kLongestSequence); };
  std::vector<std::string> beyond;
  if (!is_listed("systems", service.platform.system.name))
    beyond.push_back("on " + service.platform.system.name);
  if (setup.machine.per_domain || !setup.faults.empty())
    beyond.emplace_back("on a rewired or damaged fabric");
  if (setup.machine.power_cap.value_or(service.platform.system.gpu.max_power) <
      service.platform.system.gpu.max_power)
    beyond.emplace_back("under a power cap");
  if (!is_listed("families", service.model.family)) beyond.push_back("of this model's family");
  if (longest.input > limit("longest_input"))
    beyond.push_back("with prompts over " + show_count(limit("longest_input")) + " tokens");
  if (longest.output > limit("longest_output"))
    beyond.push_back("with answers over " + show_count(limit("longest_output")) + " tokens");
  for (const WorkerModel& worker : priced.pools()) {
    if (worker.layout().gpus() > limit("widest_worker"))
      add_once(beyond, fmt::format("with workers of over {} GPUs", limit("widest_worker")));
    if (worker.layout().pp > 1) add_once(beyond, "with pipeline parallelism");
    if (worker.layout().cp > 1) add_once(beyond, "with context parallelism");
  }
  const ServingOptions& options = service.options;
  if (options.tiers.peer || options.tiers.host || options.offloaded_weights > Bytes()) {
    beyond.emplace_back("with cache or weights outside a rank's own HBM");
  }
  const auto is_on_tail = [](const std::optional<Target>& target) {
    return target && target->percentile > 50.0;
  };
  if (is_on_tail(setup.targets.ttft) || is_on_tail(setup.targets.tpot))
    beyond.emplace_back("scored on tail percentiles");
  return beyond;
}

std::vector<std::string> assumptions_of(const ServingSetup& setup, const PricedDeployment& priced,
                                        const Measurement& measurement, Lengths longest) {
  const Service& service = priced.service();
  const System& system = service.platform.system;
  std::vector<std::string> notes = service.model.assumptions;
  if (const auto beyond = extrapolations_of(setup, priced, longest); !beyond.empty()) {
    notes.push_back("extrapolated: no measured run is " + join(beyond, ", or "));
  }
  const Format weights = main_format(service.model);
  if (traits(weights).element_bits == 4 && !system.gpu.computes_in(Arithmetic::fp4)) {
    notes.push_back(
        fmt::format("{} has no FP4 tensor cores, so {} weights are widened to 16 bits for each product",
                    system.gpu.name, name_of(weights)));
  }
  add_once(notes, service.platform.engine.version_note);
  add_scheduling(notes, priced, longest);
  add_stand_ins(notes, priced, longest);
  if (measurement.blocks > 0 && service.options.tiers.local &&
      priced.decode().memory().footprint.has_bounded_state()) {
    notes.emplace_back("a cached prefix also restores windows and recurrent state, at no cost");
  }
  if (service.options.tiers.host)
    notes.push_back(fmt::format("{} of CPU memory may hold cache", show_percent(kHostCacheShare)));
  notes.push_back(fmt::format("the driver, CUDA context, graphs and workspaces take {} of each GPU",
                              show(priced.decode().memory().runtime)));
  notes.emplace_back(kPowerAssumption);
  if (setup.machine.power_cap) notes.push_back(power_cap_assumption(*setup.machine.power_cap));
  return notes;
}

std::vector<std::string> assumptions_of(const LoadChoice& choice, const Workload& load,
                                        const Measurement& measurement) {
  std::vector<std::string> notes;
  if (load.recording) {
    notes = load.recording->summary().notes;
    if (const auto note = drain_note(measurement)) notes.insert(notes.begin(), *note);
    return notes;
  }
  const PerSecond sessions = measurement.per_second(measurement.completed) / load.turns.count;
  if (load.rate && load.concurrency && sessions < 0.9 * *load.rate) {
    notes.push_back(fmt::format("--concurrency holds arrivals to {} of the {} a second asked for",
                                show(sessions.value()), show(load.rate->value())));
  }
  if (!choice.workload.empty())
    notes.push_back(
        fmt::format("the {} workload's lengths and pauses are typical guesses; replay a trace for your own",
                    choice.workload));
  if (load.concurrency && !load.requests && !load.rate && load.output.is_fixed() && load.turns.count == 1) {
    notes.emplace_back(
        "clients start together and, with answers of one length, stay bunched; a range for --osl or a "
        "--request-rate scatters them");
  }
  if (measurement.unsettled)
    notes.emplace_back("the loop had not settled when its run ended; a longer one may differ");
  return notes;
}

}  // namespace racktwin
