#include "racktwin/calibration/collective_fit.hpp"

#include <cmath>
#include <set>

#include "racktwin/calibration/least_squares.hpp"
#include "racktwin/core/arithmetic.hpp"

namespace racktwin {
namespace {

using SampleIndices = std::vector<std::size_t>;

// In the order of fitting: each takes those before it as given.
enum class Family { nccl, fused, exchange, network };

// One set of coefficients in one file. Each sample bears on just one.
struct Stage {
  Family family;
  std::string file;
  ExchangeKernel kernel = ExchangeKernel::one_sided;
  Direction direction = Direction::dispatch;

  friend auto operator<=>(const Stage&, const Stage&) = default;
};

ExchangeKernel kernel_of(ExchangeLibrary library) {
  if (library == ExchangeLibrary::one_sided) return ExchangeKernel::one_sided;
  if (library == ExchangeLibrary::two_sided) return ExchangeKernel::two_sided;
  return library == ExchangeLibrary::deepep_normal ? ExchangeKernel::normal : ExchangeKernel::low_latency;
}

Stage stage_of(const TransferSample& sample, const System& system) {
  if (const auto* collective = std::get_if<CollectiveQuestion>(&sample.question)) {
    if (collective->group.crosses_domains()) return {Family::network, system.scale_out.coefficients};
    return {collective->caller == Caller::nccl ? Family::nccl : Family::fused, system.nvlink.coefficients};
  }
  const auto& [exchange, direction] = std::get<ExchangeQuestion>(sample.question);
  if (exchange.group.crosses_domains()) return {Family::network, system.scale_out.coefficients};
  return {Family::exchange, system.nvlink.coefficients, kernel_of(exchange.library), direction};
}

class Fitter {
 public:
  explicit Fitter(const std::vector<TransferSample>& samples) : samples_(samples) {
    std::map<std::string, std::size_t> places;
    for (const TransferSample& sample : samples) {
      const auto [place, is_new] = places.try_emplace(sample.system, systems_.size());
      if (is_new) add_system(sample.system);
      stages_[stage_of(sample, systems_[place->second])].push_back(system_of_.size());
      system_of_.push_back(place->second);
    }
  }

  FabricFiles& files() { return files_; }

  std::vector<Seconds> predict_rows(const SampleIndices& rows) const {
    std::vector<Fabric> fabrics;
    fabrics.reserve(systems_.size());
    for (const System& system : systems_) {
      fabrics.emplace_back(system, Health(),
                           FabricCoefficients{files_.links.at(system.nvlink.coefficients),
                                              files_.networks.at(system.scale_out.coefficients)});
    }
    std::vector<Seconds> times;
    times.reserve(rows.size());
    for (const std::size_t row : rows) times.push_back(predict(fabrics[system_of_[row]], samples_[row]));
    return times;
  }

  // Returns what each sample is predicted to take when its fold is left out.
  std::vector<Seconds> fit_all() {
    std::vector<Seconds> left_out(samples_.size());
    for (const auto& [stage, rows] : stages_) {
      std::set<std::string> folds;
      for (const std::size_t row : rows) folds.insert(samples_[row].fold);
      for (const std::string& fold : folds) {
        SampleIndices kept;
        SampleIndices held;
        for (const std::size_t row : rows) (samples_[row].fold == fold ? held : kept).push_back(row);
        fit(stage, kept);
        const std::vector<Seconds> times = predict_rows(held);
        for (std::size_t at = 0; at < held.size(); ++at) left_out[held[at]] = times[at];
      }
      fit(stage, rows);
    }
    return left_out;
  }

 private:
  void add_system(const std::string& name) {
    const System& system = systems_.emplace_back(load_system(name));
    const FabricCoefficients stored = load_fabric_coefficients(system);
    files_.links.emplace(system.nvlink.coefficients, stored.link);
    files_.networks.emplace(system.scale_out.coefficients, stored.network);
  }

  void fit(const Stage& stage, SampleIndices rows) {
    std::erase_if(rows, [&](std::size_t row) { return !samples_[row].is_fitted; });
    if (stage.family == Family::network) {
      fit_set(files_.networks.at(stage.file), network_coefficients(), rows);
      return;
    }
    LinkCoefficients& link = files_.links.at(stage.file);
    if (stage.family == Family::nccl) {
      fit_set(link.nccl, nccl_coefficients(), rows);
    } else if (stage.family == Family::fused) {
      fit_set(link.fused, fused_coefficients(), rows);
    } else {
      auto& directions = link.exchange[static_cast<std::size_t>(stage.kernel)];
      if (!directions) directions.emplace();
      fit_set((*directions)[static_cast<std::size_t>(stage.direction)], exchange_coefficients(), rows);
    }
  }

