#include "racktwin/commands/collective.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/collective_row.hpp"
#include "racktwin/fabric/network_kind.hpp"
#include "racktwin/fabric/traffic.hpp"
#include "racktwin/hardware/unvalidated.hpp"
#include "racktwin/placement/ranks.hpp"

namespace racktwin {
namespace {

// Listing links routes every transfer: a few for each rank, or one for each pair.
constexpr int kMostRanksListed = 150'000;
constexpr int kMostRanksForPairs = 1024;
constexpr std::size_t kLinksShown = 4;

// A job on the GPUs of its group that still work.
struct Job {
  Health health;
  RankPlaces places;
  GroupSpan group;
};

// The closed forms take a group whose last domain is its smallest.
GroupSpan span_of(const RankPlaces& places) {
  int ranks = 0;
  int fewest = kMostGpus;
  for (const std::vector<int>& domain : places) {
    ranks += static_cast<int>(domain.size());
    fewest = std::min(fewest, static_cast<int>(domain.size()));
  }
  const int others = static_cast<int>(places.size()) - 1;
  if (others == 0) return {ranks, ranks};
  return {ranks, divide_up(ranks - fewest, others)};
}

Job place_job(const System& system, GroupSpan asked, const CollectiveRequest& request) {
  if (std::int64_t{divide_up(asked.ranks, asked.per_domain) - 1} * system.gpus_per_domain() >
      1000 * std::int64_t{kMostGpus})
    throw InputError("the job spans too many domains; raise --per-domain");
  Job job{.places = place_ranks(asked, system.gpus_per_domain()), .group = asked};
  if (request.faults.empty()) return job;
  const int gpus = job.places.back().back() + 1;
  job.health = with_origin("--fail", [&] { return parse_faults(request.faults, system, gpus); });
  std::erase_if(job.health.links,
                [&](LinkId link) { return link.gpu % system.gpus_per_domain() >= asked.per_domain; });
  Health strict = job.health;
  strict.link_failure = request.link_failure;
  for (std::vector<int>& domain : job.places) {
    std::erase_if(domain, [&](int gpu) { return !is_usable(system, job.health, gpu); });
    for (const int gpu : domain) {
      if (!is_usable(system, strict, gpu))
        throw Infeasible(
            "the job stops, as GPU {} has lost a link or a switch; --link-failure degrade runs on with the "
            "rest",
            gpu);
    }
  }
  std::erase_if(job.places, [](const std::vector<int>& domain) { return domain.empty(); });
  if (job.places.empty()) throw Infeasible("the faults leave none of the job's {} GPUs", asked.ranks);
  job.group = span_of(job.places);
  return job;
}

CollectiveRow time_row(const Fabric& fabric, const CollectiveQuestion& question) {
  static const CollectiveSpreads kSpreads = load_collective_spreads();
  const TransferCost cost = answer(fabric, question);
  const BytesPerSecond algbw = cost.time > Seconds() ? question.size / cost.time : BytesPerSecond();
  const Collective op = question.op;
  const bool has_parts =
      op == Collective::all_gather || op == Collective::reduce_scatter || op == Collective::alltoall;
  return {question.size,
          cost,
          algbw,
          algbw * bus_factor(op, question.group.ranks),
          std::floor(question.size.value() / sizeof(float) / (has_parts ? question.group.ranks : 1)),
          interval_80(kSpreads, cost, question)};
}

std::vector<LinkLoad> find_busiest_links(const System& system, const Job& job, Collective op,
                                         const CollectiveRow& row) {
  const Algorithm algorithm = row.cost.algorithm;
  // In a mesh, several rings or chains run at once in different orders, which are not laid out.
  if (system.nvlink.is_mesh() && algorithm != Algorithm::direct) return {};
  const bool has_many_peers = (algorithm == Algorithm::direct && op != Collective::sendrecv) ||
                              (algorithm == Algorithm::tree && op != Collective::all_reduce);
  if (job.group.ranks > (has_many_peers ? kMostRanksForPairs : kMostRanksListed)) return {};
  return Topology(system, job.health)
      .busiest_links(collective_traffic(op, algorithm, row.size, job.places), kLinksShown);
}

SizeRange parse_sizes(std::string_view text) {
  const auto sizes = split(text, ':');
  if (sizes.size() > 2) throw InputError("{} has too many parts; write it like 8M:1G", quote(text));
  const SizeRange range{parse_message_size(sizes.front()), parse_message_size(sizes.back())};
  if (range.first < kByte) throw InputError("a message needs a byte or more; write it like 8M:1G");
  return range;
}

}  // namespace

void declare(Schema& schema, CollectiveRequest& request) {
  schema.about("Time a collective, as nccl-tests would",
               "racktwin collective all_reduce --gpus 72 --bytes 8M:8G");
  const auto of_one = [](Schema::Option& option) -> Schema::Option& { return option.needs({"OP"}); };
  schema
      .add("OP", "", "all_reduce, all_gather, reduce_scatter, alltoall, broadcast or sendrecv", request.op,
           parse_collective)
      .required({"--table", "--flows"});
  of_one(schema.add("--bytes", "SIZE[:SIZE]",
                    "One rank's whole buffer, or a range that doubles: 4096, 8M:1G, 250MB (default 1M:16G)",
                    request.sizes, parse_sizes));
  of_one(schema.add("--algorithm", "NAME",
                    "ring, tree, in_switch, hierarchical or direct (default: the fastest)", request.algorithm,
                    parse_algorithm))
      .excludes({"--engine-kernels"});
  schema.toggle("--engine-kernels",
                "A serving engine's fused kernels in a CUDA graph, where they beat NCCL's",
                request.with_engine_kernels);
  schema
      .text("--table", "FILE.csv", "Answer each row: op, gpus, bytes, and perhaps system and gpus_per_domain",
            request.table)
      .excludes({"OP", "--flows", "--html"});
  schema
      .text("--flows", "FILE.csv", "Simulate these transfers together: from, to, bytes, and perhaps start_us",
            request.flows)
      .excludes({"OP", "--html"});
  schema.group("Machine");
  declare_system(schema, request.system);
  declare_budget(schema, request.budget);
  of_one(schema.count("--per-domain", "The job's GPUs in each NVLink domain (default: as many as fit)",
                      request.per_domain, 1, kMostGpus));
  schema.text("--fail", "PART", "gpu:17, tray:3, switch-tray:2 or link:17.4", request.faults);
  declare_link_failure(schema, request.link_failure);
  declare(schema, request.network);
}

CollectiveResult time_collective(const CollectiveRequest& request) {
  const System system = with_network(load_system(request.system), request.network);
  const int gpus = request.budget.on(system).value_or(kDefaultBudget);
  const GroupSpan asked =
      with_origin("--per-domain", [&] { return span_on(system, gpus, request.per_domain); });
  const Job job = place_job(system, asked, request);
  const Fabric fabric(system, job.health);
  CollectiveResult result{.request = request,
                          .system = system.name,
                          .links = system.nvlink.name,
                          .library = system.gpu.software == Software::cuda ? "NCCL" : "RCCL",
                          .network = system.scale_out.kind,
                          .network_bandwidth = load_network_kind(system).gpu_bandwidth(system.scale_out),
                          .group = job.group,
                          .domains = static_cast<int>(job.places.size())};
  mark_unvalidated(result.assumptions, system);
  if (job.group.ranks < gpus)
    result.assumptions.push_back(
        fmt::format("the job starts again on the {} of its {} GPUs that work", job.group.ranks, gpus));
  for (Bytes size = request.sizes.first; size <= request.sizes.last; size = std::max(kByte, 2 * size)) {
    const CollectiveQuestion question{request.op, size, job.group, request.caller(), request.algorithm};
    result.rows.push_back(with_origin("--algorithm", [&] { return time_row(fabric, question); }));
    add_once(result.assumptions, result.rows.back().cost.assumption);
  }
  if (std::ranges::any_of(result.rows, [](const CollectiveRow& row) { return !row.cost.assumption.empty(); }))
    result.assumptions.emplace_back("where nothing like it was measured, the interval is wider by a guess");
  if (result.rows.empty()) throw InputError("--bytes: the first size is above the last; write it like 8M:1G");
  result.busiest_links = find_busiest_links(system, job, request.op, result.rows.back());
  return result;
}

AnsweredTable answer_collective_table(const std::string& path, const CollectiveRequest& request) {
  TableReader reader(path, collective_columns());
  for (const char* needed : {"op", "gpus", "bytes"}) reader.column(needed);
  std::map<std::pair<std::string, NetworkChoice>, std::pair<System, Fabric>> machines;
  const auto machine_of = [&](const TableReader& row) -> const auto& {
    const std::pair key(row.has("system") ? row.text("system") : request.system,
                        read_network(row, request.network));
    if (!machines.contains(key)) {
      const System system = with_network(load_system(key.first), key.second);
      machines.emplace(key, std::pair(system, Fabric(system)));
    }
    return machines.at(key);
  };
  return answer_table(
      reader, {"predicted_time_us", "predicted_busbw_gbs", "low_80_time_us", "high_80_time_us", "assumption"},
      [&](const TableReader& row) -> RowAnswer {
        const auto& [system, healthy] = machine_of(row);
        CollectiveQuestion question = read_collective_row(row, system);
        if (request.caller() == Caller::engine) question.caller = Caller::engine;
        Fabric fabric = healthy;
        if (!request.faults.empty()) {
          const Job job = place_job(system, question.group, request);
          question.group = job.group;
          fabric = Fabric(system, job.health);
        }
        return [fabric, question]() -> std::vector<std::string> {
          const CollectiveRow timed = time_row(fabric, question);
          return {fmt::format("{:.2f}", timed.cost.time / kMicrosecond),
                  fmt::format("{:.6g}", timed.busbw / kGigabytePerSecond),
                  fmt::format("{:.2f}", timed.interval.low / kMicrosecond),
                  fmt::format("{:.2f}", timed.interval.high / kMicrosecond),
                  std::string(timed.cost.assumption)};
        };
      });
}

std::variant<CollectiveResult, AnsweredTable> collective(const CollectiveRequest& request) {
  if (!request.table.empty())
    return with_unvalidated_marks(answer_collective_table(request.table, request), request.system);
  if (!request.flows.empty())
    return with_unvalidated_marks(simulate_flow_table(request.flows, request), request.system);
  return time_collective(request);
}

}  // namespace racktwin
