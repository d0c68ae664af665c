#include "racktwin/placement/placement.hpp"

#include <algorithm>
#include <numeric>

#include "racktwin/core/arithmetic.hpp"

namespace racktwin {
namespace {

int total_gpus(std::span<const Pool> pools) {
  return std::transform_reduce(pools.begin(), pools.end(), 0, std::plus(),
                               [](const Pool& pool) { return pool.gpus(); });
}

// Domains in which any working GPU is as good as another.
class WorkingGpus final : public DomainRoom {
 public:
  // `seats` may be null.
  WorkingGpus(std::span<const int> usable, std::vector<Seat>* seats)
      : usable_(usable), taken_(usable.size()), seats_(seats) {}

  int domains() const override { return static_cast<int>(usable_.size()); }

  bool take(int domain, std::span<const Seat> runs) override {
    int end = taken_[domain];
    for (const Seat& run : runs) end += run.gpus;
    if (end > usable_[domain]) return false;
    for (const Seat& run : runs) {
      if (seats_ != nullptr) seats_->push_back({run.pool, run.worker, domain, taken_[domain], run.gpus});
      taken_[domain] += run.gpus;
    }
    return true;
  }

 private:
  std::span<const int> usable_;
  std::vector<int> taken_;
  std::vector<Seat>* seats_;
};

bool fits(std::span<const Pool> pools, int copies, WorkingGpus room, int gpus_per_domain) {
  std::vector<WorkerCut> cuts;
  for (int pool = 0; pool < std::ssize(pools); ++pool) {
    const Layout& layout = pools[pool].layout;
    cuts.push_back({pool, layout.gpus(), WorkerPlacement(layout, gpus_per_domain).ranks_per_domain()});
  }
  std::ranges::stable_sort(cuts, std::greater(), &WorkerCut::gpus);
  return first_fit(pools, copies, cuts, total_gpus(pools) <= gpus_per_domain, room);
}

}  // namespace

bool first_fit(std::span<const Pool> pools, int copies, std::span<const WorkerCut> cuts,
               bool keeps_copies_whole, DomainRoom& room) {
  int domain = 0;  // those before it have refused runs like these
  const auto seat = [&](std::span<const Seat> runs) {
    while (domain < room.domains() && !room.take(domain, runs)) ++domain;
    return domain < room.domains();
  };
  std::vector<Seat> copy;
  for (const WorkerCut& cut : cuts) {
    domain = 0;
    for (int worker = 0; worker < pools[cut.pool].workers * (keeps_copies_whole ? 1 : copies); ++worker) {
      for (int left = cut.gpus; left > 0; left -= cut.run) {
        const Seat run{.pool = cut.pool, .worker = worker, .gpus = std::min(cut.run, left)};
        if (keeps_copies_whole) {
          copy.push_back(run);
        } else if (!seat({&run, 1})) {
          return false;
        }
      }
    }
  }
  for (int seated = 0; keeps_copies_whole && seated < copies; ++seated) {
    if (!seat(copy)) return false;
    for (Seat& run : copy) run.worker += pools[run.pool].workers;
  }
  return true;
}

std::vector<Seat> seat_workers(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain,
                               int copies) {
  std::vector<Seat> seats;
  if (!fits(pools, copies, {usable, &seats}, gpus_per_domain)) seats.clear();
  return seats;
}

int copies_that_fit(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain) {
  const int gpus = total_gpus(pools);
  if (gpus <= gpus_per_domain) {
    return std::transform_reduce(usable.begin(), usable.end(), 0, std::plus(),
                                 [&](int room) { return room / gpus; });
  }
  const auto fit = [&](int copies) { return fits(pools, copies, {usable, nullptr}, gpus_per_domain); };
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
  for (const Seat& seat : seat_workers(pools, usable, gpus_per_domain, copies))
    end = std::max(end, seat.domain * gpus_per_domain + seat.first + seat.gpus);
  return end;
}

std::vector<Seat> seat_apart(std::span<const Pool> pools, std::span<const int> usable, int gpus_per_domain,
                             int gpus_per_rack, int copies) {
  const int share = round_up(gpus_spanned(pools, 1, gpus_per_domain), gpus_per_rack);
  std::vector<Seat> seats;
  int copy = 0;
  // `first` counts GPUs as if none had failed. A domain of several racks is taken to have lost those of its
  // last.
  for (int first = 0; copy < copies && first / gpus_per_domain < std::ssize(usable); first += share) {
    std::vector<int> room;
    const int first_domain = first / gpus_per_domain;
    for (int domain = first_domain; domain < std::ssize(usable) && domain * gpus_per_domain < first + share;
         ++domain) {
      const int start = domain * gpus_per_domain;
      room.push_back(std::max(0, std::min(start + usable[domain], first + share) - std::max(start, first)));
    }
    const std::vector<Seat> own = seat_workers(pools, room, gpus_per_domain);
    for (Seat seat : own) {
      seat.worker += copy * pools[seat.pool].workers;
      seat.domain += first_domain;
      seats.push_back(seat);
    }
    copy += own.empty() ? 0 : 1;
  }
  return seats;
}

int copies_seated(std::span<const Pool> pools, std::span<const Seat> seats) {
  int last = -1;
  for (const Seat& seat : seats) last = std::max(last, seat.worker / pools[seat.pool].workers);
  return last + 1;
}

}  // namespace racktwin
