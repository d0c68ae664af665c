#include "racktwin/diagnostics/nccl_check.hpp"

#include <cctype>
#include <map>
#include <set>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/diagnostics/nccl_gaps.hpp"
#include "racktwin/diagnostics/nccl_speed.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/collective_row.hpp"
#include "racktwin/hardware/unvalidated.hpp"

namespace racktwin {
namespace {

bool has_word(std::string text, const std::string& word) {
  std::ranges::replace_if(text, [](unsigned char letter) { return std::isalnum(letter) == 0; }, ' ');
  return (" " + lower_case(text) + " ").find(" " + lower_case(word) + " ") != std::string::npos;
}

// Early drivers called Blackwell "NVIDIA Graphics Device".
bool names_gpu(const std::string& device) {
  return !device.empty() && !has_word(device, "Graphics");
}

// The built-in systems whose collectives were measured.
const std::vector<System>& measured_systems() {
  static const std::vector<System> systems = [] {
    std::vector<System> found;
    for (const std::string& name : system_names()) {
      System system = load_system(name);
      if (system.gpu.software == Software::cuda && !is_unvalidated(system) && system.nvlink.islands == 1)
        found.push_back(std::move(system));
    }
    return found;
  }();
  return systems;
}

int domains_holding(int ranks, int hosts, const System& system) {
  return std::max(divide_up(ranks, system.gpus_per_domain()),
                  divide_up(std::min(ranks, hosts), system.nvlink.compute_trays));
}

// On as few domains as hold its GPUs and its hosts.
GroupSpan span_of(int ranks, const System* system, const CheckOptions& options, Checked& blank) {
  if (system == nullptr) return {ranks, std::min(ranks, options.per_domain.value_or(ranks))};
  if (options.per_domain)
    return with_origin("--per-domain", [&] { return span_on(*system, ranks, options.per_domain); });
  const int domains = domains_holding(ranks, static_cast<int>(blank.hosts.size()), *system);
  if (domains > 1 && ranks != domains * system->gpus_per_domain())
    blank.notes.push_back(fmt::format(
        "The GPUs are taken to be spread evenly over {} domains; --per-domain says otherwise.", domains));
  return {ranks, divide_up(ranks, domains)};
}

// --gpus stands in for a count that the log does not show. It cannot make up for GPUs that were not there.
std::optional<int> ranks_of(const NcclRun& run, const CheckOptions& options, Checked& blank) {
  const auto logged = infer_ranks(run, blank.op);
  if (!options.ranks || !logged) return options.ranks ? options.ranks : logged;
  const auto fits = columns_allow(run, blank.op, *options.ranks);
  // Where the columns do not tell, a far smaller count is more likely a list cut short.
  if (*logged < *options.ranks && (fits ? !*fits : 2 * *logged > *options.ranks)) return logged;
  if (logged != options.ranks)
    blank.notes.push_back(fmt::format("The log looks like {} GPUs, against --gpus.", *logged));
  return options.ranks;
}

class Identifier {
 public:
  explicit Identifier(const CheckOptions& options) : options_(options) {}

  KnownRun identify(const NcclRun& run, std::size_t log) {
    const auto [entry, is_new] = systems_.try_emplace(run.device);
    auto& [system, notes] = entry->second;
    if (is_new) system = system_for(run.device, options_, notes);
    KnownRun known{
        &run,
        system ? &*system : nullptr,
        fmt::format("{} {}", log, run.hosts.empty() ? "" : run.hosts.begin()->second),
        {.name = run.name, .device = run.device, .nccl_version = run.nccl_version, .notes = notes}};
    Checked& blank = known.blank;
    if (system) blank.system = system->name;
    std::set<std::string_view> seen = {""};
    for (const auto& [rank, host] : run.hosts) {
      if (seen.insert(host).second) blank.hosts.push_back(host);
    }
    const auto logged_op = infer_operation(run);
    blank.op = options_.op ? options_.op : logged_op;
    if (logged_op && blank.op != logged_op)
      blank.notes.push_back(fmt::format("The log looks like {}, against --op.", name_of(*logged_op)));
    if (const auto ranks = ranks_of(run, options_, blank))
      blank.group = span_of(*ranks, known.system, options_, blank);
    for (const NcclRow& row : run.rows) blank.rows.push_back({row});
    return known;
  }

