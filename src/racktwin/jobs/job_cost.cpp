#include "racktwin/jobs/job_cost.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/text.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/placement/ranks.hpp"
#include "racktwin/training/memory.hpp"

namespace racktwin::job {
namespace {

constexpr auto kCoefficients = std::to_array<Coefficient<Overheads>>({
    {"lookup_share", &Overheads::lookup_share, 0.1, 1,
     "of a stream's bandwidth, what rows at random places get"},
    {"launch_us", &Overheads::launch_us, 0, 30,
     "added to each kernel and transfer: launch gaps and helper kernels"},
});

// An assumption: the share of the FP64 or vector peak that tuned code reaches.
constexpr double kVectorShare = 0.8;
constexpr Bytes kDouble{8};
constexpr Flops kMultiplyAdd{2};

// The split of `ranks` over the axes of a grid that leaves the least surface.
std::array<int, 3> best_cut(const std::array<double, 3>& grid, int ranks) {
  std::array<int, 3> best = {ranks, 1, 1};
  const auto surface = [&](const std::array<int, 3>& cut) {
    double sum = 0;
    for (std::size_t axis = 0; axis < cut.size(); ++axis) sum += cut[axis] > 1 ? cut[axis] / grid[axis] : 0;
    return sum;
  };
  for (int x = 1; x <= ranks; ++x) {
    for (int y = 1; ranks % x == 0 && y <= ranks / x; ++y) {
      const std::array cut = {x, y, ranks / x / y};
      if (ranks / x % y == 0 && surface(cut) < surface(best)) best = cut;
    }
  }
  return best;
}

class Pricer {
 public:
  Pricer(const training::Machine& machine, const Job& job, int gpus, const Overheads& overheads)
      : machine_(machine),
        system_(machine.system),
        job_(job),
        overheads_(overheads),
        ranks_(job.gpus_per_copy.value_or(gpus)),
        inside_(std::min(ranks_, system_.gpus_per_domain())),
        items_(std::ceil(static_cast<double>(job.batch) / ranks_)),
        cost_{.copies = gpus / ranks_, .gpus_per_copy = ranks_} {}

  JobCost price() {
    place_data();
    std::array<Seconds, 2> streams;
    for (const Op& op : job_.ops) {
      OpCost once = std::visit([&](const auto& action) { return cost_of(action); }, op.action);
      once.time *= op.repeats;
      streams[op.overlaps ? 1 : 0] += once.time;
      cost_.ops.push_back(once);
      if (op.overlaps) note("overlapped ops run beside the others, and neither slows the other");
    }
    cost_.step = std::max(streams[0], streams[1]);
    return cost_;
  }

 private:
  void note(std::string_view assumption) { add_once(cost_.assumptions, assumption); }

  void place_data() {
    Bytes spilling;
    for (const Data& data : job_.data) {
      const Bytes own =
          data.replicated ? data.size : data.size / (data.place == Place::pooled ? inside_ : ranks_);
      if (data.place == Place::spill) {
        spilling += own;
      } else {
        (data.place == Place::cpu ? cost_.cpu_memory : cost_.hbm) += own;
      }
    }
    const Bytes room = system_.gpu.hbm - training::kRuntimeBytes;
    if (cost_.hbm > room) {
      throw Infeasible(
          R"(the data needs {} of HBM on each GPU of {}, which has {} free; use more GPUs, or place = "spill")",
          show(cost_.hbm), system_.name, show(room));
    }
    const Bytes kept = std::min(spilling, room - cost_.hbm);
    spilled_share_ = spilling > Bytes() ? 1 - kept / spilling : 0;
    cost_.hbm += kept;
    cost_.cpu_memory += spilling - kept;
    if (cost_.cpu_memory > training::cpu_room(system_)) {
      throw Infeasible("the data needs {} of CPU memory for each GPU of {}, which has {} free; use more GPUs",
                       show(cost_.cpu_memory), system_.name, show(training::cpu_room(system_)));
    }
  }

  // A kernel or transfer whose `work` is bound by `limit`, unless its fixed time is longer.
  OpCost launched(Seconds fixed, Seconds work, std::string_view limit) const {
    fixed += overheads_.launch_us * kMicrosecond;
    return {fixed + work, fixed > work ? "latency" : limit};
  }

  Seconds vector_time(Flops flops, Precision precision) {
    const FlopsPerSecond rate = precision.is_fp64 ? system_.gpu.fp64 : system_.gpu.fp32;
    if (flops <= Flops()) return {};
    if (rate <= FlopsPerSecond())
      throw Infeasible("{} has no {} rate; use another system", system_.name,
                       precision.is_fp64 ? "FP64" : "FP32");
    note("FP64 and vector arithmetic were not measured: they run at 80% of their peak");
    return flops / rate / kVectorShare;
  }

