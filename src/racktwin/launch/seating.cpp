#include "racktwin/launch/seating.hpp"

#include <algorithm>

#include "racktwin/placement/placement.hpp"

namespace racktwin::launch {
namespace {

// As many as a node has or, to leave no gaps, a number that tiles the node. Where a domain has the nodes for
// it, no stage or data-parallel rank starts in the middle of one node and ends in the middle of another.
int gpus_on_each_node(const Layout& layout, int run, const System& system, bool tiles) {
  int loose = 1;
  for (int gpus = std::min(run, system.tray.gpus); gpus >= 1; --gpus) {
    if (layout.gpus() % gpus != 0 || run % gpus != 0) continue;
    loose = std::max(loose, gpus);
    const auto nests = [&](int group) { return group % gpus == 0 || gpus % group == 0; };
    if (run / gpus <= system.nvlink.compute_trays && (!tiles || system.tray.gpus % gpus == 0) &&
        nests(layout.stage_ranks()) && nests(layout.tp * layout.pp))
      return gpus;
  }
  return loose;
}

// The pools' workers, cut to fit nodes.
struct NodeCuts {
  NodeCuts(const Deployment& deployment, const System& system, bool tiles) {
    for (const PoolSettings& settings : deployment.pools) {
      const Layout& layout = settings.pool.layout;
      const int pool = static_cast<int>(per_node.size());
      const int priced = WorkerPlacement(layout, system.gpus_per_domain()).ranks_per_domain();
      per_node.push_back(gpus_on_each_node(layout, priced, system, tiles));
      const int run = std::min(priced, per_node.back() * system.nvlink.compute_trays);
      crosses_more_domains = crosses_more_domains || run < priced;
      const int rest = layout.gpus() % run;
      cuts.push_back({pool, layout.gpus() - rest, run});
      if (rest > 0) cuts.push_back({pool, rest, rest});
    }
    std::ranges::stable_sort(cuts, std::greater(),
                             [&](const WorkerCut& cut) { return std::pair(per_node[cut.pool], cut.run); });
  }

  std::vector<int> per_node;    // for each pool
  std::vector<WorkerCut> cuts;  // widest first
  bool crosses_more_domains = false;
};

// As many of Slurm's segments as it takes. A run has the same GPUs on each of its nodes.
class Segments final : public DomainRoom {
 public:
  Segments(const Deployment& deployment, const NodeCuts& cut, int tray, int segment)
      : pools_(deployment.pools),
        per_node_(cut.per_node),
        tray_(tray),
        job_{.segment = segment, .crosses_more_domains = cut.crosses_more_domains} {
    for (const PoolSettings& settings : pools_)
      first_worker_.push_back(first_worker_.back() + settings.pool.workers);
    job_.workers.resize(static_cast<std::size_t>(first_worker_.back()) * deployment.replicas);
  }

  int domains() const override { return static_cast<int>(taken_.size()) + 1; }

  bool take(int domain, std::span<const Seat> runs) override {
    const bool is_new = domain == std::ssize(taken_);
    std::vector<int> taken = is_new ? std::vector<int>(job_.segment) : taken_[domain];
    std::vector<WorkerSeat> seats;
    for (const Seat& run : runs) {
      WorkerSeat& seat = seats.emplace_back();
      const int gpus = per_node_[run.pool];
      const int nodes = run.gpus / gpus;
      // Part-filled nodes first, but fresh ones for a worker of several runs, so that all start at one GPU.
      seat.first_gpu = run.gpus < pools_[run.pool].pool.layout.gpus() ? 0 : tray_ - gpus;
      while (seat.first_gpu >= 0 && std::ranges::count(taken, seat.first_gpu) < nodes) --seat.first_gpu;
      if (seat.first_gpu < 0) return false;
      for (int node = 0; std::ssize(seat.nodes) < nodes; ++node) {
        if (taken[node] != seat.first_gpu) continue;
        taken[node] += gpus;
        seat.nodes.push_back(domain * job_.segment + node);
      }
    }
    (is_new ? taken_.emplace_back() : taken_[domain]) = std::move(taken);
    for (std::size_t at = 0; at < runs.size(); ++at) add(runs[at], seats[at]);
    return true;
  }

  JobSeating finish() {
    job_.nodes = static_cast<int>(taken_.size()) * job_.segment;
    for (WorkerSeat& worker : job_.workers) std::ranges::sort(worker.nodes);
    // The last segment can be cut short unless a worker runs on from an earlier one.
    const int last = job_.nodes - job_.segment;
    const int unused = static_cast<int>(std::ranges::count(taken_.back(), 0));
    const auto runs_on = [&](const WorkerSeat& seat) {
      return seat.nodes.front() < last && seat.nodes.back() >= last;
    };
    if (last > 0 && unused > 0 && std::ranges::none_of(job_.workers, runs_on)) {
      job_.nodes -= unused;
      job_.remainder = job_.segment - unused;
    }
    return std::move(job_);
  }

 private:
  void add(const Seat& run, const WorkerSeat& part) {
    const int workers = pools_[run.pool].pool.workers;
    const int replica = run.worker / workers;
    WorkerSeat& seat =
        job_.workers[replica * first_worker_.back() + first_worker_[run.pool] + run.worker % workers];
    seat.is_prefill = pools_[run.pool].role == WorkerRole::prefill;
    seat.first_gpu = part.first_gpu;
    seat.nodes.insert(seat.nodes.end(), part.nodes.begin(), part.nodes.end());
  }

  std::span<const PoolSettings> pools_;
  std::span<const int> per_node_;
  int tray_;
  std::vector<int> first_worker_ = {0};  // of each pool in a replica, and then of the next replica
  std::vector<std::vector<int>> taken_;  // the GPUs of each segment's nodes
  JobSeating job_;
};

}  // namespace

int gpus_per_node(const Layout& layout, const System& system) {
  return gpus_on_each_node(layout, WorkerPlacement(layout, system.gpus_per_domain()).ranks_per_domain(),
                           system, false);
}

JobSeating seat_job(const Deployment& deployment, const System& system) {
  const int trays = system.nvlink.compute_trays;
  const std::vector<Pool> pools = deployment.shapes();
  const bool fits_a_domain =
      deployment.is_split() && deployment.gpus_per_replica() <= system.gpus_per_domain();
  const auto size_of = [](const JobSeating& job) { return std::pair(job.nodes, job.remainder > 0); };
  std::optional<JobSeating> best;
  for (const bool keeps_replicas_whole : {true, false}) {
    if (keeps_replicas_whole && !fits_a_domain) continue;
    for (const bool tiles : {false, true}) {
      // Spreading a worker thinly over nodes is free only where NVLink joins them.
      if (tiles && trays == 1) continue;
      const NodeCuts cut(deployment, system, tiles);
      // Of equals, the smallest segment is the soonest scheduled.
      for (int segment = 1; segment <= trays; ++segment) {
        Segments room(deployment, cut, system.tray.gpus, segment);
        if (!first_fit(pools, deployment.replicas, cut.cuts, keeps_replicas_whole, room)) continue;
        if (JobSeating job = room.finish(); !best || size_of(job) < size_of(*best)) best = std::move(job);
      }
    }
    if (best && fits_a_domain && !keeps_replicas_whole) best->crosses_more_domains = true;
    if (best) break;
  }
  return *best;
}

}  // namespace racktwin::launch