  // Sweeps across domains differ far more by site than by size, so a long one must not outvote the others.
  std::vector<double> weigh(const SampleIndices& rows) const {
    std::map<std::string, int> lengths;
    for (const std::size_t row : rows) ++lengths[samples_[row].fold];
    std::vector<double> weights;
    for (const std::size_t row : rows)
      weights.push_back(samples_[row].slice == kPlainAcross ? 1 / std::sqrt(lengths[samples_[row].fold]) : 1);
    return weights;
  }

  template <typename Set>
  void fit_set(Set& set, Coefficients<Set> coefficients, const SampleIndices& rows) {
    // A faint pull to the start settles what the samples leave open, such as the effect of a width of which
    // there is only one.
    constexpr double kPull = 0.05;
    // An algorithm that is never the fastest gives its coefficients no gradient, so all start out fast.
    for (const auto& each : coefficients)
      set.*each.member = std::lerp(each.least, each.most, each.key.ends_with("share") ? 0.7 : 0.15);
    const std::vector<Unknown> unknowns = unknowns_of(set, coefficients);
    const std::vector<double> starts = values_of(unknowns);
    const std::vector<double> weights = weigh(rows);
    const auto residuals = [&] {
      const std::vector<Seconds> times = predict_rows(rows);
      std::vector<double> errors;
      errors.reserve(rows.size() + starts.size());
      for (std::size_t at = 0; at < rows.size(); ++at)
        errors.push_back(weights[at] * std::log(times[at] / samples_[rows[at]].measured));
      for (std::size_t at = 0; at < starts.size(); ++at)
        errors.push_back(kPull * (*unknowns[at].value - starts[at]) /
                         (unknowns[at].most - unknowns[at].least));
      return errors;
    };
    fit_least_squares(unknowns, residuals, /*most_iterations=*/60);
  }

  const std::vector<TransferSample>& samples_;
  std::vector<System> systems_;
  std::vector<std::size_t> system_of_;
  std::map<Stage, SampleIndices> stages_;
  FabricFiles files_;
};

// nvbandwidth's figures. Only NVLink 5 has any, and they stand for every generation.
void set_copy_coefficients(FabricFiles& files, const std::string& path) {
  std::vector<double> shares;
  std::vector<double> latencies_us;
  for (TableReader row(path, {"system", "path"}); row.next();) {
    const std::string& route = row.text("path");
    if (route.starts_with("nvlink/device_to_device_memcpy") && route.ends_with("_ce"))
      shares.push_back(row.number("gbs") * kGigabytePerSecond /
                       load_system(row.text("system")).nvlink.gpu_bandwidth());
    if (route.starts_with("nvlink/") && row.has("latency_ns"))
      latencies_us.push_back(row.number("latency_ns") * kNanosecond / kMicrosecond);
  }
  if (shares.empty() || latencies_us.empty())
    throw InputError("{}: no NVLink copy rate or latency; add nvbandwidth's rows", path);
  for (auto& [name, link] : files.links) {
    link.copy.share = quantile(shares, 0.5);
    link.copy.latency_us = quantile(latencies_us, 0.5);
  }
}

}  // namespace

FabricFit fit_fabric(const std::vector<TransferSample>& samples, const std::string& measurements_folder) {
  Fitter fitter(samples);
  set_copy_coefficients(fitter.files(), measurements_folder + "/bandwidth.csv");
  std::vector<Seconds> left_out = fitter.fit_all();
  return {fitter.files(), std::move(left_out)};
}

std::map<std::string, ErrorSummary> errors_by_slice(const std::vector<TransferSample>& samples,
                                                    const std::vector<Seconds>& predicted) {
  std::map<std::string, std::vector<double>> errors;
  for (std::size_t row = 0; row < samples.size(); ++row)
    errors[samples[row].slice].push_back(predicted[row] / samples[row].measured - 1);
  std::map<std::string, ErrorSummary> slices;
  for (const auto& [name, slice] : errors) slices[name] = summarise_errors(slice);
  return slices;
}

}  // namespace racktwin
