#include "racktwin/fleet/lending.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/placement/ranks.hpp"

namespace racktwin::fleet {

Lender::Lender(const Floor& floor, std::vector<const Ladder*> ladders, std::vector<FillerShape> fillers)
    : floor_(floor), ladders_(std::move(ladders)), fillers_(std::move(fillers)), homes_(ladders_.size()) {
  for (std::size_t service = 0; service < ladders_.size(); ++service) {
    if (ladders_[service] == nullptr) continue;
    by_priority_.push_back(service);
    const Deployment& deployment = ladders_[service]->sized().deployment;
    // Replicas grow together.
    std::map<std::tuple<int, int, int>, Home> homes;
    for (const Run& run : floor.services[service].runs) {
      if (!run.gpus.empty())
        homes[{run.pool, run.worker % deployment.pools[run.pool].pool.workers, run.worker}].push_back(&run);
    }
    homes_[service].resize(deployment.pools.size());
    for (auto& [worker, home] : homes) homes_[service][std::get<0>(worker)].push_back(std::move(home));
  }
  std::ranges::stable_sort(by_priority_, std::greater(),
                           [&](std::size_t service) { return floor.services[service].priority; });
}

// The workers of a rung that have no home, all or none. Those that hand caches over NVLink stay in one
// domain.
bool Lender::borrow(std::size_t service, const Rung& rung, std::vector<double>& room) const {
  const Seats& seats = floor_.services[service];
  const int domain_size = ladders_[service]->sized().service->platform.system.gpus_per_domain();
  std::vector<int> runs;
  int home_domain = kNoDomain;
  for (std::size_t pool = 0; pool < rung.workers.size(); ++pool) {
    const Layout& layout = rung.deployment.pools[pool].pool.layout;
    const std::vector<Home>& homes = homes_[service][pool];
    const int run = WorkerPlacement(layout, domain_size).ranks_per_domain();
    const auto lacking = std::max<std::ptrdiff_t>(0, rung.workers[pool] - std::ssize(homes));
    runs.insert(runs.end(), lacking * divide_up(layout.gpus(), run), run);
    if (!homes.empty()) home_domain = homes.front().front()->domain;
  }
  if (runs.empty()) return true;
  std::ranges::sort(runs, std::greater());
  const bool is_bound = rung.workers.size() > 1 && rung.deployment.gpus_per_replica() <= domain_size;
  if (is_bound) runs = {std::reduce(runs.begin(), runs.end())};
  std::vector<double> left = room;
  for (int domain = 0, width = 0; const int run : runs) {
    const auto takes = [&](int at) {
      return floor_.domains[at].kind == seats.option.kind && left[at] >= run * seats.draw &&
             (!is_bound || home_domain == kNoDomain || at == home_domain);
    };
    if (std::exchange(width, run) != run) domain = 0;
    while (domain < std::ssize(left) && !takes(domain)) ++domain;
    if (domain == std::ssize(left)) return false;
    left[domain] -= run * seats.draw;
  }
  room = std::move(left);
  return true;
}

Loans Lender::lend(std::span<const int> wishes) const {
  Loans loans{{wishes.begin(), wishes.end()}};
  std::vector<double> room(floor_.domains.size());
  std::ranges::transform(floor_.domains, room.begin(),
                         [](const Domain& each) { return static_cast<double>(each.gpus.size()); });
  for (const std::size_t service : by_priority_) {
    const std::vector<int>& workers = ladders_[service]->rungs()[wishes[service]].workers;
    for (std::size_t pool = 0; pool < workers.size(); ++pool) {
      const std::span<const Home> homes = homes_[service][pool];
      for (const Home& home : homes.first(std::min<std::size_t>(workers[pool], homes.size()))) {
        for (const Run* run : home) room[run->domain] -= run->width * floor_.services[service].draw;
      }
    }
  }
  for (const std::size_t service : by_priority_) {
    int& rung = loans.rungs[service];
    while (rung != kNoRung && !borrow(service, ladders_[service]->rungs()[rung], room)) --rung;
  }
  for (const FillerShape& filler : fillers_) {
    std::vector<int>& runs = loans.filled.emplace_back(room.size());
    for (std::size_t domain = 0; domain < room.size(); ++domain) {
      if (floor_.domains[domain].kind == filler.kind)
        runs[domain] = std::max(0, static_cast<int>(room[domain])) / filler.run;
    }
    const int each = divide_up(filler.gpus, filler.run);
    // The last domains are the emptiest.
    int left = std::min(filler.most_copies, std::reduce(runs.begin(), runs.end()) / each) * each;
    for (std::size_t domain = room.size(); domain-- > 0;) {
      left -= runs[domain] = std::min(runs[domain], left);
      room[domain] -= runs[domain] * filler.run;
    }
  }
  return loans;
}

}  // namespace racktwin::fleet
