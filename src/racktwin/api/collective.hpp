#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/api/budget.hpp"
#include "racktwin/api/table.hpp"
#include "racktwin/fabric/fabric.hpp"
#include "racktwin/fabric/topology.hpp"

namespace racktwin {

struct CollectiveRequest {
  std::string system = kDefaultSystem;
  Budget budget;
  std::optional<int> per_domain;  // default: as many as fit
  std::vector<std::string> faults;
  LinkFailure link_failure = LinkFailure::degrade;
  Collective op = Collective::all_reduce;
  // The sizes double from the first, up to the last.
  Bytes first_size = kMebibyte;
  Bytes last_size = 16 * kGibibyte;
  Caller caller = Caller::nccl;
  std::optional<Algorithm> algorithm;  // default: the fastest
};

struct CollectiveRow {
  Bytes size;
  TransferCost cost;
  BytesPerSecond algbw;
  BytesPerSecond busbw;
};

struct CollectiveResult {
  CollectiveRequest request;
  std::string system;
  GroupSpan group;  // without the GPUs that have failed
  int domains = 0;
  std::vector<CollectiveRow> rows;
  // At the last size. Empty beyond 150,000 GPUs, or 1,024 where each has many peers.
  std::vector<LinkLoad> busiest_links;
  std::vector<std::string> assumptions;
};

// Throws Infeasible if the faults stop the job.
CollectiveResult time_collective(const CollectiveRequest& request);
std::string to_json(const CollectiveResult& result);

// Answers a table with the columns of collectives.csv. The request gives the system of rows that name none,
// and the faults.
AnsweredTable answer_collective_table(const std::string& path, const CollectiveRequest& request);

// Runs a table of transfers (from, to, bytes and perhaps start_us) together through the flow simulator, on
// the request's system and faults. An end is a GPU's number, or host:N for the memory of that GPU's CPU.
AnsweredTable simulate_flow_table(const std::string& path, const CollectiveRequest& request);

}  // namespace racktwin
