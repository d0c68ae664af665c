#include "racktwin/serving/starting.hpp"

#include <algorithm>

#include "racktwin/core/text.hpp"
#include "racktwin/model/tensors.hpp"
#include "racktwin/serving/evidence.hpp"
#include "racktwin/sharding/lower.hpp"

namespace racktwin {
namespace {

void add_traits_of_blocks(const Model& model, const Layout& layout, const auto& add) {
  const auto cuts_block = [](WeightFormat weights, int width, int parts) {
    return weights.format == Format::fp8_block && parts > 1 &&
           width % (parts * traits(weights.format).block_columns) != 0;
  };
  for (const Block& block : model.blocks) {
    for (const Role role : {Role::down, Role::expert_down})
      add(Trait::int8, block.formats[role] == WeightFormat{Format::int8});
    if (const auto* dense = std::get_if<DenseFfn>(&block.shape))
      add(Trait::split_fp8_block, cuts_block(block.formats[Role::down], dense->width, layout.tp));
    const auto* experts = std::get_if<Experts>(&block.shape);
    if (experts == nullptr) continue;
    add(Trait::experts, true);
    add(Trait::expert_tp, layout.expert_tp() > 1);
    add(Trait::spare_experts, experts->count % layout.ep != 0);
    add(Trait::split_fp8_block, cuts_block(block.formats[Role::down], experts->shared_width, layout.tp));
    add(Trait::split_fp8_expert_block,
        cuts_block(block.formats[Role::expert_down], experts->width, layout.expert_tp()));
    add(Trait::nvfp4, block.formats[Role::expert_down].format == Format::nvfp4);
    add(Trait::mxfp4, block.formats[Role::expert_down].format == Format::mxfp4);
    add(Trait::int4, block.formats[Role::expert_down].format == Format::int4);
  }
}

void add_traits_of_attention(const Model& model, const auto& add) {
  for (const Block& block : model.blocks) {
    if (const auto* plain = std::get_if<Attention>(&block.shape)) add(Trait::windows, plain->window > 0);
    if (const auto* latent = std::get_if<LatentAttention>(&block.shape)) {
      add(Trait::latent_attention, true);
      add(Trait::sparse_attention, latent->indexer.top_k > 0);
    }
    for (const Trait trait : {Trait::latent_attention, Trait::sparse_attention, Trait::windows})
      add(trait, std::holds_alternative<CompressedAttention>(block.shape));
  }
}

auto adding_to(Traits& all) {
  return [&all](Trait trait, bool holds) {
    if (holds) all.set(static_cast<std::size_t>(trait));
  };
}

// Those that are known before a worker is priced.
Traits traits_of_layout(const Service& service, WorkerRole role, const Layout& layout) {
  const System& system = service.platform.system;
  Traits all;
  const auto add = adding_to(all);
  add(Trait::aggregated, role == WorkerRole::aggregated);
  add(Trait::prefill, role == WorkerRole::prefill);
  add(Trait::decode, role == WorkerRole::decode);
  add(Trait::attention_tp, layout.tp > 1);
  add(Trait::attention_dp, layout.dp > 1);
  add(Trait::context_parallel, layout.cp > 1);
  if (const int dcp = service.options.cache_shards; dcp > 1 && role != WorkerRole::prefill) {
    add(Trait::divided_cache, true);
    add(Trait::unevenly_divided_cache, usable_dcp(service.model, {.tp = layout.tp}, dcp) != dcp);
    add(Trait::partly_divided_cache, dcp < layout.tp);
  }
  add(Trait::pipeline, layout.pp > 1);
  add(Trait::expert_parallel, layout.ep > 1);
  add(Trait::spare_experts, layout.ep > 1 && service.options.memory_of(role).redundant_experts > 0);
  add(Trait::adapters, service.options.adapters.count > 0);
  add(Trait::speculation, service.options.spec_tokens > 0);
  add(Trait::hopper, system.gpu.generation == Generation::hopper);
  add(Trait::beyond_domain, layout.stage_ranks() > system.gpus_per_domain());
  add(Trait::rack_nvlink, system.gpus_per_domain() > system.tray.gpus);
  add(Trait::rocm, system.gpu.software == Software::rocm);
  add(Trait::untried, evidence_for(service, role, layout) == Evidence::untried);
  add(Trait::foreign_fp4,
      system.gpu.fp4_format != Format::nvfp4 && main_format(service.model) == Format::nvfp4);
  add_traits_of_attention(service.model, add);
  add_traits_of_blocks(service.model, layout, add);
  return all;
}

PoolTraits traits_of_pool(const WorkerModel& worker, double decoding, int prefill_stages) {
  const Service& service = worker.service();
  const Layout& layout = worker.layout();
  // Start-up captures graphs up to this batch.
  decoding = std::min<double>(decoding, service.options.largest_graph.value_or(kLargestLimit));
  PoolTraits pool{.traits = traits_of_layout(service, worker.role(), layout),
                  .ranks = layout.stage_ranks(),
                  .hidden = service.model.hidden,
                  .decode_tokens = decoding * worker.decode_queries(),
                  .family = service.model.family};
  const auto add = adding_to(pool.traits);
  add(Trait::other_stages_than_prefill, layout.pp != prefill_stages);
  add(Trait::batch_below_ranks, worker.max_batch() < layout.dp);
  // Where no limit is given, a launch lowers it to what the cache holds.
  const int own_context = service.model.checkpoint_context;
  add(Trait::context_beyond_cache, own_context > 0 && !holds_whole_context(worker));
  add(Trait::context_beyond_checkpoint, own_context > 0 && service.model.max_context > own_context);
  return pool;
}

}  // namespace

bool gathers_tokens(const Service& service, WorkerRole role, const Layout& layout) {
  return layout.dp > 1 && std::ranges::any_of(service.platform.engine.gathering, [&](const StartRule& kind) {
           return kind.holds_for({traits_of_layout(service, role, layout)});
         });
}

bool holds_whole_context(const WorkerModel& worker) {
  const RankMemory& memory = worker.memory();
  return memory.footprint.entries(worker.service().model.max_context, worker.max_step_tokens()) <=
         memory.cache;
}

Start check_start(const WorkerModel& worker, double decoding, int prefill_stages) {
  const Engine& engine = worker.service().platform.engine;
  if (worker.role() == WorkerRole::encode)
    return {.doubts = {
                fmt::format("what {} needs in order to start a pool of encoders is not known", engine.name)}};
  if (engine.start_rules.empty())
    return {.doubts = {fmt::format("what {} needs in order to start is not known", engine.name)}};
  const PoolTraits pool = traits_of_pool(worker, decoding, prefill_stages);
  const std::string layout = to_string(worker.layout());
  Start start;
  for (const StartRule& rule : engine.start_rules) {
    if (!rule.holds_for(pool)) continue;
    if (rule.is_sure) {
      start.refusals.push_back({layout, rule.says, rule.mend});
    } else {
      start.doubts.push_back(fmt::format("{} is not known to start {}: {}", engine.name, layout, rule.says));
    }
  }
  return start;
}

Start check_start(const PricedDeployment& priced, const Measurement& measurement) {
  Start all;
  for (const WorkerModel& worker : priced.pools()) {
    const PoolActivity::Steps& steps = measurement.of(worker.role()).decode_only;
    const double decoding =
        steps.tokens / std::max(1.0, steps.count) / worker.decode_queries() / worker.layout().pp;
    const Start start = check_start(worker, decoding, priced.entry().layout().pp);
    for (const Refusal& refusal : start.refusals) {
      if (std::ranges::count(all.refusals, refusal) == 0) all.refusals.push_back(refusal);
    }
    for (const std::string& doubt : start.doubts) add_once(all.doubts, doubt);
  }
  return all;
}

}  // namespace racktwin
