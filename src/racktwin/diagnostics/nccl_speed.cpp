#include "racktwin/diagnostics/nccl_speed.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/diagnostics/nccl_suspects.hpp"
#include "racktwin/fabric/collective_names.hpp"

namespace racktwin {
namespace {

// How far a healthy log strays from what it is held against, and how much slower it may be. A single timing
// strays further than a median, so the last two are losses beyond the tolerance.
struct Sharpness {
  double noise;
  double tolerance;
  double at_largest;
  double at_any;
};

// Published timings fall to 85% of the model's speed inside a domain, and to 48% across domains.
constexpr Sharpness kModelInside{0.10, 0.15, 0.05, 0.15};
constexpr Sharpness kModelAcross{0.20, 0.30, 0, 0.30};
// Assumed. The tolerance is set below the 1/18 that one lost link costs.
constexpr Sharpness kLikeInside{0.03, 0.04, 0.04, 0.16};
constexpr Sharpness kLikeAcross{0.03, 0.04, 0.11, 0.56};
constexpr Sharpness kItself{0, 0.40, 0, 0.20};

bool crosses_domains(const Checked& checked) {
  return checked.group && checked.group->crosses_domains();
}

// -d all and -o all repeat each size with other types and reductions, which take other times.
bool has_several_kinds(const NcclRun& run) {
  return std::ranges::any_of(run.rows, [&](const NcclRow& row) {
    return row.type != run.rows[0].type || row.reduction != run.rows[0].reduction;
  });
}

void name_suspects(Checked& checked, const KnownRun& known, double noise) {
  if (known.system == nullptr || !checked.op || !checked.group || !checked.speed) return;
  std::vector<Suspect> ranked =
      rank_suspects(*known.system, *checked.op, *checked.group, checked.rows, noise);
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

struct Speeds {
  std::vector<double> out_of_place, in_place;
  std::map<Bytes, double> best;  // of each size
  double lowest = HUGE_VAL;
  Bytes lowest_at;

  explicit Speeds(const std::vector<CheckedRow>& rows) {
    for (const CheckedRow& row : rows) {
      if (!row.is_judged()) continue;
      add(out_of_place, row.measured.size, row.speed());
      if (const auto speed = row.in_place_speed()) add(in_place, row.measured.size, *speed);
    }
  }

  void add(std::vector<double>& column, Bytes size, double speed) {
    column.push_back(speed);
    best[size] = std::max(best[size], speed);
    if (speed >= lowest) return;
    lowest = speed;
    lowest_at = size;
  }
};

// Gives the verdict, once the rows have their expected times.
Checked judge(Checked checked, const KnownRun& known, Sharpness sharpness, std::optional<double> tolerance) {
  const Speeds speeds(checked.rows);
  if (speeds.best.empty()) {
    checked.reason =
        fmt::format("no row of 256 MiB or more to hold against {}; run the test with -b 256M -e 8G -f 2",
                    checked.compared_with);
    return checked;
  }
  const double least = 1 - tolerance.value_or(sharpness.tolerance);
  const SpeedLimits limits{least, std::max(0.0, least - sharpness.at_largest),
                           std::max(0.0, least - sharpness.at_any)};
  const double out_of_place = quantile(speeds.out_of_place, 0.5);
  const double in_place = speeds.in_place.empty() ? out_of_place : quantile(speeds.in_place, 0.5);
  checked.limits = limits;
  checked.speed = out_of_place;
  if (!speeds.in_place.empty()) checked.in_place_speed = in_place;
  checked.lowest_speed = speeds.lowest;

  const auto conclude = [&](const std::string& subject, double speed, double limit) {
    checked.verdict = speed >= limit ? Verdict::pass : Verdict::fail;
    checked.reason = fmt::format("{}{:.1f}% of the speed of {}, where {:.3g}% passes", subject, 100 * speed,
                                 checked.compared_with, 100 * limit);
  };
  const double slower = std::min(out_of_place, in_place);
  const double faster = std::max(out_of_place, in_place);
  auto top = speeds.best.rbegin();
  const bool is_sound = slower >= least && top->second >= limits.largest && speeds.lowest >= limits.any;
  bool is_uniform = is_sound || faster < least;
  if (is_uniform) {
    conclude("", out_of_place, least);
  } else if (slower < least) {
    is_uniform = slower > faster * (1 - sharpness.noise);
    conclude(in_place < out_of_place ? "the in-place column runs at " : "the out-of-place column runs at ",
             slower, least);
  } else if (const double speed = top->second; speed < limits.largest) {
    while (std::next(top) != speeds.best.rend() && std::next(top)->second < limits.largest) ++top;
    conclude(fmt::format("the largest sizes, from {}, fall to ", show_message_size(top->first)), speed,
             limits.largest);
  } else {
    conclude(fmt::format("the row of {} falls to ", show_message_size(speeds.lowest_at)), speeds.lowest,
             limits.any);
  }
  if (!is_uniform) {
    checked.notes.emplace_back(
        "A lost link or switch tray would slow every size in both columns. Run it again with nothing else on "
        "the GPUs or the network, and look for throttling in `nvidia-smi -q` and for errors on the links.");
  } else if (sharpness.noise > 0) {
    name_suspects(checked, known, sharpness.noise);
  }
  return checked;
}

std::string why_unmodelled(const KnownRun& known) {
  if (known.system == nullptr)
    return fmt::format("no built-in system has the GPU {}; give --system FILE.toml or --baseline",
                       quote(known.run->device));
  if (!known.blank.op && !known.run->program.empty())
    return fmt::format("{} is not modelled; give --baseline", quote(known.run->program));
  if (!known.blank.op) return "the log does not say which operation ran; give --op";
  return known.blank.group ? "one GPU sends nothing over the fabric; run the test on more"
                           : "the log does not say how many GPUs ran; give --gpus";
}

}  // namespace

std::string KnownRun::test() const {
  return blank.op ? std::string(name_of(*blank.op)) : run->program;
}

TypicalTimes::TypicalTimes(const std::vector<const KnownRun*>& runs, std::size_t least_racks,
                           std::string name)
    : name_(std::move(name)) {
  std::map<Key, std::map<std::string_view, std::vector<double>>> by_rack;
  for (const KnownRun* known : runs) {
    const bool has_kinds = has_several_kinds(*known->run);
    for (const NcclRow& row : known->run->rows) {
      const std::string kind = has_kinds ? row.type + row.reduction : "";
      by_rack[{row.size, kind, false}][known->rack].push_back(row.time.value());
      if (row.in_place_time)
        by_rack[{row.size, kind, true}][known->rack].push_back(row.in_place_time->value());
    }
  }
  for (const auto& [key, racks] : by_rack) {
    if (racks.size() < least_racks) continue;
    std::vector<double> times;
    for (const auto& [rack, own] : racks) times.push_back(quantile(own, 0.5));
    std::ranges::sort(times);
    // Those near the fastest quarter are healthy, even if most are not. Their median is not skewed by luck.
    const double slowest = times[(times.size() - 1) / 4] / (1 - kLikeInside.tolerance);
    const auto healthy = static_cast<std::size_t>(std::ranges::upper_bound(times, slowest) - times.begin());
    times_[key] = Seconds(times[(healthy - 1) / 2]);
  }
}

Checked TypicalTimes::laid_on(const KnownRun& known) const {
  Checked checked = known.blank;
  checked.compared_with = name_;
  const bool has_kinds = has_several_kinds(*known.run);
  for (CheckedRow& row : checked.rows) {
    const auto time = [&](bool in_place) {
      const NcclRow& own = row.measured;
      const auto found = times_.find({own.size, has_kinds ? own.type + own.reduction : "", in_place});
      return found == times_.end() ? std::nullopt : std::optional(found->second);
    };
    row.expected = time(false);
    row.expected_in_place = time(true);
  }
  return checked;
}

Checked against_model(const KnownRun& known, const CheckOptions& options) {
  Checked checked = known.blank;
  if (known.system == nullptr || !checked.op || !checked.group || checked.group->ranks < 2) {
    checked.reason = why_unmodelled(known);
    return checked;
  }
  const Fabric fabric(*known.system);
  bool beats_wires = false;
  for (CheckedRow& row : checked.rows) {
    const TransferCost cost = fabric.collective(*checked.op, row.measured.size, *checked.group, Caller::nccl);
    if (row.measured.size > Bytes()) row.expected = cost.time;
    // By any algorithm, a rank takes in the parts of all the others.
    const Bytes received = row.measured.size * (1 - 1.0 / checked.group->ranks);
    beats_wires |=
        row.is_judged() &&
        row.measured.time < std::min(cost.wire_bound, received / known.system->nvlink.gpu_bandwidth());
    if (&row == &checked.rows.back() && !cost.assumption.empty())
      checked.notes.push_back(fmt::format("Assumed: {}.", cost.assumption));
  }
  checked.compared_with = "the model";
  const Sharpness sharpness = crosses_domains(checked) ? kModelAcross : kModelInside;
  checked = judge(std::move(checked), known, sharpness, options.tolerance);
  if (beats_wires || checked.speed > 1 + 3 * sharpness.noise) {
    checked.verdict = Verdict::inconclusive;
    checked.reason =
        "faster than this system can be; see that --system, --gpus and --per-domain describe the run";
    checked.suspects.clear();
    checked.not_ruled_out.clear();
  }
  return checked;
}

Checked against_typical(const KnownRun& known, const TypicalTimes& typical, const CheckOptions& options) {
  return judge(typical.laid_on(known), known, crosses_domains(known.blank) ? kLikeAcross : kLikeInside,
               options.tolerance);
}

Checked against_itself(const KnownRun& known) {
  Checked checked = known.blank;
  checked.compared_with = "its own best rate";
  BytesPerSecond best;
  Bytes last;
  for (CheckedRow& row : checked.rows) {
    const NcclRow& own = row.measured;
    // One GPU has no bus, and in place has nothing to do.
    if (!is_large(own.size) || own.busbw_gbs <= 0) continue;
    if (own.size <= std::exchange(last, own.size)) best = {};
    best = std::max(best, own.size / std::min(own.time, own.in_place_time.value_or(own.time)));
    row.expected = own.size / best;
  }
  return judge(std::move(checked), known, kItself, std::nullopt);
}

double mean_speed(const Checked& checked) {
  const Speeds speeds(checked.rows);
  double sum = 0;
  for (const auto* column : {&speeds.out_of_place, &speeds.in_place}) {
    for (const double speed : *column) sum += std::log(speed);
  }
  return std::exp(sum / static_cast<double>(speeds.out_of_place.size() + speeds.in_place.size()));
}

std::string show_message_size(Bytes size) {
  if (size < kMebibyte) return fmt::format("{:.0f} B", size.value());
  const bool is_huge = size >= kLeftByRounding * kGibibyte;
  return fmt::format("{:.4g} {}", size / (is_huge ? kGibibyte : kMebibyte), is_huge ? "GiB" : "MiB");
}

}  // namespace racktwin
