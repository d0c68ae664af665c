#include "racktwin/commands/collective.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

void print_question(Report& out, const CollectiveResult& result) {
  const CollectiveRequest& request = result.request;
  const std::string spread =
      result.domains == 1 ? fmt::format("in one {} domain", result.links)
                          : fmt::format("in {} {} domains of up to {}, joined by {} at {} a GPU",
                                        show_count(result.domains), result.links, result.group.per_domain,
                                        result.network, show(result.network_bandwidth));
  out.format("{} on {}: {} GPUs {}, with {} kernels{}\n\n", bold(name_of(request.op)), result.system,
             show_count(result.group.ranks), spread,
             request.caller() == Caller::nccl ? result.library + "'s" : "an engine's",
             request.faults.empty() ? "" : "; failed: " + join(request.faults, ", "));
}

void print_rows(Report& out, const CollectiveResult& result) {
  const Collective op = result.request.op;

  const bool reduces = op == Collective::all_reduce || op == Collective::reduce_scatter;
  TextTable table("rrrrrrrrlr");
  table.header(
      {"size", "count", "type", "redop", "root", "time", "algbw", "busbw", "algorithm", "80% interval"});
  table.header({"(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "", "(us)"});
  for (const CollectiveRow& row : result.rows) {
    table.row({fmt::format("{:.0f}", row.size.value()), fmt::format("{:.0f}", row.elements), "float",
               reduces ? "sum" : "none", op == Collective::broadcast ? "0" : "-1",
               fmt::format("{:.2f}", row.cost.time / kMicrosecond),
               fmt::format("{:.2f}", row.algbw / kGigabytePerSecond),
               fmt::format("{:.2f}", row.busbw / kGigabytePerSecond),
               std::string(name_of(row.cost.algorithm)),
               fmt::format("{} to {}", show(row.interval.low / kMicrosecond),
                           show(row.interval.high / kMicrosecond))});
  }
  out.add(table);
  out.add(
      dim("\nalgbw is size / time. busbw is what a ring would need, so in-switch it can exceed the links' "
          "rate.") +
      "\n");
}

void print_links(Report& out, const CollectiveResult& result) {
  if (result.busiest_links.empty()) return;
  const CollectiveRow& last = result.rows.back();
  out.heading("Busiest links, at " + show(last.size));
  TextTable table("lrrrr");
  table.header({"link", "carries", "peak", "busy", "others like it"});
  for (const LinkLoad& link : result.busiest_links)
    table.row({link.name, show(link.carried), show(link.rate), show_percent(link.busy() / last.cost.time),
               show_count(link.like_it)});
  out.add(table);
}

Json collective_interval_json(const CollectiveRow& row) {
  const auto [low, high] = row.interval;
  const auto busbw_at = [&](Seconds time) {
    return rounded(time > Seconds() ? row.busbw.value() * (row.cost.time / time) : 0);
  };
  return {{"time_us", {{"low", rounded(low / kMicrosecond)}, {"high", rounded(high / kMicrosecond)}}},
          {"busbw_bytes_per_s", {{"low", busbw_at(high)}, {"high", busbw_at(low)}}}};
}

}  // namespace

Json to_json(const CollectiveResult& result) {
  Json rows = Json::array();
  for (const CollectiveRow& row : result.rows) {
    rows.push_back({{"bytes", whole_bytes(row.size)},
                    {"time_us", rounded(row.cost.time / kMicrosecond)},
                    {"algbw_bytes_per_s", rounded(row.algbw.value())},
                    {"busbw_bytes_per_s", rounded(row.busbw.value())},
                    {"algorithm", name_of(row.cost.algorithm)},
                    {"latency_us", rounded(row.cost.latency / kMicrosecond)},
                    {"wire_bound_us", rounded(row.cost.wire_bound / kMicrosecond)},
                    {"interval_80", collective_interval_json(row)}});
  }
  Json links = Json::array();
  for (const LinkLoad& link : result.busiest_links) {
    links.push_back({{"name", link.name},
                     {"carried_bytes", rounded(link.carried.value())},
                     {"peak_bytes_per_s", rounded(link.rate.value())},
                     {"busy_ratio", rounded(link.busy() / result.rows.back().cost.time)},
                     {"others_like_it", link.like_it}});
  }
  return {{"system", result.system},
          {"op", name_of(result.request.op)},
          {"gpus", result.group.ranks},
          {"gpus_per_domain", result.group.per_domain},
          {"domains", result.domains},
          {"scale_out", result.network},
          {"kernels", result.request.caller() == Caller::nccl ? "nccl" : "engine"},
          {"faults", result.request.faults},
          {"rows", rows},
          {"busiest_links", links},
          {"assumptions", result.assumptions}};
}

void print_report(Report& out, const CollectiveResult& result) {
  print_question(out, result);
  print_rows(out, result);
  print_links(out, result);
  out.list("Assumptions", result.assumptions);
}

}  // namespace racktwin
