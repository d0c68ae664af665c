#include "racktwin/diagnostics/nccl_check.hpp"

#include <cctype>
#include <cmath>
#include <map>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/diagnostics/nccl_suspects.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/collective_row.hpp"
#include "racktwin/hardware/unvalidated.hpp"

namespace racktwin {
namespace {

// How far a healthy log strays from what it is held against, and how much slower it may be.
struct Sharpness {
  double noise;
  double tolerance;
};

constexpr Sharpness kModelInside{0.10, 0.15};
constexpr Sharpness kModelAcross{0.20, 0.30};
// Assumed. It is set below the 1/18 that one lost link costs.
constexpr Sharpness kLikeWithLike{0.03, 0.04};

// A run, with what is known of the job behind it.
struct Job {
  const NcclRun* run;
  std::size_t log;
  std::optional<System> system;
  Checked blank;
};

bool has_word(std::string text, const std::string& word) {
  std::ranges::replace_if(text, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
  return (" " + lower_case(text) + " ").find(" " + lower_case(word) + " ") != std::string::npos;
}

GroupSpan span_of(int ranks, const std::optional<System>& system, const CheckOptions& options,
                  std::vector<std::string>& notes) {
  if (!system) return {ranks, std::min(ranks, options.per_domain.value_or(ranks))};
  if (options.per_domain)
    return with_origin("--per-domain", [&] { return span_on(*system, ranks, options.per_domain); });
  const int domains = divide_up(ranks, system->gpus_per_domain());
  if (domains > 1 && ranks % system->gpus_per_domain() != 0)
    notes.push_back(fmt::format(
        "The GPUs are taken to be spread evenly over {} domains; --per-domain says otherwise.", domains));
  return {ranks, divide_up(ranks, domains)};
}

Job identify(const NcclRun& run, std::size_t log, const CheckOptions& options) {
  Job job{&run, log, std::nullopt, {.name = run.name}};
  Checked& blank = job.blank;
  job.system = system_for(run.device, options, blank.notes);
  if (job.system) blank.system = job.system->name;
  const auto logged_op = infer_operation(run);
  blank.op = options.op ? options.op : logged_op;
  if (logged_op && blank.op != logged_op)
    blank.notes.push_back(fmt::format("The log looks like {}, against --op.", name_of(*logged_op)));
  const auto logged_ranks = infer_ranks(run, blank.op);
  const auto ranks = options.ranks ? options.ranks : logged_ranks;
  if (logged_ranks && ranks != logged_ranks)
    blank.notes.push_back(fmt::format("The log looks like {} GPUs, against --gpus.", *logged_ranks));
  if (ranks) blank.group = span_of(*ranks, job.system, options, blank.notes);
  for (const NcclRow& row : run.rows) blank.rows.push_back({row, std::nullopt});
  return job;
}

bool are_alike(const Job& a, const Job& b) {
  const auto agree = [](const std::string& x, const std::string& y) {
    return x.empty() || y.empty() || x == y;
  };
  const auto ranks = [](const Job& job) { return job.blank.group.value_or(GroupSpan()).ranks; };
  return a.blank.op == b.blank.op && ranks(a) == ranks(b) && agree(a.run->program, b.run->program);
}

void explain(Checked& checked, const Job& job, double noise) {
  if (!job.system || !checked.op || !checked.group || !checked.speed) return;
  std::vector<Suspect> ranked = rank_suspects(*job.system, *checked.op, *checked.group, checked.rows, noise);
  if (checked.verdict == Verdict::pass) {
    std::erase_if(ranked, [&](const Suspect& each) { return each.speed * (1 + noise) < *checked.speed; });
    checked.not_ruled_out = std::move(ranked);
    return;
  }
  std::vector<std::string> fitting;
  for (const Suspect& each : ranked) {
    if (each.fits) fitting.push_back(each.cause);
  }
  if (fitting.empty()) checked.notes.emplace_back("None of the suspects would give this speed by itself.");
  if (fitting.size() > 1)
    checked.notes.push_back("This log cannot tell these apart: " + join(fitting, "; ") + ".");
  checked.suspects = std::move(ranked);
}

// Gives the verdict, once the rows have their expected times.
Checked judge(Checked checked, const Job& job, Sharpness sharpness, const CheckOptions& options) {
  checked.tolerance = options.tolerance.value_or(sharpness.tolerance);
  std::vector<double> speeds;
  for (const CheckedRow& row : checked.rows) {
    if (row.is_judged()) speeds.push_back(row.speed());
  }
  if (speeds.empty()) {
    checked.reason =
        fmt::format("no row of 256 MiB or more to hold against {}; run the test with -b 256M -e 8G -f 2",
                    checked.compared_with);
    return checked;
  }
  const double speed = quantile(speeds, 0.5);
  checked.speed = speed;
  checked.verdict = speed >= 1 - checked.tolerance ? Verdict::pass : Verdict::fail;
  checked.reason = fmt::format("{:.1f}% of the speed of {}, where {:.3g}% passes", 100 * speed,
                               checked.compared_with, 100 * (1 - checked.tolerance));
  explain(checked, job, sharpness.noise);
  return checked;
}

std::string why_unmodelled(const Job& job) {
  if (!job.system)
    return fmt::format("no built-in system has the GPU {}; give --system FILE.toml or --baseline",
                       quote(job.run->device));
  if (!job.blank.op && !job.run->program.empty())
    return fmt::format("{} is not modelled; give --baseline", quote(job.run->program));
  if (!job.blank.op) return "the log does not say which operation ran; give --op";
  return job.blank.group ? "one GPU sends nothing over the fabric; run the test on more"
                         : "the log does not say how many GPUs ran; give --gpus";
}

Checked against_model(const Job& job, const CheckOptions& options) {
  Checked checked = job.blank;
  if (!job.system || !checked.op || !checked.group || checked.group->ranks < 2) {
    checked.reason = why_unmodelled(job);
    return checked;
  }
  const Fabric fabric(*job.system);
  bool beats_wires = false;
  for (CheckedRow& row : checked.rows) {
    const TransferCost cost = fabric.collective(*checked.op, row.measured.size, *checked.group, Caller::nccl);
    if (row.measured.size > Bytes()) row.expected = cost.time;
    // By any algorithm, a rank takes in the parts of all the others.
    const Bytes received = row.measured.size * (1 - 1.0 / checked.group->ranks);
    beats_wires |=
        row.is_judged() &&
        row.measured.time < std::min(cost.wire_bound, received / job.system->nvlink.gpu_bandwidth());
    if (&row == &checked.rows.back() && !cost.assumption.empty())
      checked.notes.push_back(fmt::format("Assumed: {}.", cost.assumption));
  }
  checked.compared_with = "the model";
  const Sharpness sharpness = checked.group->crosses_domains() ? kModelAcross : kModelInside;
  checked = judge(std::move(checked), job, sharpness, options);
  if (beats_wires || checked.speed > 1 + 3 * sharpness.noise) {
    checked.verdict = Verdict::inconclusive;
    checked.reason =
        "faster than this system can be; see that --system, --gpus and --per-domain describe the run";
    checked.suspects.clear();
    checked.not_ruled_out.clear();
  }
  return checked;
}

Checked against_run(const Job& job, const NcclRun& reference, const CheckOptions& options) {
  Checked checked = job.blank;
  std::map<Bytes, std::vector<double>> times;
  for (const NcclRow& row : reference.rows) times[row.size].push_back(row.time.value());
  for (CheckedRow& row : checked.rows) {
    if (times.contains(row.measured.size)) row.expected = Seconds(quantile(times[row.measured.size], 0.5));
  }
  checked.compared_with = reference.name;
  return judge(std::move(checked), job, kLikeWithLike, options);
}

// Of the like runs in other logs, one that a quarter are faster than: with a few logs, the fastest.
std::optional<Checked> against_peers(const Job& job, const std::vector<Job>& jobs,
                                     const CheckOptions& options) {
  std::vector<std::pair<double, const NcclRun*>> peers;
  for (const Job& other : jobs) {
    if (other.log == job.log || !job.blank.op || !are_alike(job, other) ||
        other.blank.system != job.blank.system)
      continue;
    if (!job.system && other.run->device != job.run->device) continue;
    const Job unexplained{job.run, job.log, std::nullopt, job.blank};
    if (const auto speed = against_run(unexplained, *other.run, options).speed)
      peers.emplace_back(*speed, other.run);
  }
  if (peers.empty()) return std::nullopt;
  std::ranges::stable_sort(peers, {}, &std::pair<double, const NcclRun*>::first);
  return against_run(job, *peers[peers.size() / 4].second, options);
}

Checked without_baseline(const Job& job, const std::vector<Job>& jobs, const CheckOptions& options) {
  Checked modelled = against_model(job, options);
  std::optional<Checked> compared = against_peers(job, jobs, options);
  if (!compared) return modelled;
  // Logs can be slow together, and a fault that they share shows only against the model.
  if (compared->verdict == Verdict::fail) return *compared;
  if (modelled.verdict == Verdict::inconclusive) {
    compared->notes.push_back("Not held against the model: " + modelled.reason + ".");
    return *compared;
  }
  modelled.notes.push_back("Among the logs: " + compared->reason + ".");
  return modelled;
}

Checked with_baseline(const Job& job, const Job& baseline, const CheckOptions& options) {
  Checked checked = against_run(job, *baseline.run, options);
  CheckOptions usual = options;
  usual.tolerance.reset();
  if (const Checked own = against_model(baseline, usual); own.verdict == Verdict::fail)
    checked.notes.push_back("The baseline is itself slow: " + own.reason + ".");
  return checked;
}

void fail_if_wrong(Checked& checked, const NcclRun& run) {
  const auto wrong = std::ranges::find_if(run.rows, [](const NcclRow& row) { return row.wrong > 0; });
  if (wrong == run.rows.end() && run.failure.empty()) return;
  checked.verdict = Verdict::fail;
  checked.reason = wrong == run.rows.end() ? "the test failed: " + quote(run.failure)
                                           : fmt::format("wrong results: #wrong is {} at {} bytes",
                                                         wrong->wrong, wrong->size.value());
  checked.not_ruled_out.clear();
}

}  // namespace

std::optional<System> system_for(const std::string& device, const CheckOptions& options,
                                 std::vector<std::string>& notes) {
  // Early drivers called Blackwell "NVIDIA Graphics Device".
  const bool is_named = !device.empty() && !has_word(device, "Graphics");
  if (options.system) {
    if (options.system->gpu.software != Software::cuda || is_unvalidated(*options.system))
      throw InputError("--system: no collective was measured on {}; leave it out, and give a --baseline",
                       options.system->name);
    if (is_named && !has_word(device, options.system->gpu.kernels))
      notes.push_back(fmt::format("The log's GPU is {}, against --system.", quote(device)));
    return options.system;
  }
  if (!is_named) {
    notes.push_back(fmt::format("The log does not name its GPU, so {} is assumed; --system says otherwise.",
                                options.default_system.name));
    return options.default_system;
  }
  for (const std::string& name : system_names()) {
    System system = load_system(name);
    if (system.gpu.software == Software::cuda && !is_unvalidated(system) && system.nvlink.islands == 1 &&
        has_word(device, system.gpu.kernels))
      return system;
  }
  return std::nullopt;
}

std::vector<Checked> check_runs(const std::vector<NcclLog>& logs, const std::vector<NcclRun>& baseline,
                                const CheckOptions& options) {
  std::vector<Job> jobs;
  for (std::size_t log = 0; log < logs.size(); ++log) {
    for (const NcclRun& run : logs[log].runs) jobs.push_back(identify(run, log, options));
  }
  std::vector<Job> references;
  references.reserve(baseline.size());
  for (const NcclRun& run : baseline) references.push_back(identify(run, logs.size(), options));
  std::vector<Checked> verdicts;
  for (const Job& job : jobs) {
    const auto reference =
        std::ranges::find_if(references, [&](const Job& each) { return are_alike(job, each); });
    if (!baseline.empty() && reference == references.end())
      throw InputError("--baseline: it has no run of the operation and GPU count of {}; give one that has",
                       job.run->name);
    verdicts.push_back(baseline.empty() ? without_baseline(job, jobs, options)
                                        : with_baseline(job, *reference, options));
    fail_if_wrong(verdicts.back(), *job.run);
  }
  return verdicts;
}

}  // namespace racktwin
