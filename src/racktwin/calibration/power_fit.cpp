#include "racktwin/calibration/power_fit.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "racktwin/calibration/least_squares.hpp"
#include "racktwin/questions/serving_rows.hpp"
#include "racktwin/serving/serve.hpp"

namespace racktwin {
namespace {

EnergySample simulate_row(const TableReader& row, const ServingRun& run) {
  const Service& service = *run.service;
  const Measurement measurement =
      serve(PricedDeployment(service, run.deployment, typical_lengths(run.load)), run.load);
  const double output_share = row.number("osl") / (row.number("isl") + row.number("osl"));
  const double measured = row.has("output_tok_s_per_gpu") ? row.number("output_tok_s_per_gpu")
                                                          : row.number("total_tok_s_per_gpu") * output_share;
  const EnergySample sample{
      .model = row.text("model"),
      .gpu = service.platform.system.gpu,
      .duties = duties_of(run.deployment, measurement),
      .simulated = measurement.per_second(measurement.output_tokens) / run.deployment.gpus(),
      .measured = PerSecond(measured),
      .energy = Joules(row.number("gpu_joules_per_output_token"))};
  if (sample.measured > PerSecond() && sample.energy > Joules()) return sample;
  throw InputError("{}: throughput and energy must be above zero; mend or remove the row", row.where());
}

}  // namespace

std::vector<EnergySample> load_energy_samples(const std::string& path, std::vector<std::string>& skipped,
                                              int stride) {
  TableReader table(path, ServingRowReader::columns());
  const ServingRowReader reader("hgx-b200", "vllm");
  Loader loader;
  std::vector<EnergySample> samples;
  for (int row = 0; table.next(); ++row) {
    // A table of serving runs has energy for some, and that may be of one pool alone.
    const bool has_energy = table.has("gpu_joules_per_output_token") &&
                            (!table.has("energy_of") || table.text("energy_of") == "all");
    if (row % stride != 0 || !has_energy) continue;
    try {
      samples.push_back(simulate_row(table, resolve(reader.read(table), loader)));
    } catch (const Infeasible& error) {
      skipped.push_back(fmt::format("{}: {}", table.where(), error.what()));
    }
  }
  return samples;
}

double energy_error(const EnergySample& sample, const PowerWeights& weights, Throughput throughput) {
  const PerSecond tokens = throughput == Throughput::measured ? sample.measured : sample.simulated;
  std::vector<Duty> duties = sample.duties;
  for (Duty& duty : duties) {
    for (double* share : {&duty.use.busy, &duty.use.arithmetic, &duty.use.memory, &duty.use.wire})
      *share = std::min(1.0, *share * (tokens / sample.simulated));
  }
  return mean_gpu_power(sample.gpu, duties, sample.gpu.max_power, weights) / tokens / sample.energy - 1;
}

PowerWeights fit_power_weights(const std::vector<EnergySample>& samples) {
  PowerWeights weights;
  for (const auto& each : power_coefficients()) weights.*each.member = std::lerp(each.least, each.most, 0.3);
  fit_least_squares(unknowns_of(weights, power_coefficients()), [&] {
    std::vector<double> residuals;
    residuals.reserve(samples.size());
    for (const EnergySample& sample : samples)
      residuals.push_back(std::log1p(energy_error(sample, weights, Throughput::measured)));
    return residuals;
  });
  return weights;
}

std::vector<double> left_out_energy_errors(const std::vector<EnergySample>& samples, Throughput throughput) {
  std::map<std::string, PowerWeights> without;
  std::vector<double> errors;
  for (const EnergySample& sample : samples) {
    const auto [fit, is_new] = without.try_emplace(sample.model);
    if (is_new) {
      std::vector<EnergySample> others = samples;
      std::erase_if(others, [&](const EnergySample& other) { return other.model == sample.model; });
      if (others.empty())
        throw InputError("all rows are of {}; give a second model, to leave one out", sample.model);
      fit->second = fit_power_weights(others);
    }
    errors.push_back(energy_error(sample, fit->second, throughput));
  }
  return errors;
}

}  // namespace racktwin
