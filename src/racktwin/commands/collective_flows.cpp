#include <algorithm>

#include "racktwin/commands/collective.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/fabric/collective_row.hpp"
#include "racktwin/io/kept_rows.hpp"

namespace racktwin {
namespace {

// The work can grow with the square of their number.
constexpr std::size_t kMostTransfers = 25'000;
constexpr Seconds kLatestStart = kHour;

Endpoint parse_endpoint(std::string_view text) {
  const auto parts = split(text, ':');
  const bool is_host = parts.size() == 2 && same_name(parts[0], "host");
  const bool is_gpu = parts.size() == 1 || (parts.size() == 2 && same_name(parts[0], "gpu"));
  if (!is_host && !is_gpu)
    throw InputError("{} is no end of a transfer; write it like 17 or host:17", quote(text));
  return {static_cast<int>(parse_count(parts.back(), 0, kMostGpus - 1)),
          is_host ? Endpoint::Kind::host : Endpoint::Kind::gpu};
}

Transfer read_transfer(const TableReader& row) {
  if (row.is_overfull())
    throw InputError("{}: more cells than the header has names; remove the extra ones", row.where());
  const Transfer transfer{.from = parse_cell(row, "from", parse_endpoint),
                          .to = parse_cell(row, "to", parse_endpoint),
                          .size = read_message_size(row),
                          .start = row.has("start_us") ? row.number("start_us") * kMicrosecond : Seconds()};
  if (transfer.start < Seconds() || transfer.start > kLatestStart)
    throw InputError("{}: this is out of range; give a start within the first hour",
                     row.where(row.column("start_us")));
  return transfer;
}

}  // namespace

AnsweredTable simulate_flow_table(const std::string& path, const CollectiveRequest& request) {
  const System system = with_network(load_system(request.system), request.network);
  TableReader reader(path, {"from", "to", "bytes", "start_us"});
  AnsweredTable table{.header = reader.header()};
  table.header.insert(table.header.end(), {"end_at_peak_us", "mean_gbs"});
  std::vector<Transfer> transfers;
  int gpus = request.budget.on(system).value_or(system.gpus_per_domain());
  for (KeptRows kept; reader.next();) {
    kept.add(reader);
    if (transfers.size() == kMostTransfers)
      throw InputError("{}: too many transfers; give at most {}", reader.where(), kMostTransfers);
    const Transfer& transfer = transfers.emplace_back(read_transfer(reader));
    gpus = std::max({gpus, transfer.from.gpu + 1, transfer.to.gpu + 1});
    table.rows.emplace_back(reader.cells().begin(), reader.cells().end());
  }
  if (transfers.empty())
    throw InputError("{}: the table has no rows; add one under the header", reader.where());
  const Health health =
      with_origin("--fail", [&] { return parse_faults(request.faults, system, gpus, request.link_failure); });
  const std::vector<Seconds> ends = Topology(system, health).simulate(transfers);
  for (std::size_t at = 0; at < ends.size(); ++at) {
    const Seconds time = ends[at] - transfers[at].start;
    table.rows[at].push_back(fmt::format("{:.3f}", ends[at] / kMicrosecond));
    table.rows[at].push_back(
        time > Seconds() ? fmt::format("{:.2f}", transfers[at].size / time / kGigabytePerSecond) : "");
  }
  return table;
}

}  // namespace racktwin
