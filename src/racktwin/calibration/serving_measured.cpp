#include "racktwin/calibration/serving_measured.hpp"

#include "racktwin/model/tensors.hpp"

#include "racktwin/io/kept_rows.hpp"

namespace racktwin {

Metrics metrics_of(const ServingFigures& figures) {
  const auto in_ms = [](std::optional<Seconds> time) { return time.value_or(Seconds()) / kMillisecond; };
  Metrics metrics = {in_ms(figures.tpot), in_ms(figures.ttft), figures.output_per_gpu.value()};
  std::ranges::transform(figures.tails, metrics.begin() + kMetrics.size(), in_ms);
  return metrics;
}

std::string MeasuredRun::deployment() const {
  const Service& service = *run.service;
  return fmt::format("{} {} {} {} {} {}", model(), name_of(main_format(service.model)),
                     service.platform.system.name, service.platform.engine.name, to_string(run.deployment),
                     service.options.spec_tokens);
}

namespace {

void read_measurements(const TableReader& row, MeasuredRun& read) {
  for (const Metric metric : kMetricsWithTails) {
    const char* column = kMetricColumns[metric];
    if (!row.has(column)) continue;
    read.measured[metric] = row.number(column);
    if (read.measured[metric] < 0)
      throw InputError("{}: a measurement cannot be negative; mend it, or leave it empty",
                       row.where(row.column(column)));
  }
}

}  // namespace

std::vector<MeasuredRun> read_measured_runs(const std::string& path, const std::string& system,
                                            const std::string& engine) {
  TableReader table(path, ServingRowReader::columns());
  const ServingRowReader reader(system, engine);
  Loader loader;
  std::vector<MeasuredRun> runs;
  for (KeptRows kept; table.next();) {
    kept.add(table);
    runs.push_back({.run = resolve(reader.read(table), loader),
                    .origin = table.where(),
                    .id = table.has("id") ? table.text("id") : ""});
    read_measurements(table, runs.back());
  }
  return runs;
}

void add_measurements(std::vector<MeasuredRun>& runs, const std::string& path) {
  for (TableReader table(path, {"id"}); table.next();) {
    const auto run = std::ranges::find(runs, table.text("id"), &MeasuredRun::id);
    if (run != runs.end()) read_measurements(table, *run);
  }
}

Metrics try_predict(const ServingRun& run, const std::optional<EngineTiming>& timing) {
  try {
    return metrics_of(predict(run, timing));
  } catch (const Infeasible&) {
    return {};
  }
}

std::vector<double> errors_of(std::span<const MeasuredRun> runs, std::span<const Metrics> predicted,
                              Metric metric) {
  std::vector<double> errors;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const double measured = runs[at].measured[metric];
    if (measured > 0 && predicted[at][metric] > 0) errors.push_back(predicted[at][metric] / measured - 1);
  }
  return errors;
}

}  // namespace racktwin
