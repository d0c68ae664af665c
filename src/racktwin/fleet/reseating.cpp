#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "racktwin/fleet/floor.hpp"

namespace racktwin::fleet {
namespace {

class Reseating {
 public:
  Reseating(Floor& floor, const std::set<int>& failed)
      : floor_(floor), free_(floor.domains.size()), seated_(floor.domains.size()) {
    for (std::size_t at = 0; at < floor.domains.size(); ++at) {
      const Domain& domain = floor.domains[at];
      for (int place = 0; const int gpu : domain.gpus)
        tray_of_[gpu] = domain.gpus[place++ / domain.tray * domain.tray];
      std::erase_if(floor.domains[at].gpus, [&](int gpu) { return failed.contains(gpu); });
      free_[at].insert(floor.domains[at].gpus.begin(), floor.domains[at].gpus.end());
    }
    for (int service = 0; service < std::ssize(floor.services); ++service) {
      for (std::size_t run = 0; run < floor.services[service].runs.size(); ++run) {
        const Run& each = run_of({service, run});
        seated_[each.domain].insert({service, run});
        // A service has paid for the whole of its trays.
        for (const int gpu : each.gpus) {
          const int grain = floor.services[service].grain, first = grain > 1 ? tray_of_[gpu] : gpu;
          free_[each.domain].erase(free_[each.domain].lower_bound(first),
                                   free_[each.domain].lower_bound(first + grain));
        }
      }
    }
    for (const std::set<Place>& places : std::vector(seated_)) {
      for (const Place& place : places) {
        if (std::ranges::any_of(run_of(place).gpus, [&](int gpu) { return failed.contains(gpu); }))
          unseat(place, false);
      }
    }
  }

  std::vector<Move> run() {
    std::vector<int> order(floor_.services.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int service) { return floor_.services[service].priority; });
    for (const int service : order) seat_again(service);
    std::vector<Move> moves;
    for (auto& [place, move] : moves_) {
      move.to = run_of(place).gpus;
      moves.push_back(std::move(move));
    }
    return moves;
  }

 private:
  using Place = std::pair<int, std::size_t>;  // a service, and its run

  Run& run_of(Place place) { return floor_.services[place.first].runs[place.second]; }

  void unseat(Place place, bool gives_way) {
    Run& run = run_of(place);
    if (run.gpus.empty()) return;
    moves_.try_emplace(place, Move{place.first, run.pool, run.worker, run.role, gives_way, run.gpus});
    for (const int gpu : std::exchange(run.gpus, {})) {
      if (std::ranges::binary_search(floor_.domains[run.domain].gpus, gpu)) free_[run.domain].insert(gpu);
    }
    seated_[run.domain].erase(place);
  }

  // A wide worker takes whole trays first, and a narrow one what is left of a tray.
  std::vector<int> take(int domain, int width) {
    std::map<int, int> free_in;
    for (const int gpu : free_[domain]) ++free_in[tray_of_[gpu]];
    std::vector<int> gpus(free_[domain].begin(), free_[domain].end());
    std::ranges::stable_sort(gpus, {}, [&](int gpu) {
      const int free = free_in[tray_of_[gpu]];
      return free >= width ? free : 2 * floor_.domains[domain].tray - free;
    });
    gpus.resize(width);
    std::ranges::sort(gpus);
    for (const int gpu : gpus) free_[domain].erase(gpu);
    return gpus;
  }

  bool has_room_elsewhere(int domain, std::span<const Place> places) {
    std::size_t gpus = 0;
    for (const Place& place : places) gpus += run_of(place).width;
    for (int other = 0; other < std::ssize(free_); ++other) {
      if (other != domain && floor_.domains[other].kind == floor_.domains[domain].kind &&
          free_[other].size() >= gpus)
        return true;
    }
    return false;
  }

  // All of one service's `places`, or none.
  bool seat_in(int domain, std::span<const Place> places, bool displaces, bool only_movable = false) {
    const Seats& service = floor_.services[places.front().first];
    if (floor_.domains[domain].kind != service.option.kind) return false;
    int lacking = -static_cast<int>(free_[domain].size());
    for (const Place& place : places) lacking += run_of(place).width;
    std::vector<Place> lower, displaced;
    if (displaces)
      std::ranges::copy_if(seated_[domain], std::back_inserter(lower), [&](Place other) {
        const Seats& its = floor_.services[other.first];
        return its.priority < service.priority && !(only_movable && its.is_bound);
      });
    std::ranges::stable_sort(lower, {}, [&](Place other) {
      return std::pair(floor_.services[other.first].priority, run_of(other).width);
    });
    for (auto other = lower.begin(); lacking > 0 && other != lower.end(); ++other)
      lacking -= run_of(displaced.emplace_back(*other)).width;
    if (lacking > 0 || (only_movable && !has_room_elsewhere(domain, displaced))) return false;
    for (const Place& other : displaced) unseat(other, true);
    for (const Place& place : places) {
      unseat(place, false);
      Run& run = run_of(place);
      run.domain = domain;
      run.gpus = take(domain, run.width);
      seated_[domain].insert(place);
    }
    return true;
  }

  // A replica that is bound to one domain moves whole.
  bool seat_elsewhere(Place place, bool displaces) {
    const Seats& service = floor_.services[place.first];
    std::vector<Place> together;
    for (std::size_t run = 0; service.is_bound && run < service.runs.size(); ++run) {
      if (service.runs[run].block == run_of(place).block) together.emplace_back(place.first, run);
    }
    if (together.empty()) together = {place};
    for (int domain = 0; domain < std::ssize(floor_.domains); ++domain) {
      if (domain != run_of(place).domain && seat_in(domain, together, displaces)) return true;
    }
    return false;
  }

  void seat_again(int service) {
    const std::vector<Run>& runs = floor_.services[service].runs;
    std::set<std::pair<int, int>> lost;
    for (Place place{service, 0}; place.second < runs.size(); ++place.second) {
      const Run& run = run_of(place);
      const auto is_seated = [&](bool displaces) {
        // Moving another's worker stops less than moving this one's whole replica.
        return seat_in(run.domain, {&place, 1}, displaces) ||
               (floor_.services[service].is_bound && seat_in(run.domain, {&place, 1}, true, true)) ||
               seat_elsewhere(place, displaces);
      };
      if (run.gpus.empty() && !is_seated(false) && !is_seated(true)) lost.emplace(run.pool, run.worker);
    }
    for (std::size_t run = 0; run < runs.size(); ++run) {
      if (lost.contains({runs[run].pool, runs[run].worker})) unseat({service, run}, false);
    }
  }

  Floor& floor_;
  std::map<int, int> tray_of_;  // for each GPU, the first of its tray
  std::vector<std::set<int>> free_;
  std::vector<std::set<Place>> seated_;
  std::map<Place, Move> moves_;
};

}  // namespace

std::vector<Move> fail_gpus(Floor& floor, std::span<const int> failed) {
  return Reseating(floor, {failed.begin(), failed.end()}).run();
}

}  // namespace racktwin::fleet
