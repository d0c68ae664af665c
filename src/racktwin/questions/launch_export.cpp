#include "racktwin/questions/launch_export.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <limits>

#include "racktwin/core/text.hpp"
#include "racktwin/io/confinement.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/launch/folder.hpp"
#include "racktwin/launch/write/tuning.hpp"
#include "racktwin/model/hub.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/questions/launch_import.hpp"
#include "racktwin/training/question.hpp"
#include "racktwin/workload/recording.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

// The scripts run from their own folder. An upload keeps its name, as its place is the server's own.
std::string from_anywhere(const std::string& name) {
  const bool is_path =
      !name.empty() && !are_files_confined() && (is_file(name) || is_file(name + "/config.json"));
  return is_path ? fs::absolute(name).lexically_normal().string() : name;
}

// Empty where neither the name nor the catalog has one.
std::string hub_id_of(const std::string& given, const Model& model) {
  std::vector<std::string> ids = catalog_aliases(model.name);
  ids.insert(ids.begin(), given);
  const auto id = std::ranges::find_if(ids, is_hub_id);
  return id == ids.end() ? "" : *id;
}

Lengths longest_request(const Workload& load) {
  if (!load.recording) return longest_lengths(load);
  int input = 0;
  int total = 0;
  const auto stream = load.recording->play();
  while (const std::optional<Arrival> arrival = stream->next()) {
    input = std::max(input, arrival->input);
    total = std::max(total, arrival->input + arrival->output);
  }
  return {input, total - input};
}

class ServingExport {
 public:
  ServingExport(const ExportRequest& to, const ServingQuestion& question, const ServingResult& result,
                Arguments argv, const launch::RecipeSettings& recipe)
      : to_(to),
        recipe_(recipe),
        setup_(question.setup),
        result_(result),
        load_(result.load),
        longest_(longest_request(load_)),
        argv_(std::move(argv)),
        service_(*question.service) {
    // Without a step budget, chunking was priced as on; and the files always give one.
    service_.options.chunked_prefill =
        service_.options.chunked_prefill || !result.deployment.entry().max_step_tokens;
    std::string& drafter = service_.options.spec_draft_model;
    const bool is_named = service_.model.drafter && !is_file(drafter) && !is_file(drafter + "/config.json");
    const std::string id = is_named ? hub_id_of(drafter, *service_.model.drafter) : "";
    drafter = id.empty() ? from_anywhere(drafter) : id;
  }

  ExportResult write() {
    if (launch::writer_of(service_.platform.engine) == nullptr)
      throw InputError(
          "--export: the flags of {} are not known; use a profile based on trtllm, sglang or vllm",
          service_.platform.engine.name);
    const Deployment deployment = with_limits();
    const std::string checkpoint = name_checkpoint();
    const std::vector<launch::WorkerOrder> pools = worker_orders(deployment);
    add_caveats();
    launch::Bundle bundle = with_origin("--export", [&] {
      return launch::serving_files({service_, to_.format, deployment, pools, result_.gpus_paid, checkpoint,
                                    load_, benchmark_load(), calibrate_arguments(deployment)});
    });
    if (bundle.gpus > result_.gpus_paid)
      caveats_.push_back(
          fmt::format("the job takes {0} GPUs where {1} were billed, as its workers leave gaps in whole "
                      "nodes; --gpus {0} "
                      "prices that",
                      bundle.gpus, result_.gpus_paid));
    bundle.caveats.insert(bundle.caveats.begin(), caveats_.begin(), caveats_.end());
    const std::string readme = summary() + bundle.steps;
    return export_bundle(to_, std::move(bundle), launch::written_for(service_.platform.engine), readme);
  }

 private:
  // An engine's defaults change with its version and its other flags, so the priced ones are written out.
  Deployment with_limits() const {
    Deployment deployment = result_.deployment;
    for (std::size_t at = 0; at < result_.pools.size(); ++at) {
      const PoolReport& pool = result_.pools[at];
      PoolSettings& settings = deployment.pools[at];
      const int decoded = divide_up(pool.max_batch, pool.pool.layout.dp) * (setup_.options.spec_tokens + 1);
      settings.max_batch = pool.max_batch;
      settings.max_step_tokens =
          pool.role == WorkerRole::decode ? std::min(decoded, pool.max_step_tokens) : pool.max_step_tokens;
    }
    return deployment;
  }

