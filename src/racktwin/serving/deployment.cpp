#include "racktwin/serving/deployment.hpp"

#include <cmath>

namespace racktwin {

double ServingOptions::accept_length() const {
  // 1 + p + p^2 + ... + p^k
  return spec_accept_length.value_or(
      spec_tokens == 0 ? 1 : (1 - std::pow(kAssumedAcceptance, spec_tokens + 1)) / (1 - kAssumedAcceptance));
}

std::string to_string(const Deployment& deployment) {
  std::string pools = to_string(deployment.decode.pool);
  if (deployment.prefill) pools = fmt::format("{} + {}", to_string(deployment.prefill->pool), pools);
  return deployment.replicas == 1 ? pools : fmt::format("{} x ({})", deployment.replicas, pools);
}

}  // namespace racktwin
