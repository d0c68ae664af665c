#include "racktwin/calibration/engine_fit.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "racktwin/core/parallel.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

// What a coefficient is where no run bears on it: round guesses.
constexpr EngineTiming kPrior{.kernel_floor_share = 0.5,
                              .launch_gap_us = 0.5,
                              .passes_share = 0.7,
                              .pointwise_share = 0.6,
                              .stream_floor_ratio = 2,
                              .branch_overlap = 0.5,
                              .sustained_slowdown = 0.1,
                              .expert_skew = 0.5,
                              .collective_latency_ratio = 1.2,
                              .host_step_us = 400,
                              .host_sequence_us = 5,
                              .host_rank_sync_us = 300,
                              .host_speculation_us = 500,
                              .host_draft_us = 30,
                              .host_draft_token_us = 5,
                              .acceptance_spread = 0.15,
                              .host_prefill_ms = 0.5,
                              .host_prefill_token_us = 1,
                              .host_expert_sync_us = 200,
                              .eager_launch_us = 30,
                              .eager_transfer_us = 100,
                              .eager_mixer_us = 400,
                              .indexer_gap_us = 10,
                              .request_ms = 4,
                              .intake_request_ms = 0.5,
                              .intake_token_us = 1.5,
                              .lookahead_steps = 1,
                              .poll_steps = 0.1,
                              .crowded_poll_steps = 3,
                              .balance_steps = 10,
                              .handoff_ms = 20,
                              .handoff_steps = 2,
                              .handoff_ratio = 2};

// Most runs have long prompts and large models, so a free constant would soak up what grows with those, and a
// small question would pay it. These stay near their priors. By default, engines overlap scheduling with one
// step launched ahead, look for requests at every step, draft in graphs, and attend sparsely in one kernel.
constexpr std::array kKnown = {
    &EngineTiming::module_floor_ratio, &EngineTiming::host_step_us,    &EngineTiming::host_draft_us,
    &EngineTiming::host_prefill_ms,    &EngineTiming::eager_launch_us, &EngineTiming::request_ms,
    &EngineTiming::intake_request_ms,  &EngineTiming::lookahead_steps, &EngineTiming::poll_steps};
constexpr double kKnownSpread = 0.08;

constexpr double kCommonSpread = 0.6;
constexpr double kEngineSpread = 0.35;
constexpr double kHopperSpread = 0.2;
constexpr double kEraSpread = 0.3;
// Engines share their kernels' physics, but each has host code of its own.
constexpr double kHostWidening = 2;
constexpr int kLeastRuns = 15;
constexpr int kLeastModels = 2;
// Runs along one curve repeat each other, and TTFT is several times as noisy as TPOT. Tails follow their
// means.
constexpr Metrics kErrorCosts = {2, 0.6, 1, 0.1, 0.3, 0.05, 0.15};
// Few runs are on a rack, and racks are the subject.
constexpr double kRackWeight = 3;
constexpr int kServerDomain = 8;

const std::string kHopper = name_of(Generation::hopper);
const std::string kSecondStage =
    "\n# For GPUs whose kernels were never timed: fitted with all of the above held.";

std::set<std::string> ids_set_aside() {
  std::set<std::string> ids;
  for (const Settings& group : open_settings("measured", "table", "set-aside").tables("runs")) {
    for (const std::string& id : group.texts("ids")) ids.insert(id);
  }
  return ids;
}

// TOML lines for the factors that are not 1.
std::string factor_lines(const TimingFactors& factors) {
  std::string lines;
  for (std::size_t at = 0; at < factors.size(); ++at) {
    if (factors[at] != 1) lines += fmt::format("{} = {:.3g}\n", kEngineCoefficients[at].key, factors[at]);
  }
  return lines;
}

}  // namespace

EngineFit::EngineFit(std::span<const MeasuredRun> runs, BaseTiming held)
    : held_(std::move(held)), problem_{.error_costs = kErrorCosts} {
  const std::set<std::string> set_aside = ids_set_aside();
  for (const MeasuredRun& each : runs) {
    const Platform& platform = each.run.service->platform;
    const double weight = platform.system.gpus_per_domain() > kServerDomain ? kRackWeight : 1;
    problem_.runs.push_back({&each, profile_of(platform), set_aside.contains(each.id) ? 0 : weight});
  }
  // Starting from what is held, a refit does not depend on the one before.
  if (held_) factors_.resize(problem_.layers.size());
}

