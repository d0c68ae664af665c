#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "racktwin/commands/collective_network.hpp"
#include "racktwin/fabric/collective_interval.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/fabric.hpp"
#include "racktwin/fabric/topology.hpp"
#include "racktwin/options/schema.hpp"
#include "racktwin/questions/machine.hpp"
#include "racktwin/questions/table.hpp"

namespace racktwin {

// The sizes double from the first, up to the last.
struct SizeRange {
  Bytes first = kMebibyte;
  Bytes last = 16 * kGibibyte;
};

struct CollectiveRequest {
  std::string table, flows;  // either stands in place of the operation
  std::string system = kDefaultSystem;
  NetworkChoice network;
  Budget budget;
  std::optional<int> per_domain;  // default: as many as fit
  std::vector<std::string> faults;
  LinkFailure link_failure = LinkFailure::degrade;
  Collective op = Collective::all_reduce;
  SizeRange sizes;
  bool with_engine_kernels = false;
  std::optional<Algorithm> algorithm;  // default: the fastest

  Caller caller() const { return with_engine_kernels ? Caller::engine : Caller::nccl; }
};
void declare(Schema& schema, CollectiveRequest& request);

struct CollectiveRow {
  Bytes size;
  TransferCost cost;
  BytesPerSecond algbw;
  BytesPerSecond busbw;
  double elements = 0;  // as nccl-tests counts them: of one rank's part, where a buffer has parts
  TimeInterval interval;
};

struct CollectiveResult {
  CollectiveRequest request;
  std::string system;
  std::string links, library;        // as a report names them
  std::string network;               // its kind
  BytesPerSecond network_bandwidth;  // one way, for each GPU
  GroupSpan group;                   // without the GPUs that have failed
  int domains = 0;
  std::vector<CollectiveRow> rows;
  // At the last size. Empty beyond 150,000 GPUs, or 1,024 where each has many peers.
  std::vector<LinkLoad> busiest_links;
  std::vector<std::string> assumptions;
};

// Throws Infeasible if the faults stop the job.
CollectiveResult time_collective(const CollectiveRequest& request);

// Answers a table with the columns of collectives.csv. The request gives the system and network of rows that
// name none, and the faults.
AnsweredTable answer_collective_table(const std::string& path, const CollectiveRequest& request);

// Runs a table of transfers (from, to, bytes and perhaps start_us) together through the flow simulator, on
// the request's system and faults. An end is a GPU's number, or host:N for the memory of that GPU's CPU.
AnsweredTable simulate_flow_table(const std::string& path, const CollectiveRequest& request);

std::variant<CollectiveResult, AnsweredTable> collective(const CollectiveRequest& request);

}  // namespace racktwin