  std::vector<launch::WorkerOrder> worker_orders(const Deployment& deployment) {
    const std::optional<int> max_context = context_limit();
    const int experts = training::expert_count(service_.model);
    // A prompt that no step could hold was priced as chunked; an engine that does not chunk would reject it.
    const bool chunks =
        service_.options.chunked_prefill || longest_.input > deployment.entry().max_step_tokens;
    std::vector<launch::WorkerOrder> orders;
    for (const PoolReport& pool : result_.pools) {
      const Layout& layout = pool.pool.layout;
      const MemoryOptions memory = service_.options.memory_of(pool.role);
      const int slots =
          layout.ep > 1 ? round_up(experts + memory.redundant_experts.value_or(0), layout.ep) : experts;
      const bool has_host_cache = service_.options.tiers.host && pool.role != WorkerRole::decode;
      orders.push_back(
          {.service = &service_,
           .role = pool.role,
           .layout = layout,
           .max_batch = pool.max_batch,
           .max_step_tokens = deployment.pools[orders.size()].max_step_tokens.value_or(1),
           .graph_batch = graph_batch(pool),
           .chunks_prefill = chunks,
           .max_context = max_context,
           .memory_fraction = memory_fraction(pool.memory),
           .max_cache_tokens = memory.max_cache_tokens,
           .host_cache = has_host_cache ? result_.tiers.host : Bytes(),
           .expert_slots = slots,
           .spare_experts = slots - experts,
           .trusts_code = to_.trusts_code,
           .most_stream_interval = most_stream_interval(),
           .recipe = recipe_.contains(pool.role) ? recipe_.at(pool.role) : std::vector<launch::Setting>()});
    }
    return orders;
  }

  // Recipes stream up to 100 tokens at a time, which suits a benchmark but not users who were promised a
  // pace.
  std::optional<int> most_stream_interval() {
    if (!result_.targets.tpot || result_.measurement.tpot.empty()) return std::nullopt;
    const Settings common = launch::export_data("common");
    // An engine may count the interval in steps.
    const Seconds step = result_.measurement.tpot.mean() * service_.options.accept_length();
    const double smooth = std::max(1.0, std::floor(common.positive<Seconds>("stream_gap") / step));
    const double light = std::ceil(result_.output() / result_.deployment.replicas /
                                   common.positive<PerSecond>("most_messages"));
    if (light > smooth)
      add_once(caveats_,
               "tokens are streamed in bursts, as a front end is assumed not to keep up otherwise; if yours "
               "does, lower the stream interval");
    return static_cast<int>(std::min(std::max(smooth, light), 1e6));
  }

  // Decode steps were priced as running in CUDA graphs, so those reach well past the mean batch.
  int graph_batch(const PoolReport& pool) const {
    if (pool.role == WorkerRole::prefill || service_.options.enforce_eager) return 0;
    const int dp = pool.pool.layout.dp;
    const double usual = service_.platform.memory.largest_graph;
    const double reached = std::max(usual, std::ceil(2 * result_.running() / pool.pool.workers / dp));
    return std::min(divide_up(pool.max_batch, dp),
                    service_.options.largest_graph.value_or(static_cast<int>(reached)));
  }

  // A share for weights and cache alone must leave the working memory free, so it is that of what was priced.
  double memory_fraction(const RankMemory& memory) const {
    constexpr double kSteps = 10'000, kRoundingError = 1e-6;
    const CachePolicy& policy = service_.platform.engine.cache;
    if (policy.fraction_of != CachePolicy::Fraction::weights_and_cache) return memory.fraction;
    return std::ceil(memory.budget.fraction_for(memory.cache).value_or(1) * kSteps - kRoundingError) / kSteps;
  }

  // Where no checkpoint of the priced weights is known, a path that fails until the user supplies one.
  std::string name_checkpoint() {
    const std::string& given = setup_.model.model;
    const Model original = narrowed(load_model(given));
    std::string found;
    if (is_file(given + "/config.json")) {
      found = from_anywhere(given);
    } else if (is_file(given)) {
      if (fs::path(given).filename() == "config.json") found = fs::path(from_anywhere(given)).parent_path();
    } else {
      found = hub_id_of(given, original);
    }
    const Format weights = main_format(service_.model);
    if (original.cache_format && original.cache_format != service_.cache_format &&
        service_.cache_format == Format::bf16)
      caveats_.emplace_back(
          "a bf16 cache was priced, but the checkpoint names another format, which `auto` would take");
    if (!found.empty() && weights == main_format(original) && !names_a_recipe(setup_.model.precision))
      return found;
    const std::string_view format = name_of(weights == Format::fp8_block ? Format::fp8 : weights);
    std::string stand_in =
        fmt::format("./checkpoints/{}-{}", fs::path(original.name).filename().string(), format);
    caveats_.push_back(fmt::format("no checkpoint of the priced {} weights is known; {}", format,
                                   to_.format == launch::ExportFormat::slurm
                                       ? fmt::format("put one at {}, or set MODEL", quote(stand_in))
                                       : fmt::format("{} stands for one", quote(stand_in.substr(2)))));
    return stand_in;
  }

