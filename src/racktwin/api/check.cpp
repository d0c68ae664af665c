#include "racktwin/api/check.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/api/budget.hpp"
#include "racktwin/api/output.hpp"
#include "racktwin/fabric/collective_names.hpp"

namespace racktwin {
namespace {

template <typename Value, typename Unit>
ResultJson or_null(const std::optional<Value>& value, Unit unit) {
  return value ? ResultJson(rounded(*value / unit)) : ResultJson();
}

ResultJson or_null(const std::string& text) {
  return text.empty() ? ResultJson() : ResultJson(text);
}

ResultJson rows_json(const Checked& log) {
  ResultJson rows = ResultJson::array();
  for (const CheckedRow& row : log.rows) {
    rows.push_back(
        {{"bytes", whole_bytes(row.measured.size)},
         {"time_us", rounded(row.measured.time / kMicrosecond)},
         {"busbw_bytes_per_s", or_null(bus_bandwidth(log, row, row.measured.time), BytesPerSecond(1))},
         {"expected_time_us", or_null(row.expected, kMicrosecond)},
         {"expected_busbw_bytes_per_s", or_null(bus_bandwidth(log, row, row.expected), BytesPerSecond(1))},
         {"speed_ratio", or_null(row.expected, row.measured.time)},
         {"wrong", row.measured.wrong},
         {"judged", row.is_judged()}});
  }
  return rows;
}

ResultJson suspects_json(const std::vector<Suspect>& suspects) {
  ResultJson list = ResultJson::array();
  for (const Suspect& each : suspects) {
    list.push_back({{"name", each.name},
                    {"cause", each.cause},
                    {"speed_ratio", rounded(each.speed)},
                    {"fits", each.fits},
                    {"next_step", each.next_step}});
  }
  return list;
}

ResultJson log_json(const Checked& log) {
  return {{"name", log.name},
          {"verdict", name_of(log.verdict)},
          {"reason", log.reason},
          {"system", or_null(log.system)},
          {"op", log.op ? ResultJson(name_of(*log.op)) : ResultJson()},
          {"gpus", log.group ? ResultJson(log.group->ranks) : ResultJson()},
          {"gpus_per_domain", log.group ? ResultJson(log.group->per_domain) : ResultJson()},
          {"compared_with", or_null(log.compared_with)},
          {"speed_ratio", or_null(log.speed, 1)},
          {"tolerance_ratio", log.speed ? ResultJson(log.tolerance) : ResultJson()},
          {"rows", rows_json(log)},
          {"suspects", suspects_json(log.suspects)},
          {"not_ruled_out", suspects_json(log.not_ruled_out)},
          {"dead_links", log.dead_links},
          {"notes", log.notes}};
}

}  // namespace

Verdict CheckResult::verdict() const {
  for (const Verdict bad : {Verdict::fail, Verdict::inconclusive}) {
    if (std::ranges::count(logs, bad, &Checked::verdict) > 0) return bad;
  }
  return Verdict::pass;
}

CheckResult check_logs(const CheckRequest& request) {
  CheckOptions options{.default_system = load_system(kDefaultSystem),
                       .op = request.op,
                       .ranks = request.gpus,
                       .per_domain = request.per_domain,
                       .tolerance = request.tolerance};
  if (!request.system.empty()) options.system = load_system(request.system);
  std::vector<NcclRun> baseline;
  if (!request.baseline.empty()) {
    baseline = with_origin("--baseline", [&] { return read_nccl_log(request.baseline).runs; });
    if (baseline.empty())
      throw InputError("--baseline: {} has no timed rows; give an nccl-tests log", request.baseline);
  }
  std::vector<NcclLog> logs(request.logs.size());
  std::ranges::transform(request.logs, logs.begin(), read_nccl_log);
  CheckResult result{check_runs(logs, baseline, options)};
  for (std::size_t log = 0; log < logs.size(); ++log) {
    if (!logs[log].gpus.empty())
      result.logs.push_back(check_links(request.logs[log], logs[log].gpus, options));
  }
  return result;
}

std::string to_json(const CheckResult& result) {
  ResultJson logs = ResultJson::array();
  for (const Checked& log : result.logs) logs.push_back(log_json(log));
  return json_document({{"verdict", name_of(result.verdict())}, {"logs", logs}});
}

std::string_view name_of(Verdict verdict) {
  if (verdict == Verdict::inconclusive) return "inconclusive";
  return verdict == Verdict::pass ? "pass" : "fail";
}

std::optional<BytesPerSecond> bus_bandwidth(const Checked& log, const CheckedRow& row,
                                            std::optional<Seconds> time) {
  if (!log.op || !log.group || !time) return std::nullopt;
  return row.measured.size / *time * bus_factor(*log.op, log.group->ranks);
}

}  // namespace racktwin
