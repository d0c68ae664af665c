#pragma once

#include <memory>

#include "racktwin/core/units.hpp"
#include "racktwin/hardware/group.hpp"
#include "racktwin/hardware/health.hpp"
#include "racktwin/hardware/system.hpp"

namespace racktwin {

// Whose kernels move the data: NCCL launched from the host, as nccl-tests times it, or the best that a
// serving engine has, fused and inside a CUDA graph.
enum class Caller { nccl, engine };

enum class Algorithm { direct, ring, tree, in_switch, hierarchical };

// time >= wire_bound
struct TransferCost {
  Seconds time;
  Seconds latency;     // the part of `time` that a message of no size takes
  Seconds wire_bound;  // the bytes on the busiest link, at its peak rate
  Algorithm algorithm = Algorithm::direct;
};

// One direction of the exchange around an expert layer. A token travels once to each rank that holds any
// of its experts.
struct ExpertExchange {
  GroupSpan group;
  double tokens = 0;  // on the rank that has the most
  Bytes bytes_per_token;
  int top_k = 0;
  // Tokens that the busiest rank receives, over what it would if all had `tokens` and routing were even.
  double receive_ratio = 1;
};

// Closed-form communication times. Calls do not allocate, and cost the same at any scale.
class Fabric {
 public:
  explicit Fabric(const System& system, const Health& health = {});

  // The fastest algorithm. `size` is nccl-tests' size: the whole gathered or exchanged buffer of one rank.
  TransferCost collective(Collective op, Bytes size, GroupSpan group, Caller caller) const;
  TransferCost dispatch(const ExpertExchange& exchange) const;
  TransferCost combine(const ExpertExchange& exchange) const;
  // From one GPU to another.
  TransferCost send(Bytes size, bool crosses_domains) const;

 private:
  struct Model;
  std::shared_ptr<const Model> model_;
};

// The bytes that all ranks together put on their links, inside one domain.
Bytes bytes_sent(Collective op, Algorithm algorithm, Bytes size, int ranks);

}  // namespace racktwin
