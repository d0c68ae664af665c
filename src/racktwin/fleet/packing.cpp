#include "racktwin/fleet/packing.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/planner/trials.hpp"

namespace racktwin::fleet {
namespace {

constexpr int kMostPackingSteps = 50'000;
// The search recurses once for each block. So many small ones leave first fit little to waste.
constexpr std::size_t kMostSearchedBlocks = 4000;
constexpr double kMostCombinations = 4096;
constexpr int kNoRoom = std::numeric_limits<int>::max() / 1024;

// Fills one bin after another, the largest blocks first. Its first try is first fit decreasing.
class BinFiller {
 public:
  BinFiller(std::span<const int> blocks, int bins, int capacity)
      : capacity_(capacity), bins_(bins), left_(blocks.size()) {
    std::map<int, std::vector<std::size_t>, std::greater<>> by_size;
    for (std::size_t at = 0; at < blocks.size(); ++at) by_size[blocks[at]].push_back(at);
    for (auto& [size, members] : by_size) sizes_.push_back({size, std::move(members)});
    slack_ = std::int64_t{bins} * capacity - std::reduce(blocks.begin(), blocks.end(), std::int64_t{0});
    bin_of_.resize(blocks.size());
  }

  bool first_fit() {
    for (int bin = 0; bin < bins_ && left_ > 0; ++bin) {
      for (int room = capacity_; Size& size : sizes_) {
        for (; size.fits(room); room -= size.gpus) put(size, bin);
      }
    }
    return left_ == 0;
  }
  bool search() { return left_ <= kMostSearchedBlocks && slack_ >= 0 && fill(0, capacity_, 0, slack_); }
  // Whether a search that failed has shown that there is no way.
  bool is_sure() const { return slack_ < 0 || (steps_ > 0 && steps_ < kMostPackingSteps); }
  const std::vector<int>& bin_of() const { return bin_of_; }

 private:
  struct Size {
    int gpus = 0;
    std::vector<std::size_t> members;
    std::size_t placed = 0;

    bool fits(int room) const { return placed < members.size() && gpus <= room; }
  };

  void put(Size& size, int bin) {
    bin_of_[size.members[size.placed++]] = bin;
    --left_;
  }

  // Bins are alike, so the largest block that is left opens each. One that could take more is never closed.
  bool fill(int bin, int room, std::size_t from, std::int64_t slack) {
    if (left_ == 0) return true;
    if (++steps_ >= kMostPackingSteps || bin == bins_) return false;
    for (std::size_t at = from; at < sizes_.size(); ++at) {
      Size& size = sizes_[at];
      if (!size.fits(room)) continue;
      put(size, bin);
      if (fill(bin, room - size.gpus, at, slack)) return true;
      --size.placed;
      ++left_;
      if (room == capacity_) return false;
    }
    return room <= slack && std::ranges::none_of(sizes_, [&](const Size& size) { return size.fits(room); }) &&
           fill(bin + 1, capacity_, 0, slack - room);
  }

  int capacity_;
  int bins_;
  std::size_t left_;
  std::int64_t slack_ = 0;
  int steps_ = 0;
  std::vector<Size> sizes_;
  std::vector<int> bin_of_;
};

struct KindPacking {
  int racks = kNoRoom;
  std::vector<int> domain_of;
  bool is_sure = true;
};

// With `reserved` GPUs left free in each domain.
KindPacking fewest_racks(const RackKind& kind, const std::vector<int>& blocks, int reserved) {
  const int capacity = kind.seats_per_domain - reserved;
  if (std::ranges::max(blocks) > capacity) return {};
  KindPacking best;
  const auto holds = [&](int racks, bool searches) {
    const int bins = divide_up(racks * kind.seats_per_rack, kind.seats_per_domain);
    std::vector<int> all = blocks;
    // The racks that a last domain lacks.
    all.push_back(bins * kind.seats_per_domain - racks * kind.seats_per_rack);
    BinFiller filler(all, bins, capacity);
    if (!(searches ? filler.search() : filler.first_fit())) {
      best.is_sure = !searches || filler.is_sure();
      return false;
    }
    // The fullest domains come first, so that what is free lies together at the end.
    std::vector<int> loads(bins), order(bins), place(bins);
    for (std::size_t at = 0; at < blocks.size(); ++at) loads[filler.bin_of()[at]] += blocks[at];
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int bin) { return loads[bin]; });
    for (int at = 0; at < bins; ++at) place[order[at]] = at;
    best = {racks};
    for (std::size_t at = 0; at < blocks.size(); ++at) best.domain_of.push_back(place[filler.bin_of()[at]]);
    return true;
  };
  const int least = divide_up(std::reduce(blocks.begin(), blocks.end()), kind.seats_per_rack);
  const int enough = static_cast<int>(blocks.size()) * divide_up(kind.seats_per_domain, kind.seats_per_rack);
  furthest(enough - least + 1, [&](int more) { return !holds(least - 1 + more, false); });
  while (best.racks > least && holds(best.racks - 1, true)) {
  }
  return best;
}

KindPacking pack_kind(const RackKind& kind, const std::vector<int>& blocks) {
  if (blocks.empty()) return {0};
  KindPacking best;
  for (const Spares& spares : ways_to_spare(kind, blocks)) {
    std::vector<int> all = blocks;
    if (spares.together > 0) all.push_back(spares.together);
    KindPacking packing = fewest_racks(kind, all, spares.in_each_domain);
    packing.racks += spares.racks;
    if (packing.racks < best.racks) best = std::move(packing);
  }
  return best;
}

class Chooser {
 public:
  Chooser(std::span<const RackKind> kinds, std::span<const std::vector<Option>> services)
      : kinds_(kinds), services_(services) {}

