#include "racktwin/launch/seating.hpp"

#include <algorithm>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/placement/placement.hpp"

namespace racktwin::launch {
namespace {

// Ranks of one worker that share an NVLink domain.
struct Part {
  std::size_t worker = 0;
  int nodes = 0;
  int gpus_per_node = 0;
  bool needs_fresh_nodes = false;  // so that a worker of several parts has the same GPUs on all its nodes
};

// The parts that must share a segment.
using Piece = std::vector<Part>;

// As many as a node has or, to leave no gaps, a number that tiles the node. Where a domain has the nodes for
// it, no stage or data-parallel rank starts in the middle of one node and ends in the middle of another.
int gpus_per_node(const Layout& layout, const System& system, bool tiles) {
  const int run = WorkerPlacement(layout, system.gpus_per_domain()).ranks_per_domain();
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

class Seater {
 public:
  Seater(const Deployment& deployment, const System& system, bool tiles, bool keeps_replicas_whole)
      : tray_(system.tray.gpus) {
    for (int replica = 0; replica < deployment.replicas; ++replica) {
      if (keeps_replicas_whole) pieces_.emplace_back();
      if (deployment.is_split())
        add(deployment.entry().pool, {replica, true}, system, tiles, keeps_replicas_whole);
      add(deployment.decoding().pool, {replica, false}, system, tiles, keeps_replicas_whole);
    }
    const auto width = [](const Part& part) { return std::pair(part.gpus_per_node, part.nodes); };
    for (Piece& piece : pieces_) std::ranges::stable_sort(piece, std::greater(), width);
    std::ranges::stable_sort(pieces_, std::greater(),
                             [&](const Piece& piece) { return width(piece.front()); });
  }

  // First fit, widest first. Empty if some piece does not fit a segment.
  std::optional<JobSeating> seat(int segment) const {
    JobSeating job{.segment = segment, .crosses_more_domains = crosses_more_domains_, .workers = workers_};
    std::vector<int> taken;  // GPUs of each node
    std::size_t first = 0;   // the segments before this have no room for a piece like the last
    for (std::size_t at = 0; at < pieces_.size(); ++at) {
      const Part& part = pieces_[at].front();
      if (at > 0 && (part.nodes != pieces_[at - 1].front().nodes ||
                     part.gpus_per_node != pieces_[at - 1].front().gpus_per_node))
        first = 0;
      for (;; first += segment) {
        const bool is_new = first == taken.size();
        if (is_new) taken.resize(first + segment);
        if (place(pieces_[at], std::span(taken).subspan(first, segment), static_cast<int>(first), job)) break;
        if (is_new) return std::nullopt;
      }
    }
    job.nodes = static_cast<int>(taken.size());
    for (WorkerSeat& worker : job.workers) std::ranges::sort(worker.nodes);
    return job;
  }

 private:
  void add(const Pool& pool, const WorkerSeat& seat, const System& system, bool tiles, bool joins_last) {
    const int gpus = gpus_per_node(pool.layout, system, tiles);
    const int nodes = pool.layout.gpus() / gpus;
    const int priced = WorkerPlacement(pool.layout, system.gpus_per_domain()).ranks_per_domain() / gpus;
    const int run = std::min(priced, system.nvlink.compute_trays);
    crosses_more_domains_ = crosses_more_domains_ || run < priced;
    for (int worker = 0; worker < pool.workers; ++worker) {
      for (int left = nodes; left > 0; left -= run) {
        if (!joins_last) pieces_.emplace_back();
        pieces_.back().push_back({workers_.size(), std::min(left, run), gpus, run < nodes});
      }
      workers_.push_back(seat);
    }
  }

  bool place(const Piece& piece, std::span<int> segment, int first_node, JobSeating& job) const {
    std::vector<int> taken(segment.begin(), segment.end());
    std::vector<WorkerSeat> seats;
    for (const Part& part : piece) {
      WorkerSeat& seat = seats.emplace_back();
      // Part-filled nodes first.
      seat.first_gpu = part.needs_fresh_nodes ? 0 : tray_ - part.gpus_per_node;
      while (seat.first_gpu >= 0 && std::ranges::count(taken, seat.first_gpu) < part.nodes) --seat.first_gpu;
      if (seat.first_gpu < 0) return false;
      for (int node = 0; std::ssize(seat.nodes) < part.nodes; ++node) {
        if (taken[node] != seat.first_gpu) continue;
        taken[node] += part.gpus_per_node;
        seat.nodes.push_back(first_node + node);
      }
    }
    std::ranges::copy(taken, segment.begin());
    for (std::size_t at = 0; at < piece.size(); ++at) {
      WorkerSeat& seat = job.workers[piece[at].worker];
      seat.first_gpu = seats[at].first_gpu;
      seat.nodes.insert(seat.nodes.end(), seats[at].nodes.begin(), seats[at].nodes.end());
    }
    return true;
  }

  int tray_;
  bool crosses_more_domains_ = false;
  std::vector<WorkerSeat> workers_;
  std::vector<Piece> pieces_;
};

}  // namespace

JobSeating seat_job(const Deployment& deployment, const System& system) {
  const int trays = system.nvlink.compute_trays;
  const bool fits_a_domain =
      deployment.is_split() && deployment.gpus_per_replica() <= system.gpus_per_domain();
  std::optional<JobSeating> best;
  for (const bool keeps_replicas_whole : {true, false}) {
    if (keeps_replicas_whole && !fits_a_domain) continue;
    for (const bool tiles : {false, true}) {
      // Spreading a worker thinly over nodes is free only where NVLink joins them.
      if (tiles && trays == 1) continue;
      const Seater seater(deployment, system, tiles, keeps_replicas_whole);
      // Of equals, the smallest segment is the soonest scheduled.
      for (int segment = 1; segment <= trays; ++segment) {
        std::optional<JobSeating> job = seater.seat(segment);
        if (job && (!best || job->nodes < best->nodes)) best = std::move(job);
      }
    }
    if (best && fits_a_domain && !keeps_replicas_whole) best->crosses_more_domains = true;
    if (best) break;
  }
  return *best;
}

}  // namespace racktwin::launch
