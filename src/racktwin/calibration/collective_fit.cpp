#include "racktwin/calibration/collective_fit.hpp"

#include <cmath>
#include <set>

#include "racktwin/calibration/least_squares.hpp"
#include "racktwin/core/arithmetic.hpp"

namespace racktwin {
namespace {

using SampleIndices = std::vector<std::size_t>;

// In the order of fitting: each takes those before it as given.
enum class Family { nccl, fused, exchange, network, kind };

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
    if (collective->group.crosses_domains()) {
      const std::string& kind = system.scale_out.kind;
      if (kind == "infiniband" || kind == "roce") return {Family::network, system.scale_out.coefficients};
      return {Family::kind, kind};
    }
    return {collective->caller == Caller::nccl ? Family::nccl : Family::fused, system.nvlink.coefficients};
  }
  const auto& [exchange, direction] = std::get<ExchangeQuestion>(sample.question);
  if (exchange.group.crosses_domains()) return {Family::network, system.scale_out.coefficients};
  return {Family::exchange, system.nvlink.coefficients, kernel_of(exchange.library), direction};
}

class Fitter {
 public:
  explicit Fitter(const std::vector<TransferSample>& samples) : samples_(samples) {
    std::map<std::pair<std::string, NetworkChoice>, std::size_t> places;
    for (const TransferSample& sample : samples) {
      const auto [place, is_new] = places.try_emplace({sample.system, sample.network}, systems_.size());
      if (is_new) add_system(system_of(sample));
      stages_[stage_of(sample, systems_[place->second])].push_back(system_of_.size());
      system_of_.push_back(place->second);
    }
  }

  FabricFiles& files() { return files_; }

  std::vector<TransferCost> predict_rows(const SampleIndices& rows) const {
    std::vector<Fabric> fabrics;
    fabrics.reserve(systems_.size());
    for (const System& system : systems_) {
      fabrics.emplace_back(system, Health(),
                           FabricCoefficients{files_.links.at(system.nvlink.coefficients),
                                              files_.networks.at(system.scale_out.coefficients),
                                              files_.kinds.at(system.scale_out.kind)});
    }
    std::vector<TransferCost> times;
    times.reserve(rows.size());
    for (const std::size_t row : rows) times.push_back(predict(fabrics[system_of_[row]], samples_[row]));
    return times;
  }

  // What `rows` are predicted to take if nothing that those sites measured is known, inside a domain or
  // across.
  std::vector<TransferCost> predict_without(const std::set<std::string>& sites,
                                            const SampleIndices& rows) const {
    Fitter blind = *this;
    for (const auto& [stage, all] : stages_) {
      SampleIndices kept = all;
      const bool loses_rows =
          std::erase_if(kept, [&](std::size_t row) { return sites.contains(samples_[row].site); }) > 0;
      if (loses_rows || stage.family >= Family::network) blind.fit(stage, kept);
    }
    return blind.predict_rows(rows);
  }

  // The kinds of network that the samples bear on.
  std::map<std::string, NetworkKind> fitted_kinds() const {
    std::map<std::string, NetworkKind> kinds;
    for (const auto& [stage, rows] : stages_) {
      if (stage.family == Family::kind) kinds.emplace(stage.file, files_.kinds.at(stage.file));
    }
    return kinds;
  }

  // Returns what each sample is predicted to take when its fold is left out, but for sweeps across domains.
  std::vector<TransferCost> fit_all() {
    std::vector<TransferCost> left_out(samples_.size());
    for (const auto& [stage, rows] : stages_) {
      std::set<std::string> folds;
      for (const std::size_t row : rows) {
        if (samples_[row].slice != kPlainAcross) folds.insert(samples_[row].fold);
      }
      for (const std::string& fold : folds) {
        SampleIndices kept;
        SampleIndices held;
        for (const std::size_t row : rows) (samples_[row].fold == fold ? held : kept).push_back(row);
        fit(stage, kept);
        const std::vector<TransferCost> times = predict_rows(held);
        for (std::size_t at = 0; at < held.size(); ++at) left_out[held[at]] = times[at];
      }
      fit(stage, rows);
    }
    return left_out;
  }

 private:
  void add_system(const System& system) {
    systems_.push_back(system);
    const FabricCoefficients stored = load_fabric_coefficients(system);
    files_.links.emplace(system.nvlink.coefficients, stored.link);
    files_.networks.emplace(system.scale_out.coefficients, stored.network);
    files_.kinds.emplace(system.scale_out.kind, stored.kind);
  }