  std::optional<Packing> run() {
    double combinations = 1;
    std::vector<int> choices;
    for (const std::vector<Option>& options : services_) {
      combinations *= static_cast<double>(options.size());
      const auto cost = [&](const Option& option) {
        return std::pair(std::ranges::max(option.blocks) > kinds_[option.kind].seats_per_domain,
                         cost_of(option));
      };
      choices.push_back(static_cast<int>(std::ranges::min_element(options, {}, cost) - options.begin()));
    }
    consider(choices);
    if (combinations <= kMostCombinations) {
      try_all();
    } else {
      improve();
    }
    if (std::ranges::any_of(best_.racks, [](int racks) { return racks >= kNoRoom; })) return std::nullopt;
    best_.is_exhaustive = is_sure_ && combinations <= kMostCombinations;
    return best_;
  }

 private:
  // Racks beyond the budget, the racks' price, their number, and then the price of the GPUs that are seated.
  using Score = std::tuple<int, DollarsPerSecond, int, DollarsPerSecond>;

  DollarsPerSecond cost_of(const Option& option) const {
    const RackKind& kind = kinds_[option.kind];
    return kind.price / kind.seats_per_rack * std::reduce(option.blocks.begin(), option.blocks.end());
  }

  Score score_of(const std::vector<int>& racks, DollarsPerSecond seated) const {
    Score score{0, {}, 0, seated};
    for (std::size_t kind = 0; kind < kinds_.size(); ++kind) {
      std::get<0>(score) += std::max(0, racks[kind] - kinds_[kind].most_racks.value_or(kNoRoom - 1));
      std::get<1>(score) += kinds_[kind].price * racks[kind];
      std::get<2>(score) += racks[kind];
    }
    return score;
  }

  // Whether they beat the best so far.
  bool consider(const std::vector<int>& choices) {
    check_interrupt();
    const auto chosen = [&](std::size_t service) -> const Option& {
      return services_[service][choices[service]];
    };
    std::vector<std::size_t> order(services_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order, [&](std::size_t service) { return chosen(service).is_apart; });
    std::vector<std::vector<int>> blocks(kinds_.size());
    DollarsPerSecond seated;
    for (const std::size_t service : order) {
      std::ranges::copy(chosen(service).blocks, std::back_inserter(blocks[chosen(service).kind]));
      seated += cost_of(chosen(service));
    }
    Packing packing{choices, std::vector<std::vector<int>>(services_.size())};
    for (std::size_t kind = 0; kind < kinds_.size(); ++kind)
      packing.racks.push_back(
          divide_up(std::reduce(blocks[kind].begin(), blocks[kind].end()), kinds_[kind].seats_per_rack));
    if (score_ && score_of(packing.racks, seated) >= *score_) return false;

    for (std::size_t kind = 0; kind < kinds_.size(); ++kind) {
      const KindPacking own = pack_kind(kinds_[kind], blocks[kind]);
      packing.racks[kind] = own.racks;
      is_sure_ = is_sure_ && own.is_sure;
      if (own.racks >= kNoRoom) continue;
      for (auto next = own.domain_of.begin(); const std::size_t service : order) {
        if (std::cmp_not_equal(chosen(service).kind, kind)) continue;
        packing.domains[service].assign(next, next + std::ssize(chosen(service).blocks));
        next += std::ssize(chosen(service).blocks);
      }
    }
    const Score score = score_of(packing.racks, seated);
    if (score_ && score >= *score_) return false;
    score_ = score;
    best_ = std::move(packing);
    best_.fits = std::get<0>(score) == 0;
    return true;
  }

  void try_all() {
    for (std::vector<int> choices(services_.size());;) {
      consider(choices);
      std::size_t at = 0;
      for (; at < choices.size() && ++choices[at] == std::ssize(services_[at]); ++at) choices[at] = 0;
      if (at == choices.size()) return;
    }
  }

  // One change seldom frees a whole rack, so all services first take their smallest blocks together.
  void improve() {
    std::vector<int> finest;
    for (const std::vector<Option>& options : services_) {
      const auto largest = [](const Option& option) { return std::ranges::max(option.blocks); };
      finest.push_back(static_cast<int>(std::ranges::min_element(options, {}, largest) - options.begin()));
    }
    consider(finest);
    for (bool has_gained = true; std::exchange(has_gained, false);) {
      for (std::size_t service = 0; service < services_.size(); ++service) {
        for (int option = 0; option < std::ssize(services_[service]); ++option) {
          std::vector<int> choices = best_.choices;
          if (std::exchange(choices[service], option) != option && consider(choices)) has_gained = true;
        }
      }
    }
  }

  std::span<const RackKind> kinds_;
  std::span<const std::vector<Option>> services_;
  Packing best_;
  std::optional<Score> score_;
  bool is_sure_ = true;
};

}  // namespace

// Against a tray's loss, either each domain keeps a tray, or one keeps room for whatever must move.
std::vector<Spares> ways_to_spare(const RackKind& kind, std::span<const int> blocks) {
  if (kind.survives == Part::none) return {{}};
  if (kind.survives == Part::rack) return {{.racks = divide_up(kind.seats_per_domain, kind.seats_per_rack)}};
  if (kind.seats_per_domain <= kind.gpus_per_tray) return {{.together = kind.seats_per_domain}};
  int moved = 0;
  for (const int gpus : blocks)
    moved = std::max(moved, gpus % kind.gpus_per_tray == 0 ? gpus : kind.seats_per_domain);
  return {{.in_each_domain = kind.gpus_per_tray}, {.together = moved}};
}

std::optional<Packing> pack(std::span<const RackKind> kinds, std::span<const std::vector<Option>> services) {
  return Chooser(kinds, services).run();
}

}  // namespace racktwin::fleet
