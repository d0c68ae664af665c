#pragma once

#include <array>
#include <optional>

#include "racktwin/options/schema.hpp"
#include "racktwin/planner/question.hpp"
#include "racktwin/serving/deployment.hpp"

namespace racktwin {

// A deployment as options give it: for each role, perhaps a pool and perhaps limits. The aggregated role's
// limits are those without a prefix, and hold for any pool that has none of its own.
class DeploymentChoice {
 public:
  DeploymentChoice() = default;
  DeploymentChoice(const Deployment& deployment);

  void declare_pools(Schema& schema);
  void declare_limits(Schema& schema, const Schema::Names& needs = {});

  bool has_pools() const;
  // Throws InputError unless the pools make a deployment.
  Deployment resolve() const;
  // With the limits that were given in place of its own.
  Deployment limited(Deployment deployment) const;
  FixedLimits limits() const;
  int replicas() const { return replicas_; }

 private:
  struct OfRole {
    std::optional<Pool> pool;
    std::optional<int> max_batch, max_step_tokens;
  };
  const OfRole& of(WorkerRole role) const { return roles_[static_cast<std::size_t>(role)]; }
  PoolSettings limited(PoolSettings pool) const;

  std::array<OfRole, kRoleNames.size()> roles_;
  int replicas_ = 1;
  bool is_apart_ = false;
};

// The option that gives a pool of this role.
std::string pool_option(WorkerRole role);

}  // namespace racktwin