 private:
  const CheckOptions& options_;
  std::map<std::string, std::pair<std::optional<System>, std::vector<std::string>>> systems_;
};

// The systems with smaller domains on which a run would pass. None if it fills racks or several of their
// trays.
std::vector<std::string> also_explained_by(const KnownRun& known, const CheckOptions& options) {
  const System& rack = *known.system;
  const int ranks = known.ranks();
  const int hosts = static_cast<int>(std::max(known.blank.hosts.size(), known.run->speakers.size()));
  if (ranks % rack.gpus_per_domain() == 0 || (hosts > 1 && ranks == hosts * rack.tray.gpus)) return {};
  std::vector<std::string> names;
  for (const System& system : measured_systems()) {
    const int per_domain =
        std::min(ranks, options.per_domain.value_or(ranks / domains_holding(ranks, hosts, system)));
    if (system.gpus_per_domain() >= rack.gpus_per_domain() || per_domain > system.gpus_per_domain() ||
        ranks % per_domain != 0 ||
        (!known.run->device.empty() && system.gpu.generation < rack.gpu.generation))
      continue;
    KnownRun there = known;
    there.system = &system;
    there.blank.group = GroupSpan{ranks, per_domain};
    if (against_model(there, options).verdict == Verdict::pass) names.push_back(system.name);
  }
  return names;
}

// A log that names no GPU fails against the default system only if it cannot be a healthy one of another.
Checked unless_of_other_system(Checked modelled, const KnownRun& known, const CheckOptions& options) {
  if (modelled.verdict != Verdict::fail || options.system || names_gpu(known.run->device)) return modelled;
  const std::vector<std::string> others = also_explained_by(known, options);
  if (others.empty()) {
    modelled.reason += fmt::format(", if it ran on {}; the log names no GPU", modelled.system);
    return modelled;
  }
  modelled.verdict = Verdict::inconclusive;
  modelled.reason = fmt::format("the log names no GPU, and is slow for {} but healthy for {}; give --system",
                                modelled.system, join(others, " or "));
  modelled.suspects.clear();
  modelled.notes = known.blank.notes;
  return modelled;
}

// Runs that are alike in this should take the same time.
std::string kind_of(const KnownRun& known) {
  return fmt::format("{} {} {}", family_of(known), known.ranks(),
                     known.blank.group.value_or(GroupSpan()).per_domain);
}

Checked without_baseline(const KnownRun& known, Checked modelled, const std::optional<Checked>& among_peers) {
  if (among_peers && among_peers->verdict == Verdict::fail) return *among_peers;
  if (modelled.verdict == Verdict::inconclusive) {
    if (Checked own = against_itself(known); own.verdict == Verdict::fail) return own;
  }
  // Logs can be slow together, so their agreeing is no pass.
  if (among_peers) modelled.notes.push_back("Among the logs: " + among_peers->reason + ".");
  return modelled;
}

Checked with_baseline(const KnownRun& known, const KnownRun& baseline, const CheckOptions& options) {
  Checked checked = against_typical(known, TypicalTimes({&baseline}, 1, baseline.run->name), options);
  const auto is_left_out = [](const CheckedRow& row) { return is_large(row.measured.size) && !row.expected; };
  if (checked.verdict == Verdict::pass && std::ranges::any_of(checked.rows, is_left_out)) {
    if (Checked itself = against_itself(known); itself.verdict == Verdict::fail) return itself;
    checked.notes.emplace_back("The sizes that the baseline lacks are held only against the log's own rate.");
  }
  CheckOptions usual = options;
  usual.tolerance.reset();
  const Checked own = unless_of_other_system(against_model(baseline, usual), baseline, usual);
  if (own.verdict == Verdict::fail)
    checked.notes.push_back("The baseline is itself slow: " + own.reason + ".");
  return checked;
}

// The baseline's run of the same test: on as many GPUs, or else on the next count of which this may be a
// part.
const KnownRun* baseline_for(const KnownRun& known, const std::vector<KnownRun>& baseline) {
  const KnownRun* found = nullptr;
  for (const KnownRun& each : baseline) {
    const bool has_count = each.ranks() == known.ranks() || is_most_of(known.ranks(), each.ranks());
    if (each.test() == known.test() && has_count && (found == nullptr || each.ranks() < found->ranks()))
      found = &each;
  }
  return found;
}

// A run that is faster than its system can be was some other test, and sets no standard.
std::map<std::string, TypicalTimes> typical_by_kind(const std::vector<KnownRun>& runs,
                                                    const std::vector<Checked>& modelled) {
  std::map<std::string, std::vector<const KnownRun*>> by_kind;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const bool is_too_fast = modelled[at].speed && modelled[at].verdict == Verdict::inconclusive;
    if (!runs[at].test().empty())
      by_kind[kind_of(runs[at]) + (is_too_fast ? " too fast" : "")].push_back(&runs[at]);
  }
  std::map<std::string, TypicalTimes> typical;
  for (const auto& [kind, alike] : by_kind) typical.emplace(kind, TypicalTimes(alike, 2, "its peers"));
  return typical;
}

void rank_among_peers(const std::vector<KnownRun>& runs, std::vector<Checked>& verdicts) {
  std::map<std::string, std::vector<Standing*>> by_kind;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    if (auto& standing = verdicts[at].standing) by_kind[kind_of(runs[at])].push_back(&*standing);
  }
  for (auto& [kind, peers] : by_kind) {
    std::ranges::stable_sort(peers, std::greater(), &Standing::speed);
    int rank = 0;
    for (Standing* each : peers) {
      each->rank = ++rank;
      each->among = static_cast<int>(peers.size());
    }
  }
}

}  // namespace

