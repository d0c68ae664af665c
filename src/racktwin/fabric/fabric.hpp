#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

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
  // What was guessed because nothing like this transfer was measured; otherwise empty. Static text.
  std::string_view assumption = {};
};

// The kernels that move tokens to experts: TensorRT-LLM's two kinds for NVLink, or DeepEP's. `deepep` is the
// low-latency mode up to 256 tokens a rank, and the faster mode beyond. It also stands in for the first two
// across domains, and on links where they were not measured.
enum class ExchangeLibrary { one_sided, two_sided, deepep, deepep_low_latency, deepep_normal };

// One direction of the exchange around an expert layer. A token travels once to each rank that holds any
// of its experts, except in DeepEP's low-latency mode, which sends it once for each expert.
struct ExpertExchange {
  GroupSpan group;
  double tokens = 0;  // on the rank that has the most
  Bytes bytes_per_token;
  int top_k = 0;
  // Tokens that the busiest rank receives, over what it would if all had `tokens` and routing were even.
  double receive_ratio = 1;
  ExchangeLibrary library = ExchangeLibrary::one_sided;
  // Routing is uniformly random, unless this puts a token's experts on as many ranks as it can.
  bool spread_routing = false;
};

struct FabricCoefficients;

// Closed-form communication times. Calls do not allocate, and cost the same at any scale. A group of one
// rank, or a size of zero, costs nothing. Where links have failed, every group is taken to hold the usable
// GPU that has the fewest left.
class Fabric {
 public:
  explicit Fabric(const System& system, const Health& health = {});
  Fabric(const System& system, const Health& health, const FabricCoefficients& coefficients);

  // The fastest algorithm. `size` is nccl-tests' size: the whole gathered or exchanged buffer of one rank.
  TransferCost collective(Collective op, Bytes size, GroupSpan group, Caller caller) const;
  // NCCL held to one algorithm, if that has a form for this operation and group.
  std::optional<TransferCost> collective_by(Algorithm algorithm, Collective op, Bytes size,
                                            GroupSpan group) const;
  // NCCL with in-switch reduction turned off.
  TransferCost collective_without_switch(Collective op, Bytes size, GroupSpan group) const;
  // Includes the step that works out where each token goes.
  TransferCost dispatch(const ExpertExchange& exchange) const;
  TransferCost combine(const ExpertExchange& exchange) const;
  // From one GPU to another, by its copy engines or its NIC, as `pieces` separate copies.
  TransferCost send(Bytes size, bool crosses_domains, std::int64_t pieces = 1) const;

 private:
  struct Model;
  std::shared_ptr<const Model> model_;
};

// The bytes that all ranks together put on their links, inside one domain. For n ranks and a `size` of s:
//
//                    direct      ring or tree   in_switch
//   all_reduce       n(n-1)s     2(n-1)s        (n+1)s   each sends s to be reduced and multicasts s/n
//   all_gather       (n-1)s      (n-1)s         s        each multicasts its s/n
//   reduce_scatter   (n-1)s      (n-1)s         ns       each sends s to be reduced
//   broadcast        (n-1)s      (n-1)s         s        the root multicasts
//   alltoall         (n-1)s, by any algorithm
//   sendrecv         ns, by any algorithm: each rank sends s to the next
//
// Inside a domain `hierarchical` is `in_switch`. One rank sends nothing.
Bytes bytes_sent(Collective op, Algorithm algorithm, Bytes size, int ranks);

}  // namespace racktwin
