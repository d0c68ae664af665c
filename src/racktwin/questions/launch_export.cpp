#include "racktwin/questions/launch_export.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/launch/folder.hpp"
#include "racktwin/launch/serving_files.hpp"
#include "racktwin/model/hub.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/precision.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/questions/launch_import.hpp"

namespace racktwin {
namespace {

namespace fs = std::filesystem;

// The scripts run from their own folder.
std::string from_anywhere(const std::string& name) {
  const bool is_path = is_file(name) || is_file(name + "/config.json");
  return is_path ? fs::absolute(name).lexically_normal().string() : name;
}

class ServingExport {
 public:
  ServingExport(const ServingQuestion& question, const ServingResult& result, Arguments argv)
      : setup_(question.setup),
        result_(result),
        load_(result.load.recording ? nullptr : &result.load),
        argv_(std::move(argv)),
        service_(*question.service) {
    // Without a step budget, chunking was priced as on; and the files always give one.
    service_.options.chunked_prefill =
        service_.options.chunked_prefill || !result.deployment.entry().max_step_tokens;
  }

  ExportResult write_to(const ExportRequest& to) {
    const Deployment deployment = with_limits();
    const std::string checkpoint = name_checkpoint();
    const std::optional<int> max_context = context_limit();
    const launch::BenchmarkLoad benchmark = benchmark_load();
    add_caveats();
    launch::Bundle bundle = with_origin("--export", [&] {
      return launch::serving_files(
          {service_, deployment, checkpoint, max_context, benchmark, calibrate_arguments(deployment)});
    });
    bundle.caveats.insert(bundle.caveats.begin(), caveats_.begin(), caveats_.end());
    return export_bundle(to, std::move(bundle), launch::writer_of(service_.platform.engine)->version,
                         summary());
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
      std::vector<std::string> ids = catalog_aliases(original.name);
      ids.insert(ids.begin(), given);
      if (const auto id = std::ranges::find_if(ids, is_hub_id); id != ids.end()) found = *id;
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
    caveats_.push_back(
        fmt::format("no checkpoint of the priced {} weights is known; put one at {}, or set MODEL", format,
                    quote(stand_in)));
    return stand_in;
  }

  // Engines refuse to start with a context limit that their cache cannot hold.
  std::optional<int> context_limit() {
    double room = service_.model.max_context;
    for (const PoolReport& pool : result_.pools)
      room = std::min(room, pool.cache_tokens / pool.pool.layout.dp);
    if (room >= service_.model.max_context) return setup_.model.max_context;
    constexpr double kMargin = 0.9;
    const int longest = load_ != nullptr ? load_->longest_input() + load_->output.most : 1;
    const int limit = std::max(longest, static_cast<int>(kMargin * room));
    caveats_.push_back(fmt::format(
        "the context limit is lowered to {} tokens, about what one rank's cache holds", show_count(limit)));
    return limit;
  }

  int copies() const {
    const Deployment& deployment = result_.deployment;
    return deployment.replicas * (deployment.is_split() ? 1 : deployment.decoding().pool.workers);
  }

  launch::BenchmarkLoad benchmark_load() {
    const Measurement& measured = result_.measurement;
    const auto mean = [&](double tokens) {
      return static_cast<int>(std::lround(std::max(1.0, tokens / std::max(1.0, measured.completed))));
    };
    // Requests arrive until the drain begins.
    const Seconds arriving = std::max(measured.duration - measured.drain, kSecond);
    launch::BenchmarkLoad benchmark{{mean(measured.input_tokens), mean(measured.output_tokens), true},
                                    std::max(1e-3, (measured.completed / arriving).value() / copies())};
    const bool is_single_turn = load_ != nullptr && load_->turns.count == 1;
    if (is_single_turn) {
      benchmark.order = {load_->input.mean(), load_->output.mean(), !result_.is_closed_loop()};
      if (result_.is_closed_loop()) benchmark.load = divide_up(*load_->concurrency, copies());
      if (load_->rate && !load_->concurrency) benchmark.load = load_->rate->value() / copies();
    }
    if (!is_single_turn || !load_->input.is_fixed() || !load_->output.is_fixed() || load_->prefix_tokens > 0)
      caveats_.emplace_back(
          "the benchmark sends the mean lengths at a steady load, with no shared prefixes: it tests the "
          "timing, not the traffic");
    if (load_ == nullptr && measured.duration > 1.05 * arriving)
      caveats_.push_back(fmt::format(
          "the predicted output counts the {} after the trace's last arrival; the benchmark keeps up the "
          "trace's rate, so expect more",
          show(measured.drain)));
    return benchmark;
  }

