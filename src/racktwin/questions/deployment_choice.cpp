#include "racktwin/questions/deployment_choice.hpp"

#include <algorithm>

#include "racktwin/hardware/system.hpp"

namespace racktwin {
namespace {

constexpr std::array<const char*, kRoleNames.size()> kPoolHelp = {
    "One pool for prefill and decode, such as 9xtp8", "A prefill pool, such as 10xdep4",
    "Its decode pool, such as dep32", "A pool for the vision tower, such as 4xtp1"};

}  // namespace

std::string pool_option(WorkerRole role) {
  return fmt::format("--{}", role == WorkerRole::aggregated ? "workers" : name_of(role));
}

DeploymentChoice::DeploymentChoice(const Deployment& deployment)
    : replicas_(deployment.replicas), is_apart_(deployment.is_apart) {
  for (const PoolSettings& pool : deployment.pools)
    roles_[static_cast<std::size_t>(pool.role)] = {pool.pool, pool.max_batch, pool.max_step_tokens};
}

void DeploymentChoice::declare_pools(Schema& schema) {
  schema.group("Deployment");
  for (std::size_t role = 0; role < roles_.size(); ++role)
    schema.add(pool_option(static_cast<WorkerRole>(role)), "LAYOUT", kPoolHelp[role], roles_[role].pool,
               parse_pool);
  schema.count("--replicas", "Copies of those pools, which share the load", replicas_, 1, kMostGpus)
      .needs({"--workers", "--decode", "--launch"});
  schema.toggle("--replicas-apart", "Seat and bill each replica on racks of its own", is_apart_)
      .needs({"--workers", "--decode"});
}

void DeploymentChoice::declare_limits(Schema& schema, const Schema::Names& needs) {
  const auto declare = [&](const char* name, const char* help, std::optional<int> OfRole::* limit) {
    for (std::size_t role = 0; role < roles_.size(); ++role) {
      schema
          .count(role == 0 ? fmt::format("--{}", name) : fmt::format("--{}-{}", kRoleNames[role], name),
                 role == 0 ? help : fmt::format("The same, for the {} pool", kRoleNames[role]),
                 roles_[role].*limit, 1, kLargestLimit)
          .needs(needs);
    }
  };
  declare("max-batch-per-worker", "Most running requests, over all of a worker's ranks", &OfRole::max_batch);
  declare("max-step-tokens-per-rank", "Most tokens in a step, for each attention-DP rank",
          &OfRole::max_step_tokens);
}

bool DeploymentChoice::has_pools() const {
  return std::ranges::any_of(roles_, [](const OfRole& role) { return role.pool.has_value(); });
}

PoolSettings DeploymentChoice::limited(PoolSettings pool) const {
  const auto take = [](std::optional<int>& limit, std::optional<int> given) {
    limit = given ? given : limit;
  };
  const bool is_only_pool = pool.role == WorkerRole::aggregated;
  for (const WorkerRole role : {WorkerRole::aggregated, is_only_pool ? WorkerRole::decode : pool.role}) {
    take(pool.max_batch, of(role).max_batch);
    take(pool.max_step_tokens, of(role).max_step_tokens);
  }
  // The one pool both prefills and decodes, so it takes the step budget meant for prefill too.
  if (is_only_pool) take(pool.max_step_tokens, of(WorkerRole::prefill).max_step_tokens);
  return pool;
}

Deployment DeploymentChoice::limited(Deployment deployment) const {
  for (PoolSettings& pool : deployment.pools) pool = limited(pool);

  return deployment;
}

Deployment DeploymentChoice::resolve() const {
  const bool prefills = of(WorkerRole::prefill).pool.has_value();
  if (prefills != of(WorkerRole::decode).pool.has_value() ||
      prefills == of(WorkerRole::aggregated).pool.has_value()) {
    throw InputError(
        "give either --workers, as in --workers tp8, or both --prefill and --decode; `racktwin plan` finds a "
        "deployment");
  }
  Deployment deployment{.replicas = replicas_, .is_apart = is_apart_};
  for (std::size_t role = 0; role < roles_.size(); ++role) {
    if (roles_[role].pool)
      deployment.pools.push_back({.pool = *roles_[role].pool, .role = static_cast<WorkerRole>(role)});
  }
  if (1.0 * replicas_ * deployment.gpus_per_replica() > kMostGpus)
    throw InputError("{} has over {} GPUs; use fewer workers or --replicas", to_string(deployment),
                     show_count(kMostGpus));
  if (const Layout& layout = deployment.pools.back().pool.layout;
      deployment.has_encoders() && layout != Layout{.tp = layout.tp})
    throw InputError("--encode: a tower is split only by tp; give workers such as {}xtp1",
                     deployment.pools.back().pool.gpus());
  if (const OfRole& encode = of(WorkerRole::encode);
      !encode.pool && (encode.max_batch || encode.max_step_tokens))
    throw InputError("a limit of the encode pool needs that pool; add --encode, as in --encode 2xtp1");
  deployment = limited(deployment);
  if (!deployment.is_split() && of(WorkerRole::prefill).max_batch && !deployment.decoding().max_batch)
    throw InputError(
        "--prefill-max-batch-per-worker needs a --prefill pool; with --workers use --max-batch-per-worker");
  return deployment;
}

FixedLimits DeploymentChoice::limits() const {
  const PoolSettings prefill = limited(PoolSettings{.role = WorkerRole::prefill});
  const PoolSettings decode = limited(PoolSettings{.role = WorkerRole::decode});
  return {prefill.max_batch, prefill.max_step_tokens, decode.max_batch, decode.max_step_tokens};
}

}  // namespace racktwin
