#include "racktwin/fleet/floor.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/placement/ranks.hpp"

namespace racktwin::fleet {
namespace {

// Widths that fill trays go first, so that an odd one pushes none of them across two.
void sort_for_trays(auto& runs, int tray, auto width_of) {
  std::ranges::stable_sort(runs, {}, [&](const auto& run) {
    const int width = width_of(run);
    return std::pair(width % tray != 0 && tray % width != 0, -width);
  });
}

std::vector<Run> runs_of_replica(const Deployment& deployment, int replica, const System& system) {
  std::vector<Run> runs;
  for (int pool = 0; const Pool& each : deployment.shapes()) {
    const int run = WorkerPlacement(each.layout, system.gpus_per_domain()).ranks_per_domain();
    for (int worker = 0; worker < each.workers; ++worker) {
      for (int left = each.layout.gpus(); left > 0; left -= run)
        runs.push_back(
            {pool, replica * each.workers + worker, std::min(run, left), deployment.pools[pool].role});
    }
    ++pool;
  }
  sort_for_trays(runs, system.tray.gpus, [](const Run& run) { return run.width; });
  return runs;
}

// The replica takes whole racks, whose domains are its blocks.
void add_apart(Seats& seats, std::span<Run> runs, const RackKind& racks) {
  std::vector<int>& blocks = seats.option.blocks;
  const std::size_t first = blocks.size();
  for (Run& run : runs) {
    const auto block = std::find_if(blocks.begin() + static_cast<std::ptrdiff_t>(first), blocks.end(),
                                    [&](int gpus) { return gpus + run.width <= racks.seats_per_domain; });
    run.block = static_cast<int>(block - blocks.begin());
    (block == blocks.end() ? blocks.emplace_back() : *block) += run.width;
  }
  blocks.resize(first + round_up<std::size_t>(blocks.size() - first,
                                              divide_up(racks.seats_per_rack, racks.seats_per_domain)));
  for (int& gpus : std::span(blocks).subspan(first)) gpus = std::max(gpus, racks.seats_per_domain);
}

}  // namespace

std::vector<int> Seats::workers(std::size_t pools) const {
  std::map<std::pair<int, int>, bool> is_whole;
  for (const Run& run : runs) {
    bool& whole = is_whole.try_emplace({run.pool, run.worker}, true).first->second;
    whole = whole && !run.gpus.empty();
  }
  std::vector<int> counts(pools);
  for (const auto& [worker, whole] : is_whole) counts[worker.first] += whole ? 1 : 0;
  return counts;
}

std::vector<int> Seats::gpus() const {
  std::vector<int> all;
  for (const Run& run : runs) all.insert(all.end(), run.gpus.begin(), run.gpus.end());
  std::ranges::sort(all);
  return all;
}

Seats seats_for(const Service& service, const Deployment& deployment, int kind, const RackKind& racks,
                bool shares_trays) {
  const System& system = service.platform.system;
  const CacheTiers& tiers = service.options.tiers;
  const bool uses_hosts = tiers.host || tiers.ssd || service.options.offloaded_weights > Bytes();
  Seats seats{.option = {.kind = kind, .is_apart = deployment.is_apart},
              .is_bound = (deployment.pools.size() > 1 || tiers.peer) &&
                          deployment.gpus_per_replica() <= system.gpus_per_domain(),
              .grain = shares_trays && !uses_hosts ? 1 : system.tray.gpus};
  std::vector<int>& blocks = seats.option.blocks;
  for (int replica = 0; replica < deployment.replicas; ++replica) {
    std::vector<Run> runs = runs_of_replica(deployment, replica, system);
    if (deployment.is_apart) {
      add_apart(seats, runs, racks);
    } else {
      for (Run& run : runs) {
        const bool joins = seats.is_bound ? &run != runs.data()
                                          : !blocks.empty() && blocks.back() % seats.grain != 0 &&
                                                blocks.back() + run.width <= racks.seats_per_domain;
        (joins ? blocks.back() : blocks.emplace_back()) += run.width;
        run.block = static_cast<int>(blocks.size()) - 1;
      }
    }
    std::ranges::move(runs, std::back_inserter(seats.runs));
  }
  for (int& gpus : blocks) gpus = round_up(gpus, seats.grain);
  return seats;
}

std::vector<int> Floor::free_gpus() const {
  std::vector<int> free(domains.size());
  std::ranges::transform(domains, free.begin(),
                         [](const Domain& each) { return static_cast<int>(each.gpus.size()); });
  for (const Seats& service : services) {
    std::vector<bool> is_counted(service.option.blocks.size());
    for (const Run& run : service.runs) {
      if (!is_counted[run.block]) free[run.domain] -= service.option.blocks[run.block];
      is_counted[run.block] = true;
    }
  }
  return free;
}

Floor seat_services(std::vector<Seats> services, const Packing& packing, std::span<const RackKind> kinds,
                    std::span<const int> gpus_per_rack) {
  Floor floor{.services = std::move(services)};
  std::vector<int> first_domain;
  for (int kind = 0, first_gpu = 0; kind < std::ssize(kinds); ++kind) {
    const RackKind& each = kinds[kind];
    const int racks = each.most_racks.value_or(packing.racks[kind]);
    first_domain.push_back(static_cast<int>(floor.domains.size()));
    for (int seat = 0; seat < racks * each.seats_per_rack; ++seat) {
      if (seat % each.seats_per_domain == 0) floor.domains.push_back({kind, each.gpus_per_tray});
      floor.domains.back().gpus.push_back(first_gpu + seat / each.seats_per_rack * gpus_per_rack[kind] +
                                          seat % each.seats_per_rack);
    }
    first_gpu += racks * gpus_per_rack[kind];
  }
  // Services with whole trays sit one after another. The others' workers then share what is left.
  std::vector<std::size_t> taken(floor.domains.size());
  const auto seat = [&](Run& run) {
    const std::span<const int> gpus =
        std::span(floor.domains[run.domain].gpus).subspan(taken[run.domain], run.width);
    run.gpus.assign(gpus.begin(), gpus.end());
    taken[run.domain] += run.width;
  };
  std::vector<std::vector<Run*>> sharing(kinds.size());
  for (auto domains = packing.domains.begin(); Seats& service : floor.services) {
    if (service.runs.empty()) continue;
    for (Run& run : service.runs) run.domain = first_domain[service.option.kind] + (*domains)[run.block];
    ++domains;
    for (Run& run : service.runs) {
      if (service.grain == 1) {
        sharing[service.option.kind].push_back(&run);
        continue;
      }
      seat(run);
      if (&run == &service.runs.back() || std::next(&run)->block != run.block)
        taken[run.domain] =
            round_up<std::size_t>(taken[run.domain], service.option.is_apart ? 1 : service.grain);
    }
    for (const Run& run : service.runs)
      taken[run.domain] = round_up<std::size_t>(taken[run.domain], service.grain);
  }
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
    sort_for_trays(sharing[kind], kinds[kind].gpus_per_tray, [](const Run* run) { return run->width; });
    for (Run* run : sharing[kind]) seat(*run);
  }
  return floor;
}

}  // namespace racktwin::fleet
