#pragma once

#include <string>
#include <variant>
#include <vector>

#include "racktwin/commands/collective_network.hpp"
#include "racktwin/fabric/coefficients.hpp"
#include "racktwin/fabric/collective_row.hpp"

namespace racktwin {

struct ExchangeQuestion {
  ExpertExchange exchange;
  Direction direction = Direction::dispatch;
};

// One measured transfer.
struct TransferSample {
  std::string system;
  std::variant<CollectiveQuestion, ExchangeQuestion> question;
  Seconds measured;
  std::string slice;  // errors are reported for each of these
  std::string fold;   // cross-validation leaves out one of these at a time
  // Of nccl-tests' rows alone.
  std::string site = {};  // the operator of the cluster
  NetworkChoice network = {};
};

inline constexpr const char* kPlainInside = "nccl-tests, inside a domain";
inline constexpr const char* kPlainAcross = "nccl-tests, across domains";
inline constexpr const char* kFusedAllReduce = "engines' all-reduce";
inline constexpr const char* kOneSidedExchange = "expert exchange, one-sided";
inline constexpr const char* kTwoSidedExchange = "expert exchange, two-sided";

// From collectives.csv, moe_alltoall.csv and the communication tables under kernels/.
std::vector<TransferSample> load_transfer_samples(const std::string& measurements_folder);

System system_of(const TransferSample& sample);
TransferCost predict(const Fabric& fabric, const TransferSample& sample);

}  // namespace racktwin