  // Engines refuse to start with a context limit that their cache cannot hold.
  std::optional<int> context_limit() {
    if (setup_.model.max_context) return setup_.model.max_context;
    double room = std::numeric_limits<double>::infinity();
    for (const PoolReport& pool : result_.pools)
      room = std::min(room, pool.cache_tokens / pool.pool.layout.dp);
    const double share = launch::export_data("common").number("context_share", 0.1, 1);
    const double limit = std::max(1.0 * longest_.input + longest_.output, std::floor(share * room));
    if (limit >= service_.model.max_context) return std::nullopt;
    caveats_.push_back(
        fmt::format("the context limit is lowered to {} tokens, which one rank's cache safely holds",
                    show_count(static_cast<int>(limit))));
    return static_cast<int>(limit);
  }

  launch::BenchmarkLoad benchmark_load() const {
    const int copies = result_.gpus() / launch::benchmarked_copy(result_.deployment, to_.format).gpus();
    const Measurement& measured = result_.measurement;
    const auto mean = [&](double tokens) {
      return static_cast<int>(std::lround(std::max(1.0, tokens / std::max(1.0, measured.completed))));
    };
    const int under_way =
        std::max(1, static_cast<int>(std::ceil((result_.running() + result_.waiting()) / copies)));
    // Without their cached prefixes, prompts at the planned rate would overload the servers.
    launch::BenchmarkLoad benchmark{
        {mean(measured.input_tokens), mean(measured.output_tokens)}, 1.0 * under_way, under_way};
    if (result_.is_closed_loop()) benchmark.load = divide_up(*load_.concurrency, copies);
    if (launch::is_plain_load(load_)) {
      benchmark.order = {load_.input.mean(), load_.output.mean(), load_.rate.has_value()};
      if (load_.rate) benchmark.load = load_.rate->value() / copies;
    }
    benchmark.order.trusts_code = to_.trusts_code;
    return benchmark;
  }

  void add_caveats() {
    const ServingOptions& options = setup_.options;
    const auto add = [&](bool applies, std::string_view line) {
      if (applies) caveats_.emplace_back(line);
    };

    add(result_.context.is_unvalidated,
        "the system is unvalidated: these settings are another GPU's, and no engine is known to start with "
        "them");
    add(options.spec_tokens > 0 && service_.model.draft_blocks.empty() && options.spec_draft_model.empty(),
        "speculation is written as MTP, but the model has no such layer; give --spec-draft-model");
    add(options.adapters.count > 0,
        "the servers have room for adapters; register your own with them, as the benchmark asks only for the "
        "base model");
    add(result_.measurement.image_tokens > 0,
        "images were priced, and the benchmark sends as many tokens of text in their place");
    add(!setup_.faults.empty(), "faults were priced; the job asks for healthy nodes");
    add(setup_.machine.per_domain.has_value(),
        "a rewired system was priced, which `calibrate` needs as a system file");
    add(!to_.trusts_code && launch::may_need_own_code(service_),
        "this model may not load unless the checkpoint's own code runs; if you trust that code, export with "
        "--trust-remote-code");
    if (setup_.machine.power_cap)
      caveats_.push_back(
          fmt::format("a power cap was priced, which no engine sets: run `nvidia-smi -pl {:.0f}` on each "
                      "node; `calibrate` takes no cap",
                      setup_.machine.power_cap->value()));
  }

  Arguments calibrate_arguments(const Deployment& deployment) const {
    ServingSetup said = setup_;
    said.model = {from_anywhere(setup_.model.model), from_anywhere(setup_.model.precision),
                  service_.cache_format, setup_.model.max_context};
    said.system = from_anywhere(setup_.system);
    said.engine = from_anywhere(engine_on(service_.platform.system, setup_.engine));
    said.options = service_.options;
    said.deployment = launch::benchmarked_copy(deployment, to_.format);
    return arguments_of({}, said, declare_benchmarked);
  }

