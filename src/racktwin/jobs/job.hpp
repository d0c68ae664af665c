#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "racktwin/core/units.hpp"
#include "racktwin/hardware/group.hpp"
#include "racktwin/numerics/format.hpp"

// A user's own workload: the ops of one step, sized for the whole job. docs/jobs.md gives the file's form.
namespace racktwin::job {

inline constexpr std::int64_t kMostItems = 1'000'000'000'000'000;

enum class Place {
  hbm,     // each GPU works on its own share
  pooled,  // spread over the HBM of an NVLink domain, and reached from any of its GPUs
  cpu,
  spill,  // in HBM as far as there is room, and the rest in CPU memory
};
inline constexpr std::array kPlaceNames = {"hbm", "pooled", "cpu", "spill"};

struct Data {
  std::string name;
  Bytes size;
  Place place = Place::hbm;
  bool replicated = false;  // each GPU has all of it
};

// A format of numerics/, or FP64.
struct Precision {
  Format format = Format::bf16;
  bool is_fp64 = false;
};

// `fixed` + `per_item` * the batch.
struct Amount {
  Bytes fixed;
  Bytes per_item;
};

// [rows, inputs] by [inputs, outputs], with the rows shared out.
struct Matmul {
  std::optional<double> rows;  // empty: the batch
  int inputs = 0;
  int outputs = 0;
  Precision precision;
  bool with_backward = false;
};

struct Stream {
  Amount traffic;  // read and written
  double flops_per_item = 0;
  Precision precision;
  std::optional<int> data;  // empty: local HBM
};

// Rows at random places.
struct Lookup {
  double rows_per_item = 0;
  Bytes row;
  int passes = 1;
  std::optional<int> data;
};

// The fixed size is each GPU's, as nccl-tests counts it.
struct Transfer {
  Collective collective = Collective::all_reduce;
  Amount size;
  std::optional<int> group;  // of neighbouring GPUs; empty: all
};

struct Halo {
  std::array<double, 3> grid = {1, 1, 1};
  Bytes cell;
  int depth = 1;
};

using Action = std::variant<Matmul, Stream, Lookup, Transfer, Halo>;
inline constexpr std::array kKindNames = {"matmul", "stream", "lookup", "collective", "halo"};

struct Op {
  std::string name;
  Action action;
  int repeats = 1;
  bool overlaps = false;  // runs on a second stream, beside the other ops
};

struct Job {
  std::string name;
  std::string description;
  std::string system;  // may be empty
  std::optional<int> gpus;
  std::optional<int> gpus_per_copy;  // set where the GPUs run independent copies of the job
  std::int64_t batch = 1;            // items in one step of one copy
  std::string items = "items";
  std::string validation;  // what the file says it was held against; empty: nothing
  std::vector<Data> data;
  std::vector<Op> ops;
};

Job read_job(const std::string& path);

}  // namespace racktwin::job
