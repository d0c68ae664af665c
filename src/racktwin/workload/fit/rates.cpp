#include "racktwin/workload/fit/rates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "racktwin/workload/fit/percentiles.hpp"
#include "racktwin/workload/workload_file.hpp"

namespace racktwin {
namespace {

constexpr Seconds kBusiestSpan = 3600 * kSecond;
// Many ticks of a coarse clock, and about as long as a queue remembers.
constexpr Seconds kBurstWindow = 30 * kSecond;
constexpr std::size_t kFewestBurstWindows = 20;
// Chance alone seldom gives that many windows of Poisson arrivals such a dispersion.
constexpr double kBurstyDispersion = 2;
constexpr Seconds kRateWindow = 300 * kSecond;
// Gamma gaps are about as bursty in a second as in a long window. A surge is far smoother from within, and
// gamma gaps would draw its requests as arriving all at once.
constexpr double kSurgingBurstiness = 0.1;
constexpr double kSmootherWithin = 4;
constexpr Seconds kSurgeWindow = 10 * kSecond;

// In each of so many equal parts of the busiest span.
std::vector<double> counts_of(std::span<const Seconds> times, const ArrivalRates& rates, double parts) {
  std::vector<double> counts(static_cast<std::size_t>(parts));
  for (const Seconds time : times) {
    const double place = parts * ((time - rates.busiest_from) / rates.busiest_span);
    if (place >= 0 && place < parts) ++counts[static_cast<std::size_t>(place)];
  }
  return counts;
}

// Over long windows, counts of arrivals with gamma gaps have a variance of their mean over the shape. It is
// taken from neighbours' differences (the Allan factor), which a slow rise or fall leaves alone.
double burstiness_of(const std::vector<double>& counts) {
  if (counts.size() < kFewestBurstWindows) return 1;
  double squares = 0;
  for (std::size_t at = 1; at < counts.size(); ++at) squares += std::pow(counts[at] - counts[at - 1], 2);
  const double dispersion = squares / 2 / std::max(1.0, std::reduce(counts.begin(), counts.end()));
  return dispersion < kBurstyDispersion ? 1 : to_three_digits(std::max(kLeastBurstiness, 1 / dispersion));
}

}  // namespace

std::optional<ArrivalRates> rates_of(std::span<const ObservedRequest> requests,
                                     std::span<const Seconds> starts, double speedup) {
  const Seconds span = requests.back().time;
  if (span <= Seconds()) return std::nullopt;
  const auto count = static_cast<double>(requests.size());
  const Seconds hour = kBusiestSpan / speedup;
  ArrivalRates rates{.span = span, .mean = count / span, .busiest_span = std::min(hour, span)};
  for (std::size_t first = 0, end = 0; end < requests.size(); ++first) {
    while (end < requests.size() && requests[end].time <= requests[first].time + rates.busiest_span) ++end;
    const PerSecond rate = static_cast<double>(end - first) / rates.busiest_span;
    if (rate <= rates.busiest) continue;
    rates.busiest = rate;
    rates.busiest_from = std::min(requests[first].time, span - rates.busiest_span);
  }
  const Seconds recorded = rates.busiest_span * speedup;
  rates.burstiness = burstiness_of(counts_of(starts, rates, std::floor(recorded / kBurstWindow)));
  const double within = burstiness_of(counts_of(starts, rates, std::floor(recorded / kSecond)));
  rates.surges = rates.burstiness < kSurgingBurstiness && within > kSmootherWithin * rates.burstiness;
  if (rates.surges) rates.burstiness = within;
  std::vector<Seconds> times(requests.size());
  std::ranges::transform(requests, times.begin(), &ObservedRequest::time);
  const double parts = std::ceil(recorded / (rates.surges ? kSurgeWindow : kRateWindow));
  double others = 0;
  for (const double each : counts_of(times, rates, parts)) others += each * (each - 1);
  rates.met =
      std::max(rates.busiest, others / (rates.busiest * rates.busiest_span) * parts / rates.busiest_span);

  // Each half hour of up to a fortnight, and no finer than the requests can fill.
  const double intervals = std::ceil(std::min(std::clamp(2 * span / hour, 60.0, 672.0), count / 10));
  rates.width = span / intervals;
  rates.per_second.resize(static_cast<std::size_t>(intervals));
  for (const ObservedRequest& request : requests)
    rates.per_second[static_cast<std::size_t>(std::min(request.time / rates.width, intervals - 1))] +=
        1 / rates.width.value();
  return rates;
}

}  // namespace racktwin