  // Near and far memory are read at once, and the slower counts.
  OpCost access(Bytes traffic, std::optional<int> data, double share, Seconds arithmetic = {}) {
    const Place place = data ? job_.data[*data].place : Place::hbm;
    double in_cpu = place == Place::cpu ? 1 : 0;
    if (place == Place::spill) in_cpu = spilled_share_;
    const Bytes remote = place == Place::pooled ? traffic * (1 - 1.0 / inside_) : Bytes();
    if (in_cpu > 0)
      note(
          "CPU memory was not validated: it is read at the link's full rate, and no row is hotter than "
          "another");
    if (remote > Bytes()) note("pooled HBM was not validated: it is read at the rate of a copy between GPUs");

    const KernelCost local = machine_.kernels.stream(std::max(traffic * (1 - in_cpu), kByte));
    const std::array<OpCost, 4> limits = {{{(local.time - local.floor) / share, "hbm"},
                                           {machine_.fabric.send(remote, false).time, "nvlink"},
                                           {traffic * in_cpu / system_.cpu_link_rate(), "cpu_link"},
                                           {arithmetic, "arithmetic"}}};
    const OpCost slowest = std::ranges::max(limits, {}, &OpCost::time);
    return launched(local.floor, slowest.time, slowest.limit);
  }

  OpCost product(double rows, int outputs, int inputs, Precision precision) {
    if (precision.is_fp64) {
      const Bytes traffic = kDouble * (rows * inputs + rows * outputs + 1.0 * inputs * outputs);
      return access(traffic, {}, 1, vector_time(kMultiplyAdd * (rows * inputs * outputs), precision));
    }
    const KernelCost cost = machine_.kernels.gemm({rows, outputs, inputs, {precision.format}});
    note(cost.assumption);
    return launched(cost.floor, cost.time - cost.floor,
                    cost.arithmetic_bound > cost.memory_bound ? "arithmetic" : "hbm");
  }

  OpCost cost_of(const Matmul& op) {
    const double rows = op.rows ? std::ceil(*op.rows / ranks_) : items_;
    OpCost cost = product(rows, op.outputs, op.inputs, op.precision);
    if (!op.with_backward) return cost;
    // The weights' gradient takes the forward product's arithmetic, which its kernels split along the rows.
    cost.time = 2 * cost.time + product(rows, op.inputs, op.outputs, op.precision).time;
    return cost;
  }

  OpCost cost_of(const Stream& op) {
    const bool is_replicated = op.data && job_.data[*op.data].replicated;
    return access(op.traffic.fixed / (is_replicated ? 1 : ranks_) + op.traffic.per_item * items_, op.data, 1,
                  vector_time(Flops(op.flops_per_item * items_), op.precision));
  }

  OpCost cost_of(const Lookup& op) {
    return access(op.row * (op.rows_per_item * op.passes * items_), op.data, overheads_.lookup_share);
  }

  OpCost cost_of(const Transfer& op) {
    const int ranks = std::min(op.group.value_or(ranks_), ranks_);
    if (ranks == 1) return {{}, "latency"};
    const GroupSpan group = RankPlacement(ranks, {}, inside_, RankPlacement::Fill::even).span(ranks);
    const TransferCost cost = machine_.fabric.collective(
        op.collective, op.size.fixed + op.size.per_item * items_, group, Caller::nccl);
    note(cost.assumption);
    return launched(cost.latency, cost.time - cost.latency, group.crosses_domains() ? "network" : "nvlink");
  }

  // One axis after another, so that corners arrive too. Ranks follow the first axis fastest.
  OpCost cost_of(const Halo& op) {
    const std::array<int, 3> cut = best_cut(op.grid, ranks_);
    const double cells = op.grid[0] * op.grid[1] * op.grid[2] / ranks_;
    const RankPlacement placement(ranks_, {}, inside_, RankPlacement::Fill::full);
    OpCost total{{}, "latency"};
    Seconds longest;
    int extent = 1;
    for (std::size_t axis = 0; axis < cut.size(); ++axis) {
      extent *= cut[axis];
      if (cut[axis] == 1) continue;
      const bool crosses = placement.span(extent).crosses_domains();
      const Bytes faces = op.cell * (2.0 * op.depth * cells / (op.grid[axis] / cut[axis]));
      const TransferCost send = machine_.fabric.send(faces, crosses);
      const OpCost cost = launched(send.latency, send.time - send.latency, crosses ? "network" : "nvlink");
      total.time += cost.time;
      if (cost.time > longest) total.limit = cost.limit;
      longest = std::max(longest, cost.time);
    }
    return total;
  }

  const training::Machine& machine_;
  const System& system_;
  const Job& job_;
  const Overheads& overheads_;
  int ranks_;
  int inside_;    // of those, in one NVLink domain
  double items_;  // on each GPU
  double spilled_share_ = 0;
  JobCost cost_;
};

}  // namespace

Coefficients<Overheads> coefficients() {
  return kCoefficients;
}

Overheads fitted_overheads() {
  return read_coefficients<Overheads>(open_settings("training", "job overheads", "jobs"), kCoefficients);
}

JobCost price(const training::Machine& machine, const Job& job, int gpus, const Overheads& overheads) {
  if (const int least = job.gpus_per_copy.value_or(1); gpus < least)
    throw InputError("one copy of {} takes {} GPUs, and the budget is {}; raise --gpus", job.name, least,
                     gpus);
  JobCost cost = Pricer(machine, job, gpus, overheads).price();
  if (cost.step <= Seconds())
    throw InputError("{} only communicates, which takes no time on one GPU; give it more GPUs", job.name);
  return cost;
}

}  // namespace racktwin::job
