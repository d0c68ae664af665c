#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/options/schema.hpp"

namespace racktwin {

struct ClaimsRequest {};
void declare(Schema& schema, ClaimsRequest& request);

struct Claim {
  std::string name;
  std::string unit;
  double claimed = 0;
  std::optional<double> ours;  // empty where a system cannot meet the claim's conditions
  std::string conditions;
};

// The inference claim for one guess at the model's shape, from H100 to the rack in three steps.
struct InferenceLadder {
  struct Rung {
    PerSecond output;  // of 72 GPUs
    Watts power;
  };

  int kv_heads = 0;
  // H100 in FP8; GB200 in FP8, in 8-GPU domains; the same in one domain; the same in NVFP4.
  // Empty where no plan meets the targets.
  std::vector<std::optional<Rung>> rungs;

  std::optional<double> ratio(std::size_t from, std::size_t to) const;
};

struct ClaimsResult {
  std::vector<Claim> claims;
  std::vector<InferenceLadder> ladders;
  std::vector<std::string> assumptions;
};

// Recomputes the well-known claims about the GB200 NVL72 with the models that every other command uses.
ClaimsResult check_claims(const ClaimsRequest& request = {});

}  // namespace racktwin