  std::string summary() const {
    const auto mean = [](const Histogram& times) { return times.empty() ? "none" : show(times.mean()); };
    return fmt::format(
        "{} on {} GPUs of {}, as {}. Predicted: {} output tokens a second, with a mean TTFT of {} and TPOT "
        "of {}, by\n\n    {}\n\n",
        result_.context.model, show_count(result_.gpus()), result_.context.system,
        to_string(result_.deployment), show(result_.output().value()), mean(result_.measurement.ttft),
        mean(result_.measurement.tpot), shell_command(argv_));
  }

  const ExportRequest& to_;
  const launch::RecipeSettings& recipe_;
  const ServingSetup& setup_;
  const ServingResult& result_;
  const Workload& load_;
  Lengths longest_;  // the prompt, and what brings it to the longest request
  Arguments argv_;
  Service service_;
  std::vector<std::string> caveats_;
};

}  // namespace

void declare_export(Schema& schema, ExportRequest& request, std::string_view what) {
  schema.group("Export");
  schema.add("--export", "DIR", fmt::format("Write the scripts that launch {} into this folder", what),
             request.folder, [](const std::string& folder) {
               if (folder.empty()) throw InputError("the name is empty; name a folder");
               return folder;
             });
  schema.toggle("--force", "Replace files that are there", request.overwrites).needs({"--export"});
}

void declare_serving_export(Schema& schema, ExportRequest& request, std::string_view what) {
  const std::vector<std::string> names(launch::kExportFormatNames.begin(), launch::kExportFormatNames.end());
  declare_export(schema, request, what);
  schema
      .add(
          "--export-format", "FORMAT", "slurm, srt-slurm (a recipe) or dynamo (on Kubernetes)",
          request.format,
          [names](const std::string& name) {
            return static_cast<launch::ExportFormat>(find_name("format", name, names));
          },
          [](launch::ExportFormat format) {
            return std::string(launch::kExportFormatNames[static_cast<std::size_t>(format)]);
          })
      .needs({"--export"});
  schema
      .toggle("--trust-remote-code", "Let the exported servers run the checkpoint's own code",
              request.trusts_code)
      .needs({"--export"});
}

void check_exportable(const System& system, bool are_replicas_apart) {
  if (system.gpu.software != Software::cuda)
    throw InputError("--export: only CUDA's images and settings are known, and {} runs ROCm; leave it out",
                     system.name);
  if (are_replicas_apart)
    throw InputError(
        "--export: one job cannot keep its replicas on racks of their own; export one replica with "
        "`estimate`, and submit it on each");
}

void check_export(const ExportRequest& request, const std::vector<std::string>& systems) {
  if (!request.folder.empty() && systems.size() > 1)
    throw InputError("--export writes the files of one system; give one --system");
}

ExportResult export_bundle(const ExportRequest& to, launch::Bundle bundle, std::string_view version,
                           const std::string& summary) {
  std::string readme = fmt::format("# Launch files\n\n{}\n\n{}", launch::provenance(version), summary);
  if (!bundle.caveats.empty())
    readme +=
        fmt::format("\n## Where this differs from what was priced\n\n- {}\n", join(bundle.caveats, "\n- "));
  bundle.files.insert(bundle.files.begin(), {"README.md", readme});
  with_origin("--export", [&] { launch::write_folder(to.folder, bundle.files, to.overwrites); });
  ExportResult result{to.folder, std::string(version), bundle.gpus, {}, std::move(bundle.caveats)};
  for (const launch::File& file : bundle.files) result.files.push_back(file.name);
  return result;
}

ExportResult export_serving(const ExportRequest& to, const ServingQuestion& question,
                            const ServingResult& result, Arguments argv,
                            const launch::RecipeSettings& recipe) {
  check_exportable(question.service->platform.system, result.deployment.is_apart);
  if (!result.start.refusals.empty())
    throw Infeasible("nothing is exported, as {}", result.objections().front());
  if (std::ranges::any_of(result.deployment.shapes(), [](const Pool& pool) { return pool.layout.cp > 1; }))
    throw Infeasible(
        "nothing is exported, as no engine's settings for context parallelism are written; leave cp out");
  if (result.deployment.has_encoders())
    throw Infeasible(
        "nothing is exported, as no engine's settings for a pool of encoders are written; leave --encode "
        "out");
  const Service& service = *question.service;
  if (service.options.spec_tokens > 0 &&
      (service.model.drafter ? *service.model.drafter : service.model).drafts_at_once)
    throw Infeasible(
        "nothing is exported, as no engine's settings for drafts that come at once are written; leave "
        "--spec-tokens out");
  return ServingExport(to, question, result, std::move(argv), recipe).write();
}

}  // namespace racktwin