  void fit(const Stage& stage, const SampleIndices& rows) {
    if (stage.family == Family::kind) {
      // With no rows, a kind is taken to be like InfiniBand.
      NetworkKind& kind = files_.kinds.at(stage.file);
      kind.delay_ratio = 1;
      descend(unknowns_of(kind, network_kind_coefficients()), rows);
      return;
    }
    if (stage.family == Family::network) {
      // The sweeps hardly tell a tree's hop from the relay inside a domain, so the hop is held to the slowest
      // in NCCL's tuning model.
      constexpr double kSlowestTreeHopUs = 21;
      std::vector coefficients(network_coefficients().begin(), network_coefficients().end());
      for (auto& each : coefficients) {
        if (each.member == &NetworkCoefficients::tree_hop_us) each.most = kSlowestTreeHopUs;
      }
      fit_set(files_.networks.at(stage.file), coefficients, rows);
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
      weights.push_back(samples_[row].slice == kPlainAcross ? 1.0 / lengths[samples_[row].fold] : 1);
    return weights;
  }

  template <typename Set>
  void fit_set(Set& set, Coefficients<Set> coefficients, const SampleIndices& rows) {
    // An algorithm that is never the fastest gives its coefficients no gradient, so all start out fast.
    for (const auto& each : coefficients)
      set.*each.member = std::lerp(each.least, each.most, each.key.ends_with("share") ? 0.7 : 0.15);
    descend(unknowns_of(set, coefficients), rows);
  }

  void descend(const std::vector<Unknown>& unknowns, const SampleIndices& rows) {
    // A faint pull to the start settles what the samples leave open, such as the effect of a width of which
    // there is only one.
    constexpr double kPull = 0.05;
    const std::vector<double> starts = values_of(unknowns);
    const std::vector<double> weights = weigh(rows);
    const auto residuals = [&] {
      const std::vector<TransferCost> times = predict_rows(rows);
      std::vector<double> errors;
      errors.reserve(rows.size() + starts.size());
      for (std::size_t at = 0; at < rows.size(); ++at)
        errors.push_back(weights[at] * std::log(times[at].time / samples_[rows[at]].measured));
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

const CollectiveQuestion& question_of(const TransferSample& sample) {
  return std::get<CollectiveQuestion>(sample.question);
}

// The least spread under which a sample's interval holds it.
double spread_needed(const TransferSample& sample, const TransferCost& predicted) {
  return std::abs(std::log(sample.measured / predicted.time)) / doubt_in(predicted, question_of(sample));
}

// Each site's sweeps across domains are predicted without it. Its intervals are then held to a spread taken
// from the other sites, each predicted without both.
void leave_sites_out(const Fitter& fitter, const std::vector<TransferSample>& samples, FabricFit& fit) {
  std::map<std::string, SampleIndices> sites;
  for (std::size_t row = 0; row < samples.size(); ++row) {
    if (samples[row].slice == kPlainAcross) sites[samples[row].site].push_back(row);
  }
  for (const auto& [site, rows] : sites) {
    std::vector<double> needed;
    for (const auto& [other, its_rows] : sites) {
      if (other == site) continue;
      const std::vector<TransferCost> costs = fitter.predict_without({site, other}, its_rows);
      for (std::size_t at = 0; at < costs.size(); ++at)
        needed.push_back(spread_needed(samples[its_rows[at]], costs[at]));
    }
    const CollectiveSpreads spreads{.across = quantile_of(needed, 0.8)};
    const std::vector<TransferCost> costs = fitter.predict_without({site}, rows);
    double held = 0;
    for (std::size_t at = 0; at < rows.size(); ++at) {
      const TransferSample& sample = samples[rows[at]];
      const auto [low, high] = interval_80(spreads, costs[at], question_of(sample));
      held += sample.measured >= low && sample.measured <= high ? 1 : 0;
      fit.left_out[rows[at]] = costs[at];
    }
    fit.held_by_site[site] = {held / static_cast<double>(rows.size()), static_cast<int>(rows.size())};
  }
}

// NCCL's kernel tables are one machine's, so they say nothing of how sites differ.
CollectiveSpreads spreads_of(const std::vector<TransferSample>& samples,
                             const std::vector<TransferCost>& left_out) {
  CollectiveSpreads spreads;
  for (const auto& [slice, spread] :
       {std::pair(kPlainInside, &spreads.inside), std::pair(kFusedAllReduce, &spreads.engine),
        std::pair(kPlainAcross, &spreads.across)}) {
    std::vector<double> needed;
    for (std::size_t row = 0; row < samples.size(); ++row) {
      if (samples[row].slice == slice) needed.push_back(spread_needed(samples[row], left_out[row]));
    }
    *spread = quantile_of(needed, 0.8);
  }
  return spreads;
}

}  // namespace

FabricFit fit_fabric(const std::vector<TransferSample>& samples, const std::string& measurements_folder) {
  Fitter fitter(samples);
  set_copy_coefficients(fitter.files(), measurements_folder + "/bandwidth.csv");
  FabricFit fit{.files = {}, .left_out = fitter.fit_all(), .held_by_site = {}};
  leave_sites_out(fitter, samples, fit);
  fit.files = fitter.files();
  fit.files.kinds = fitter.fitted_kinds();
  fit.files.spreads = spreads_of(samples, fit.left_out);
  return fit;
}

std::map<std::string, ErrorSummary> errors_by_slice(const std::vector<TransferSample>& samples,
                                                    const std::vector<TransferCost>& predicted) {
  std::map<std::string, std::vector<double>> errors;
  for (std::size_t row = 0; row < samples.size(); ++row)
    errors[samples[row].slice].push_back(predicted[row].time / samples[row].measured - 1);
  std::map<std::string, ErrorSummary> slices;
  for (const auto& [name, slice] : errors) slices[name] = summarise_errors(slice);
  return slices;
}

}  // namespace racktwin
