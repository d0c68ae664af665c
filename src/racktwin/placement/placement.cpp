#include "racktwin/placement/placement.hpp"

#include <algorithm>
#include <numeric>

#include "racktwin/core/arithmetic.hpp"

namespace racktwin {
namespace {

int ranks_in_each_domain(const Layout& layout, int gpus_per_domain) {
  for (const int unit : {layout.gpus(), layout.stage_ranks(), layout.tp * layout.cp, layout.tp, 1}) {
    if (unit > gpus_per_domain) continue;
    const int units = layout.gpus() / unit;
    return unit * divide_up(units, divide_up(units, gpus_per_domain / unit));
  }
  return 1;
}

int total_gpus(std::span<const Pool> pools) {
  return std::transform_reduce(pools.begin(), pools.end(), 0, std::plus(),
                               [](const Pool& pool) { return pool.gpus(); });
}

// First fit, widest first. Calls `seated` for each run of ranks, and returns false where one finds no room.
template <typename Seated>
bool seat_each(std::span<const Pool> pools, int copies, std::span<const int> usable, int gpus_per_domain,
               Seated seated) {
  std::vector<int> order(pools.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int pool) { return pools[pool].layout.gpus(); });
  std::vector<int> taken(usable.size());
  for (const int pool : order) {
    const Layout& layout = pools[pool].layout;
    const int run = ranks_in_each_domain(layout, gpus_per_domain);
    int domain = 0;
    for (int worker = 0; worker < pools[pool].workers * copies; ++worker) {
      for (int left = layout.gpus(); left > 0; left -= run) {
        const int gpus = std::min(run, left);
        while (domain < std::ssize(usable) && taken[domain] + gpus > usable[domain]) ++domain;
        if (domain == std::ssize(usable)) return false;
        seated(Seat{pool, worker, domain, taken[domain], gpus});
        taken[domain] += gpus;
      }
    }
  }
  return true;
}

}  // namespace

WorkerPlacement::WorkerPlacement(const Layout& layout, int gpus_per_domain)
    : layout_(layout), ranks_per_domain_(ranks_in_each_domain(layout, gpus_per_domain)) {}

GroupSpan WorkerPlacement::span(Group group) const {
  const int ranks = group_size(layout_, group);
  return {ranks, std::clamp(ranks_per_domain_ / group_stride(layout_, group), 1, ranks)};
}

bool WorkerPlacement::crosses_after(int stage) const {
  const int first = stage * layout_.stage_ranks();
  return first / ranks_per_domain_ != (first + 2 * layout_.stage_ranks() - 1) / ranks_per_domain_;
}

std::vector<Seat> seat_workers(std::span<const Pool> pools, std::span<const int> usable,
                               int gpus_per_domain) {
  std::vector<Seat> seats;
  if (!seat_each(pools, 1, usable, gpus_per_domain, [&](const Seat& seat) { seats.push_back(seat); }))
    seats.clear();
  return seats;
}

int copies_that_fit(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain) {
  const int gpus = total_gpus(pools);
  if (gpus <= gpus_per_domain) {
    return std::transform_reduce(usable.begin(), usable.end(), 0, std::plus(),
                                 [&](int room) { return room / gpus; });
  }
  const auto fit = [&](int copies) {
    return seat_each(pools, copies, usable, gpus_per_domain, [](const Seat&) {});
  };
  int most = std::reduce(usable.begin(), usable.end()) / gpus;
  if (fit(most)) return most;
  int least = 0;
  while (most - least > 1) {
    const int middle = std::midpoint(least, most);
    (fit(middle) ? least : most) = middle;
  }
  return least;
}

int gpus_spanned(std::span<const Pool> pools, int copies, int gpus_per_domain) {
  const int gpus = total_gpus(pools);
  if (gpus <= gpus_per_domain) {
    const int per_domain = gpus_per_domain / gpus;
    return (copies - 1) / per_domain * gpus_per_domain + ((copies - 1) % per_domain + 1) * gpus;
  }
  // First fit leaves at most one domain half empty for each pool.
  const std::vector<int> usable(2 * gpus * copies / gpus_per_domain + 2 * pools.size() + 1, gpus_per_domain);
  int end = 0;
  seat_each(pools, copies, usable, gpus_per_domain, [&](const Seat& seat) {
    end = std::max(end, seat.domain * gpus_per_domain + seat.first + seat.gpus);
  });
  return end;
}

}  // namespace racktwin
