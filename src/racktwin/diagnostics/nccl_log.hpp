#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/hardware/group.hpp"

namespace racktwin {

// alltoall and sendrecv have no in-place results to check.
enum class ResultsChecked { both, out_of_place, neither };

// One message size. The time and the bandwidths are the out-of-place ones.
struct NcclRow {
  Bytes size;
  std::string type;
  std::string reduction;  // empty or "none" if there is none
  int root = -1;
  Seconds time;
  double algbw_gbs = 0;
  double busbw_gbs = 0;
  double wrong = 0;  // out of place and in place
  ResultsChecked checked = ResultsChecked::both;
  std::optional<Seconds> in_place_time;
};

// The sizes that a header announces: from `least` to `most`, by a factor above 1 or else by a step.
struct PromisedSizes {
  Bytes least, most, step;
  double factor = 1;
  bool hides_cap = false;  // JSON does not record that `most` was lowered to fit the GPU's memory
};

// One run of one of nccl-tests' programs.
struct NcclRun {
  std::string name;     // the file, and which of its runs if it has several
  std::string program;  // such as all_reduce_perf, if the log says
  std::string device;
  int stated_ranks = 0;  // too few if the list of ranks was cut short
  std::vector<NcclRow> rows;
  std::map<int, std::string> hosts;  // by rank, as far as they are listed
  std::set<std::string> speakers;    // the hosts that NCCL's own messages name
  std::string nccl_version;
  std::optional<PromisedSizes> promised;
  std::vector<Bytes> broken_rows;  // begun, but with no timing to read
  bool lacks_footer = false;
  std::vector<std::string> failures;  // lines of the test's or the launcher's, the most telling first
  std::string warning;                // NCCL's last
};

// One GPU in the output of `nvidia-smi nvlink -s`.
struct GpuLinks {
  std::string name;  // "GPU 0", after any prefix that names its host
  std::string device;
  // By link: zero if it is inactive, and empty if it is not listed.
  std::vector<std::optional<double>> gbs;
};

struct NcclLog {
  std::vector<NcclRun> runs;
  std::vector<GpuLinks> gpus;
};

// Any version's columns or JSON, with or without headers, among any launcher's tags and NCCL's own messages.
// Throws if the file holds no sign of a run, and no link's status.
NcclLog read_nccl_log(const std::string& path);

// From the program's name, or else from the columns. Empty if it is unclear, or none of ours.
std::optional<Collective> infer_operation(const NcclRun& run);
// What the log states, if its columns agree; otherwise what they imply. Empty if neither tells.
std::optional<int> infer_ranks(const NcclRun& run, std::optional<Collective> op);
// Whether the columns agree with that many ranks. Empty if they say nothing of the number.
std::optional<bool> columns_allow(const NcclRun& run, std::optional<Collective> op, int ranks);

}  // namespace racktwin
