#include "racktwin/calibration/serving_measured.hpp"

#include "racktwin/model/tensors.hpp"

#include "racktwin/io/kept_rows.hpp"

namespace racktwin {

Metrics metrics_of(const ServingFigures& figures) {
  return {figures.tpot.value_or(Seconds()) / kMillisecond, figures.ttft / kMillisecond,
          figures.output_per_gpu.value()};
}

std::string MeasuredRun::deployment() const {
  const Service& service = *run.service;
  return fmt::format("{} {} {} {} {} {}", model(), name_of(main_format(service.model)),
                     service.platform.system.name, service.platform.engine.name, to_string(run.deployment),
                     service.options.spec_tokens);
}

namespace {

MeasuredRun read_measured_run(const TableReader& row, ServingRun run) {
  MeasuredRun read{.run = std::move(run), .origin = row.where(), .id = row.has("id") ? row.text("id") : ""};
  for (const Metric metric : kMetrics) {
    const char* column = kMetricColumns[metric];
    if (!row.has(column)) continue;
    read.measured[metric] = row.number(column);
    if (read.measured[metric] < 0)
      throw InputError("{}: a measurement cannot be negative; mend it, or leave it empty",
                       row.where(row.column(column)));
  }
  return read;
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
    runs.push_back(read_measured_run(table, resolve(reader.read(table), loader)));
  }
  return runs;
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
