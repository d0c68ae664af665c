#include "racktwin/serving/adapters.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "racktwin/core/random.hpp"

namespace racktwin {

AdapterPopularity::AdapterPopularity(const AdapterOptions& options) : cumulative_(options.count) {
  constexpr int kDoublings = 24;
  for (int at = 0; at < options.count; ++at) cumulative_[at] = std::pow(at + 1, -options.skew);
  const double whole = std::reduce(cumulative_.begin(), cumulative_.end());
  for (double& share : cumulative_) share /= whole;
  for (int doubling = 0; doubling <= kDoublings; ++doubling) {
    double& among = among_doublings_.emplace_back();
    for (const double share : cumulative_) among += 1 - std::pow(1 - share, 1 << doubling);
  }
  std::partial_sum(cumulative_.begin(), cumulative_.end(), cumulative_.begin());
}

int AdapterPopularity::assign(Arrival& arrival, std::int64_t number) const {
  const std::uint64_t asker = arrival.session ? ~static_cast<std::uint64_t>(*arrival.session) : number;
  const auto chosen =
      std::lower_bound(cumulative_.begin(), cumulative_.end() - 1, Random(asker, "adapters").uniform());
  const auto adapter = static_cast<int>(chosen - cumulative_.begin());
  for (std::uint64_t& key : arrival.blocks) key = Random::mix(key) + adapter;
  return adapter;
}

double AdapterPopularity::among(double requests) const {
  const double doublings =
      std::clamp(std::log2(requests), 0.0, static_cast<double>(among_doublings_.size() - 2));
  const auto below = static_cast<std::size_t>(doublings);
  const double ratio = among_doublings_[below + 1] / among_doublings_[below];
  return among_doublings_[below] * std::pow(ratio, doublings - static_cast<double>(below));
}

bool AdapterSlots::has_room_for(int adapter) const {
  return std::ranges::any_of(slots_,
                             [&](const Slot& slot) { return slot.adapter == adapter || slot.users == 0; });
}

bool AdapterSlots::take(int adapter) {
  auto slot = std::ranges::find(slots_, adapter, &Slot::adapter);
  const bool is_missing = slot == slots_.end();
  if (is_missing)
    slot = std::ranges::min_element(slots_, {},
                                    [](const Slot& each) { return std::pair(each.users, each.last_use); });
  slot->adapter = adapter;
  ++slot->users;
  return is_missing;
}

void AdapterSlots::release(int adapter) {
  Slot& slot = *std::ranges::find(slots_, adapter, &Slot::adapter);
  --slot.users;
  slot.last_use = ++uses_;
}

}  // namespace racktwin
