#include "racktwin/calibration/kernel_fit_steps.hpp"

#include <cmath>

#include "racktwin/core/random.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kFewestRows = 20;
// A fit sees at most about this many typical rows, and fewer others, to be unbiased where it is used.
constexpr double kTypicalRows = 1200;
constexpr double kOthersPerTypicalRow = 0.6;
constexpr double kFewestOthers = 100;
constexpr int kStarts = 3;

}  // namespace

void fit_rows(const std::vector<Unknown>& unknowns, const KernelRows& rows,
              const std::function<Seconds(std::size_t)>& predict) {
  const auto residuals = [&] {
    std::vector<double> errors(rows.size());
    for (std::size_t at = 0; at < rows.size(); ++at) errors[at] = std::log(predict(at) / rows[at]->time);
    return errors;
  };
  // A limit that binds in no row has no slope, so one start can leave it unused.
  Random random(0, "starts");
  const std::vector<double> first = values_of(unknowns);
  std::vector<double> best;
  double least_error = 0;
  for (int start = 0; start < kStarts; ++start) {
    set_values(unknowns, first);
    for (const Unknown& each : unknowns) *each.value *= start == 0 ? 1 : std::exp(0.7 * random.normal());
    fit_least_squares(unknowns, residuals);
    double error = 0;
    for (const double residual : residuals()) error += std::abs(residual);
    if (start > 0 && error >= least_error) continue;
    best = values_of(unknowns);
    least_error = error;
  }
  set_values(unknowns, best);
}

bool is_block(const KernelRow& row) {
  return std::holds_alternative<BlockCall>(row.call);
}

std::map<KernelKey, KernelRows> rows_to_fit(const MeasuredGpu& measured) {
  std::map<KernelKey, KernelRows> groups;
  for (const KernelRow& row : measured.rows) {
    if (!row.served || row.held_out) continue;
    groups[is_block(row) ? KernelKey{row.key.libraries, row.key.kind} : row.key].push_back(&row);
  }
  std::erase_if(groups, [](const auto& group) { return group.second.size() < kFewestRows; });
  for (auto& [key, rows] : groups) {
    // Hashed, since a stride could fall in step with the table's loops.
    Random random(0, "rows to fit");
    const double typical = std::ranges::count_if(rows, [](const KernelRow* row) { return is_typical(*row); });
    const double others = std::ssize(rows) - typical;
    const double others_kept =
        std::max(kFewestOthers, kOthersPerTypicalRow * std::min(typical, kTypicalRows));
    std::erase_if(rows, [&](const KernelRow* row) {
      return random.uniform() >= (is_typical(*row) ? kTypicalRows / typical : others_kept / others);
    });
  }
  return groups;
}

}  // namespace racktwin