std::size_t EngineFit::layer_named(const std::string& engine, const std::string& name, double spread) {
  const auto [entry, is_new] = layers_.try_emplace({engine, name}, problem_.layers.size());
  if (!is_new) return entry->second;
  Layer& layer = problem_.layers.emplace_back(Layer{
      spread, engine.empty() && name.empty() ? spread : kHostWidening * spread, kLeastRuns, kLeastModels});
  layer.known = kKnown;
  layer.known_spread = kKnownSpread;
  if (held_) {
    layer.splits_attention = true;
    // What is held was measured on other kernels, so one model's word is better than none.
    if (engine.empty()) layer.least_models = 1;
  }
  return entry->second;
}

std::size_t EngineFit::profile_of(const Platform& platform) {
  const Engine& engine = platform.engine;
  const std::string generation = name_of(platform.system.gpu.generation);
  const auto [entry, is_new] =
      profiles_.try_emplace({engine.name, generation, engine.era}, problem_.profiles.size());
  if (!is_new) return entry->second;
  if (held_) {
    problem_.profiles.push_back(
        {held_(engine),
         {layer_named("", generation, kCommonSpread), layer_named(engine.name, generation, kEngineSpread)}});
    return entry->second;
  }
  std::vector layers = {layer_named("", "", kCommonSpread), layer_named(engine.name, "", kEngineSpread)};
  if (generation == kHopper) {
    layers.push_back(layer_named("", kHopper, kHopperSpread));
    layers.push_back(layer_named(engine.name, kHopper, kHopperSpread));
  }
  if (!engine.era.empty()) layers.push_back(layer_named(engine.name, engine.era, kEraSpread));
  problem_.profiles.push_back({kPrior, layers});
  return entry->second;
}

void EngineFit::improve(std::size_t stride) {
  if (factors_.empty()) {
    parallel_for((problem_.runs.size() + stride - 1) / stride, [&](std::size_t at) {
      FitRun& each = problem_.runs[at * stride];
      each.response = respond(each.measured->run, each.measured->run.service->platform.engine.timing);
    });
  } else {
    update_responses(problem_, factors_, stride);
  }
  LayerProblem thinned = problem_;
  for (double& cost : thinned.error_costs) cost *= static_cast<double>(stride);
  factors_ = solve_layers(thinned, [](std::size_t) { return true; });
}

TimingFactors EngineFit::product(const std::string& engine, const std::string& name) const {
  TimingFactors product(kEngineCoefficients.size(), 1);
  for (const std::string& owner : {std::string(), engine}) {
    const auto layer = layers_.find({owner, name});
    if (layer != layers_.end())
      std::ranges::transform(product, factors_[layer->second], product.begin(), std::multiplies());
  }
  return product;
}

EngineTiming EngineFit::base_timing(const Engine& engine) const {
  const EngineTiming newest = with_factors(kPrior, product(engine.name, ""));
  return engine.era.empty() ? newest : with_factors(newest, product(engine.name, engine.era));
}

std::string EngineFit::rewritten(const std::string& engine, const std::string& text) const {
  const std::size_t second_stage = std::min(text.find(kSecondStage), text.size());
  if (held_) {
    std::string file = text.substr(0, second_stage) + kSecondStage;
    for (const auto& [key, layer] : layers_) {
      if (key.first.empty())
        file += fmt::format("\n[factors.{}]\n{}", key.second, factor_lines(product(engine, key.second)));
    }
    return file;
  }
  std::string file =
      text.substr(0, text.find("\n[timing]")) +
      "\n[timing]  # From here on, written by racktwin-fit-engines. The newest era, on Blackwell.\n" +
      write_coefficients(with_factors(kPrior, product(engine, "")), kEngineCoefficients) +
      "\n# Each factor multiplies the odds (value - least) / (most - value) within a coefficient's bounds.\n"
      "[factors.hopper]\n" +
      factor_lines(product(engine, kHopper));
  for (const auto& [key, layer] : layers_) {
    if (key.first == engine && !key.second.empty() && key.second != kHopper)
      file += fmt::format("\n[factors.{}]\n{}", key.second, factor_lines(factors_[layer]));
  }
  return file + text.substr(second_stage);
}

std::vector<int> deal_folds(const std::vector<std::string>& keys, int folds) {
  const auto shuffled = [](const std::string& key) { return Random(0, key).bits(); };
  std::map<std::uint64_t, int> fold_of_key;
  for (const std::string& key : keys) fold_of_key[shuffled(key)] = 0;
  int dealt = 0;
  for (auto& [key, fold] : fold_of_key) fold = dealt++ % folds;
  std::vector<int> result(keys.size());
  std::ranges::transform(keys, result.begin(),
                         [&](const std::string& key) { return fold_of_key[shuffled(key)]; });
  return result;
}

}  // namespace racktwin