  void add_caveats() {
    const ServingOptions& options = setup_.options;
    const auto add = [&](bool applies, std::string_view line) {
      if (applies) caveats_.emplace_back(line);
    };
    add(options.tiers.peer || options.tiers.host,
        "the peer and grace cache tiers were priced, but need a cache connector that is not set up here");
    add(options.offloaded_weights > Bytes(),
        "weights were priced as partly in CPU memory, which is not set here; the model may not fit");
    add(options.spec_tokens > 0 && service_.model.draft_blocks.empty(),
        "speculation is written as MTP, but the model has no such layer; name a draft model");
    add(!setup_.faults.empty(), "faults were priced; the job asks for healthy nodes");
    add(setup_.machine.per_domain.has_value(),
        "a rewired system was priced, which `calibrate` needs as a system file");
    add(!service_.platform.engine.era.empty(),
        "an earlier version of the engine was priced, whose flags may differ");
    if (setup_.machine.power_cap)
      caveats_.push_back(
          fmt::format("a power cap was priced, which no engine sets: run `nvidia-smi -pl {:.0f}` on each "
                      "node; `calibrate` takes no cap",
                      setup_.machine.power_cap->value()));
  }

  Arguments calibrate_arguments(Deployment deployment) const {
    deployment.replicas = 1;
    if (!deployment.is_split()) deployment.decoding().pool.workers = 1;
    ServingSetup said = setup_;
    said.model = {from_anywhere(setup_.model.model), from_anywhere(setup_.model.precision),
                  service_.cache_format, setup_.model.max_context};
    said.system = from_anywhere(setup_.system);
    said.engine = from_anywhere(setup_.engine);
    said.options = service_.options;
    said.deployment = deployment;
    return arguments_of({}, said, declare_benchmarked);
  }

  std::string summary() const {
    const auto mean = [](const Histogram& times) { return times.empty() ? "none" : show(times.mean()); };
    return fmt::format(
        "{} on {} GPUs of {}, as {}. Predicted: {} output tokens a second, with a mean TTFT of {} and TPOT "
        "of {}, by\n\n    {}\n\n"
        "1. `sbatch job.sbatch` starts every server, and lists their addresses in endpoints.txt. `MODEL` "
        "replaces the checkpoint.\n"
        "   The servers listen on every interface, without a key.\n"
        "2. `./benchmark.sh`, once they answer, measures one {} of {}. Its first run is the predicted load.\n"
        "3. `./calibrate.sh` prints the prediction's error, and writes a profile for `--engine`.\n",
        result_.context.model, show_count(result_.gpus()), result_.context.system,
        to_string(result_.deployment), show(result_.output().value()), mean(result_.measurement.ttft),
        mean(result_.measurement.tpot), shell_command(argv_),
        result_.deployment.is_split() ? "replica" : "worker", show_count(copies()));
  }

  const ServingSetup& setup_;

  const ServingResult& result_;
  const Workload* load_;  // null for a trace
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
  ExportResult result{to.folder, std::string(version), {}, std::move(bundle.caveats)};
  for (const launch::File& file : bundle.files) result.files.push_back(file.name);
  return result;
}

ExportResult export_serving(const ExportRequest& to, const ServingQuestion& question,
                            const ServingResult& result, Arguments argv) {
  return ServingExport(question, result, std::move(argv)).write_to(to);
}

}  // namespace racktwin
