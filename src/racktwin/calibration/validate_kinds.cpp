#include "racktwin/calibration/validate_kinds.hpp"

#include <algorithm>

#include "racktwin/commands/collective.hpp"
#include "racktwin/commands/estimate.hpp"
#include "racktwin/commands/train.hpp"

namespace racktwin {
namespace {

std::string caller_of(const std::string& flags) {
  const auto has = [&](const char* flag) { return flags.find(flag) != std::string::npos; };
  return has("cuda_graph") || has("custom_kernel") ? "engine" : "plain";
}

AnsweredTable answer_serving(const std::string& path, const ValidateRequest& request) {
  return estimate_table(path, request.system, request.engine);
}

AnsweredTable answer_collectives(const std::string& path, const ValidateRequest& request) {
  return answer_collective_table(path, {.system = request.system});
}

AnsweredTable answer_training(const std::string& path, const ValidateRequest& request) {
  return train_table(path, request.system);
}

}  // namespace

std::string TableKind::Property::of(const TableReader& row) const {
  const std::string& source = column.empty() ? name : column;
  const std::string cell = row.has(source) ? row.text(source) : "";
  if (bands.empty()) return meaning != nullptr ? meaning(cell) : cell;
  const std::optional<double> number = cell.empty() ? std::nullopt : row.try_number(row.column(source), true);
  return number ? bands[std::ranges::lower_bound(ends, *number) - ends.begin()] : "";
}

const std::vector<TableKind>& table_kinds() {
  const TableKind::Property load{"load",
                                 "concurrency",
                                 {8, 64, 512},
                                 {"1-8 clients", "9-64 clients", "65-512 clients", "over 512 clients"}};
  const TableKind::Property size{
      "size", "bytes", {1 << 20, 1 << 28}, {"up to 1 MiB", "up to 256 MiB", "over 256 MiB"}};
  const TableKind::Property scale{
      "scale", "gpus", {8, 72, 576}, {"1-8 GPUs", "9-72 GPUs", "73-576 GPUs", "over 576 GPUs"}};
  static const std::vector<TableKind> kKinds = {
      {"serving",
       {"isl", "osl"},
       answer_serving,
       {{"tpot_ms"},
        {"ttft_ms"},
        {"output_tok_s_per_gpu"},
        {"tpot_p90_ms"},
        {"tpot_p99_ms"},
        {"ttft_p90_ms"},
        {"ttft_p99_ms"}},
       {{"system"}, {"model"}, {"engine"}, {"mode"}, load}},
      {"collectives",
       {"op", "bytes"},
       answer_collectives,
       {{"time_us", "busbw_gbs"}},
       {{"system"}, {"op"}, {.name = "caller", .column = "flags", .meaning = caller_of}, scale, size}},
      {"training",
       {"global_batch", "seq_len"},
       answer_training,
       {{"tokens_s_per_gpu"}},
       {{"system"}, {"model"}, {"precision"}, {"software_version"}, scale}},
  };
  return kKinds;
}

}  // namespace racktwin
