#pragma once

#include "racktwin/io/table_reader.hpp"
#include "racktwin/questions/serving_setup.hpp"

namespace racktwin {

// A row of a serving table is an ordinary request. A column is the option of its name; a few more, as
// published measurements have them, spell pools and lengths in parts.
struct ServingRow {
  ServingSetup setup;
  LoadChoice load;
  std::optional<double> percentile;  // of the reported latencies; empty for the mean
  // Of a replay of sessions: its length, and its load if it turns out to be overloaded.
  std::optional<Seconds> duration;
  LoadChoice overloaded;
  std::string origin;
  bool is_mlperf = false;
};

// A row, resolved.
struct ServingRun : ServingQuestion {
  std::optional<double> percentile;
  std::optional<Seconds> duration;
  Workload overloaded;
  bool is_mlperf = false;
};

inline constexpr std::array kTailColumns = {"tpot_p90_ms", "tpot_p99_ms", "ttft_p90_ms", "ttft_p99_ms"};

struct ServingFigures {
  Seconds ttft;
  std::optional<Seconds> tpot;
  PerSecond output_per_gpu;
  // Shares of the prompts' tokens: found in a rank's own HBM, and anywhere else.
  double gpu_hits = 0;
  double offload_hits = 0;
  std::array<std::optional<Seconds>, kTailColumns.size()> tails;
};

class ServingRowReader {
 public:
  static std::vector<std::string> columns();

  // The names stand in for a column that is absent or a cell that is empty.
  // An engine's file also stands in for the built-in engine whose kernels it runs.
  ServingRowReader(std::string system, std::string engine);
  ServingRow read(const TableReader& row) const;
  // Whatever the row says of its load is left unread.
  ServingSetup read_setup(const TableReader& row) const;

 private:
  std::string engine_of(const TableReader& row) const;

  std::string system_;
  std::string engine_;
  std::string replaced_engine_;
};

ServingRun resolve(const ServingRow& row, Loader& loader);
// Throws Infeasible if the run was overloaded.
ServingFigures figures_of(const ServingRun& run, const Measurement& measured);
// `timing` replaces the engine's own.
Service with_timing(Service service, const std::optional<EngineTiming>& timing);
ServingFigures predict(const ServingRun& run, const std::optional<EngineTiming>& timing = std::nullopt);

}  // namespace racktwin
