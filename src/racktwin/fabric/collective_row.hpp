#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/fabric/fabric.hpp"
#include "racktwin/io/table_reader.hpp"

namespace racktwin {

// One collective, as a row of collectives.csv or the command line asks for it.
struct CollectiveQuestion {
  Collective op = Collective::all_reduce;
  Bytes size;
  GroupSpan group;
  Caller caller = Caller::nccl;
  std::optional<Algorithm> algorithm = {};  // default: the fastest
  bool switch_reduction = true;
};

// Throws an InputError if the algorithm has no form for this operation and group.
TransferCost answer(const Fabric& fabric, const CollectiveQuestion& question);

// Adds the file, the line and the column to what `parser` throws.
template <typename Parser>
auto parse_cell(const TableReader& row, std::string_view name, Parser parser) {
  return with_origin(row.where(row.column(name)), [&] { return parser(row.text(name)); });
}

// The columns that mark the header of such a table.
std::vector<std::string> collective_columns();

// Reads op, bytes and gpus, and where they are given gpus_per_domain (default: as many as fit), algo and
// flags. The flags cuda_graph and custom_kernel mean an engine's kernels, and nvls_off no in-switch
// reduction.
CollectiveQuestion read_collective_row(const TableReader& row, const System& system);

// From time_us, or from busbw_gbs where the row has no time. Empty if it has neither.
std::optional<Seconds> measured_time(const TableReader& row, const CollectiveQuestion& question);

// A bare count of bytes, as nccl-tests prints it, or a size with its unit.
Bytes parse_message_size(std::string_view text);
// The same, from the column `bytes`.
Bytes read_message_size(const TableReader& row);

// `ranks` with `per_domain` in each domain, by default as many as fit. Throws if a domain is smaller.
GroupSpan span_on(const System& system, int ranks, std::optional<int> per_domain);

}  // namespace racktwin