void Checked::add_finding(Verdict found, const std::string& why) {
  const bool leads = found >= verdict;
  if (const std::string& lesser = leads ? reason : why; !lesser.empty())
    notes.push_back((leads && verdict == Verdict::pass ? "What is there: " : "Also: ") + lesser + ".");
  if (!leads) return;
  verdict = found;
  reason = why;
  not_ruled_out.clear();
}

std::optional<System> system_for(const std::string& device, const CheckOptions& options,
                                 std::vector<std::string>& notes) {
  const bool is_named = names_gpu(device);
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
  // Cards and slices bear the name of a board's GPU, without its links.
  if (has_word(device, "PCIe") || has_word(device, "NVL") || has_word(device, "MIG")) return std::nullopt;
  for (const System& system : measured_systems()) {
    if (has_word(device, system.gpu.kernels)) return system;
  }
  return std::nullopt;
}

std::vector<Checked> check_runs(const std::vector<NcclLog>& logs, const std::vector<NcclRun>& baseline,
                                const CheckOptions& options) {
  Identifier identifier(options);
  std::vector<KnownRun> runs;
  std::vector<Checked> verdicts;
  for (std::size_t log = 0; log < logs.size(); ++log) {
    for (const NcclRun& run : logs[log].runs) {
      check_interrupt();
      runs.push_back(identifier.identify(run, log));
      verdicts.push_back(against_model(runs.back(), options));
    }
  }
  std::vector<KnownRun> references;
  for (const NcclRun& run : baseline) {
    if (!run.rows.empty()) references.push_back(identifier.identify(run, logs.size()));
  }
  const auto is_covered = [&](const KnownRun& known) {
    return known.run->rows.empty() || baseline_for(known, references) != nullptr;
  };
  if (!baseline.empty() && !runs.empty() && std::ranges::none_of(runs, is_covered))
    throw InputError("--baseline: it has no run of the operation and GPU count of {}; give one that has",
                     runs.front().run->name);

  const auto typical = typical_by_kind(runs, verdicts);
  const GpuCounts counts(runs);
  for (std::size_t at = 0; at < runs.size(); ++at) {
    check_interrupt();
    const KnownRun& known = runs[at];
    std::optional<Checked> among_peers;
    if (const auto peers = typical.find(kind_of(known)); peers != typical.end()) {
      if (Checked held = against_typical(known, peers->second, options); held.speed) among_peers = held;
    }
    const KnownRun* reference = baseline_for(known, references);
    const bool has_baseline = reference != nullptr && reference->ranks() == known.ranks();
    Checked& checked = verdicts[at];
    checked = has_baseline
                  ? with_baseline(known, *reference, options)
                  : without_baseline(known, unless_of_other_system(std::move(checked), known, options),
                                     among_peers);
    if (known.run->rows.empty()) checked.reason.clear();
    if (among_peers) {
      checked.standing = {
          .speed = mean_speed(*among_peers),
          .is_outlier = among_peers->verdict == Verdict::fail && checked.verdict == Verdict::fail};
    }
    if (!baseline.empty() && !is_covered(known))
      checked.add_finding(Verdict::inconclusive, "the baseline has no run of this operation and GPU count");
    find_missing_gpus(checked, known, counts, reference, options);
    find_missing_rows(checked, known);
    find_failures(checked, *known.run);
  }
  rank_among_peers(runs, verdicts);
  return verdicts;
}

}  // namespace racktwin
