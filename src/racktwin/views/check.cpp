#include "racktwin/commands/check.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

Json rows_json(const Checked& log) {
  Json rows = Json::array();
  for (const CheckedRow& row : log.rows) {
    rows.push_back(
        {{"bytes", whole_bytes(row.measured.size)},
         {"time_us", rounded(row.measured.time / kMicrosecond)},
         {"busbw_bytes_per_s", in_units(bus_bandwidth(log, row, row.measured.time), BytesPerSecond(1))},
         {"expected_time_us", in_units(row.expected, kMicrosecond)},
         {"expected_busbw_bytes_per_s", in_units(bus_bandwidth(log, row, row.expected), BytesPerSecond(1))},
         {"speed_ratio", in_units(row.expected, row.measured.time)},
         {"wrong", row.measured.wrong},
         {"judged", row.is_judged()}});
  }
  return rows;
}

Json suspects_json(const std::vector<Suspect>& suspects) {
  Json list = Json::array();
  for (const Suspect& each : suspects) {
    list.push_back({{"name", each.name},
                    {"cause", each.cause},
                    {"speed_ratio", rounded(each.speed)},
                    {"fits", each.fits},
                    {"next_step", each.next_step}});
  }
  return list;
}

Json log_json(const Checked& log) {
  return {{"name", log.name},
          {"verdict", name_of(log.verdict)},
          {"reason", log.reason},
          {"system", or_null(log.system)},
          {"op", log.op ? Json(name_of(*log.op)) : Json()},
          {"gpus", log.group ? Json(log.group->ranks) : Json()},
          {"gpus_per_domain", log.group ? Json(log.group->per_domain) : Json()},
          {"compared_with", or_null(log.compared_with)},
          {"speed_ratio", rounded(log.speed)},
          {"tolerance_ratio", log.speed ? Json(log.tolerance) : Json()},
          {"rows", rows_json(log)},
          {"suspects", suspects_json(log.suspects)},
          {"not_ruled_out", suspects_json(log.not_ruled_out)},
          {"dead_links", log.dead_links},
          {"notes", log.notes}};
}

void print_rows(Report& out, const Checked& log) {
  const auto gbs = [&](const CheckedRow& row, std::optional<Seconds> time) {
    const auto rate = bus_bandwidth(log, row, time);
    return rate ? fmt::format("{:.1f}", *rate / kGigabytePerSecond) : "";
  };
  TextTable table("rrrrrr");
  table.header({"size (B)", "time (us)", "expected", "busbw (GB/s)", "expected", "speed"});
  for (const CheckedRow& row : log.rows) {
    if (!row.is_judged()) continue;
    table.row({fmt::format("{:.0f}", row.measured.size.value()),
               fmt::format("{:.1f}", row.measured.time / kMicrosecond),
               fmt::format("{:.1f}", row.expected.value_or(Seconds()) / kMicrosecond),
               gbs(row, row.measured.time), gbs(row, row.expected), show_percent(row.speed())});
  }
  if (log.speed) out.add("\n" + table.text());
}

void print_suspects(Report& out, std::string_view title, const std::vector<Suspect>& suspects,
                    bool with_fit) {
  std::vector<std::string> lines;
  for (const Suspect& each : suspects) {
    lines.push_back(fmt::format("{} (leaves {}{})", each.cause, show_percent(each.speed),
                                !with_fit || each.fits ? "" : ", which does not fit"));
    if (each.fits && with_fit) lines.back() += ": " + each.next_step;
  }
  out.list(title, lines);
}

void print_log(Report& out, const Checked& log) {
  out.format("{}: {}\n", log.name, bold(name_of(log.verdict)));
  if (log.op && log.group) {
    out.format("{} on {} GPUs{}\n", name_of(*log.op), log.group->ranks,
               log.system.empty()
                   ? ""
                   : fmt::format(" of {}, {} in each domain", log.system, log.group->per_domain));
  }
  out.add(log.reason + "\n");
  print_rows(out, log);
  out.list("Links", log.dead_links);
  print_suspects(out, "Suspects, the likeliest first", log.suspects, true);
  print_suspects(out, "Not ruled out (--baseline and `nvidia-smi nvlink -s` are sharper)", log.not_ruled_out,
                 false);
  out.list("Notes", log.notes);
}

}  // namespace

Json to_json(const CheckResult& result) {
  Json logs = Json::array();
  for (const Checked& log : result.logs) logs.push_back(log_json(log));
  return {{"verdict", name_of(result.verdict())}, {"logs", logs}};
}

void print_report(Report& out, const CheckResult& result) {
  for (const Checked& log : result.logs) {
    if (&log != &result.logs.front()) out.add("\n");
    print_log(out, log);
  }
}

}  // namespace racktwin
