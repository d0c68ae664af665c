#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/diagnostics/nccl_log.hpp"
#include "racktwin/hardware/system.hpp"

// Verdicts on real racks' logs. A speed is the expected time over the measured time.
namespace racktwin {

// Smaller messages show latency, which differs too much between healthy sites.
inline constexpr Bytes kSmallestJudged = 256 * kMebibyte;

// What is not given is taken from each log.
struct CheckOptions {
  std::optional<System> system;
  System default_system;  // for a log that does not name its GPU
  std::optional<Collective> op;
  std::optional<int> ranks;
  std::optional<int> per_domain;
  std::optional<double> tolerance;  // the loss of speed that still passes
};

enum class Verdict { pass, fail, inconclusive };

struct CheckedRow {
  NcclRow measured;
  std::optional<Seconds> expected;

  bool is_judged() const { return expected && measured.size >= kSmallestJudged; }
  double speed() const { return expected.value_or(Seconds()) / measured.time; }
};

struct Suspect {
  std::string name;  // as in switch_tray
  std::string cause;
  std::string next_step;
  double speed = 1;   // that it would leave
  bool fits = false;  // it alone would give what was measured
};

struct Checked {
  std::string name;
  Verdict verdict = Verdict::inconclusive;
  std::string reason;
  std::string system;
  std::optional<Collective> op;
  std::optional<GroupSpan> group;
  std::string compared_with;
  std::optional<double> speed;  // the median of the judged rows
  double tolerance = 0;
  std::vector<CheckedRow> rows;
  std::vector<Suspect> suspects;       // of a failure, the likeliest first
  std::vector<Suspect> not_ruled_out;  // by a pass
  std::vector<std::string> dead_links;
  std::vector<std::string> notes;
};

// Holds each run against the baseline's run of the same operation and size of group. Without one, against the
// model, and against its like in the other logs.
std::vector<Checked> check_runs(const std::vector<NcclLog>& logs, const std::vector<NcclRun>& baseline,
                                const CheckOptions& options);

// Fails if any link is inactive, missing or slow.
Checked check_links(const std::string& name, const std::vector<GpuLinks>& gpus, const CheckOptions& options);

// The system that the options or the GPU's name give. Empty for a GPU that no built-in system has.
std::optional<System> system_for(const std::string& device, const CheckOptions& options,
                                 std::vector<std::string>& notes);

}  // namespace racktwin
