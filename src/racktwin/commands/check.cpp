#include "racktwin/commands/check.hpp"

#include <algorithm>

#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/questions/machine.hpp"

namespace racktwin {

void declare(Schema& schema, CheckRequest& request) {
  schema.about("Judge a real rack by its nccl-tests log",
               "racktwin check all_reduce.log --baseline last_month.log");
  schema
      .text("LOG", "", "Output of nccl-tests or of `nvidia-smi nvlink -s`; - for standard input",
            request.logs)
      .required();
  schema.text("--baseline", "LOG", "A healthy run of the same test, to compare with in place of the model",
              request.baseline);
  schema.add("--tolerance", "SHARE",
             "The loss of speed that passes (default 15%; 30% across domains; 4% between logs)",
             request.tolerance, parse_fraction);
  schema.group("The run, where its log does not say");
  declare_system(schema, request.system);
  schema.add("--op", "OP", "The operation, such as all_reduce", request.op, parse_collective);
  schema.count("--gpus", "The number of ranks", request.gpus, 2, kMostGpus);
  schema.count("--per-domain", "The ranks in each NVLink domain", request.per_domain, 1, kMostGpus);
}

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
