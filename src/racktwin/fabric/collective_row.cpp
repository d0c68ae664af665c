#include "racktwin/fabric/collective_row.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/text.hpp"
#include "racktwin/fabric/collective_names.hpp"

namespace racktwin {
namespace {

constexpr Bytes kLargestMessage = 1024 * 1024 * kGibibyte;

bool has_flag(const TableReader& row, std::string_view flag) {
  return row.has("flags") && lower_case(row.text("flags")).find(flag) != std::string::npos;
}

}  // namespace

TransferCost answer(const Fabric& fabric, const CollectiveQuestion& question) {
  const auto& [op, size, group, caller, algorithm, switch_reduction] = question;
  if (algorithm) {
    if (const auto cost = fabric.collective_by(*algorithm, op, size, group)) return *cost;
    throw InputError("NCCL has no {} form of {} for {} GPUs with {} in each domain; leave the algorithm out",
                     name_of(*algorithm), name_of(op), group.ranks, group.per_domain);
  }
  if (!switch_reduction && caller == Caller::nccl) return fabric.collective_without_switch(op, size, group);
  return fabric.collective(op, size, group, caller);
}

std::vector<std::string> collective_columns() {
  return {"system", "gpus", "gpus_per_domain", "op", "bytes"};
}

CollectiveQuestion read_collective_row(const TableReader& row, const System& system) {
  const int ranks = row.count("gpus", 1, kMostGpus);
  std::optional<int> per_domain;
  if (row.has("gpus_per_domain")) per_domain = row.count("gpus_per_domain", 1, kMostGpus);

  const bool is_engine = has_flag(row, "cuda_graph") || has_flag(row, "custom_kernel");
  CollectiveQuestion question{.op = parse_cell(row, "op", parse_collective),
                              .size = read_message_size(row),
                              .group = with_origin(row.where() + ": gpus_per_domain",
                                                   [&] { return span_on(system, ranks, per_domain); }),
                              .caller = is_engine ? Caller::engine : Caller::nccl,
                              .switch_reduction = !has_flag(row, "nvls_off")};
  // An engine's rows name their own kernels, which are not told apart here.
  if (row.has("algo") && !is_engine) question.algorithm = parse_cell(row, "algo", parse_algorithm);
  if (question.algorithm == Algorithm::in_switch && question.group.crosses_domains())
    question.algorithm = Algorithm::hierarchical;
  return question;
}

std::optional<Seconds> measured_time(const TableReader& row, const CollectiveQuestion& question) {
  if (row.has("time_us")) return row.number("time_us") * kMicrosecond;
  if (!row.has("busbw_gbs") || row.number("busbw_gbs") <= 0) return std::nullopt;
  return question.size * bus_factor(question.op, question.group.ranks) /
         (row.number("busbw_gbs") * kGigabytePerSecond);
}

Bytes parse_message_size(std::string_view text) {
  const bool is_bare = text.find_first_not_of("0123456789,_.e+- ") == std::string_view::npos;
  const Bytes size =
      is_bare ? Bytes(static_cast<double>(parse_count(text, 0, std::llround(kLargestMessage.value()))))
              : parse_quantity<Bytes>(text);
  if (size > kLargestMessage) throw InputError("{} is out of range; give at most 1024TiB", quote(text));
  return Bytes(std::round(size.value()));
}

Bytes read_message_size(const TableReader& row) {
  if (row.text("bytes").find_first_of("BKMGbkmg") != std::string::npos)
    return parse_cell(row, "bytes", parse_message_size);
  return Bytes(static_cast<double>(row.count(row.column("bytes"), 0, std::llround(kLargestMessage.value()))));
}

GroupSpan span_on(const System& system, int ranks, std::optional<int> per_domain) {
  const int most = system.gpus_per_domain();
  if (per_domain > most)
    throw InputError("a domain of {} has {} GPUs; give 1 to {}", system.name, most, most);
  return {ranks, std::min(ranks, per_domain.value_or(most))};
}

}  // namespace racktwin
