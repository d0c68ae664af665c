#include "racktwin/calibration/power_fit.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "racktwin/calibration/least_squares.hpp"
#include "racktwin/calibration/serving_measured.hpp"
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
  Deployment metered = run.deployment;
  if (row.has("energy_of") && row.text("energy_of") == "decode") metered.pools = {run.deployment.decoding()};
  const EnergySample sample{.model = service.model.name,
                            .system = service.platform.system.name,
                            .deployment = MeasuredRun{.run = run}.deployment(),
                            .gpu = service.platform.system.gpu,
                            .duties = duties_of(metered, measurement),
                            .simulated = measurement.per_second(measurement.output_tokens) / metered.gpus(),
                            .measured = PerSecond(measured * run.deployment.gpus() / metered.gpus()),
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
    if (row % stride != 0 || !table.has("gpu_joules_per_output_token")) continue;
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
  // An H200 streams at its full rate from about 550 W (arXiv 2604.11391), so HBM draws no more than that
  // leaves above idle.
  constexpr double kMostHbmShare = (550.0 - 95) / (700 - 95);
  const bool is_nvidias = !samples.empty() && samples.front().gpu.software == Software::cuda;
  std::vector coefficients(power_coefficients().begin(), power_coefficients().end());
  PowerWeights weights;
  for (auto& each : coefficients) {
    if (is_nvidias && each.member == &PowerWeights::memory) each.most = kMostHbmShare;
    weights.*each.member = std::lerp(each.least, each.most, 0.3);
  }
  fit_least_squares(unknowns_of(weights, Coefficients<PowerWeights>(coefficients)), [&] {
    std::vector<double> residuals;
    residuals.reserve(samples.size());
    for (const EnergySample& sample : samples)
      residuals.push_back(std::log1p(energy_error(sample, weights, Throughput::measured)));
    return residuals;
  });
  return weights;
}

std::vector<PowerWeights> left_out_weights(const std::vector<EnergySample>& samples,
                                           std::string EnergySample::* key) {
  constexpr std::size_t kMostFolds = 10;
  std::map<std::string, std::size_t> fold_of;
  for (const EnergySample& sample : samples) fold_of[sample.*key];
  if (fold_of.size() < 2) throw InputError("all rows are alike; give a second model, to leave one out");
  for (std::size_t dealt = 0; auto& [name, fold] : fold_of) fold = dealt++ % kMostFolds;

  std::vector<PowerWeights> without;
  for (std::size_t fold = 0; fold < std::min(kMostFolds, fold_of.size()); ++fold) {
    std::vector<EnergySample> others = samples;
    std::erase_if(others, [&](const EnergySample& other) { return fold_of[other.*key] == fold; });
    without.push_back(fit_power_weights(others));
  }
  std::vector<PowerWeights> weights;
  weights.reserve(samples.size());
  for (const EnergySample& sample : samples) weights.push_back(without[fold_of[sample.*key]]);
  return weights;
}

std::vector<double> energy_errors(const std::vector<EnergySample>& samples,
                                  const std::vector<PowerWeights>& weights, Throughput throughput) {
  std::vector<double> errors;
  errors.reserve(samples.size());
  for (std::size_t at = 0; at < samples.size(); ++at)
    errors.push_back(energy_error(samples[at], weights[at], throughput));
  return errors;
}

}  // namespace racktwin
