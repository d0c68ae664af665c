#include "racktwin/api/collective.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "racktwin/api/output.hpp"
#include "racktwin/core/arithmetic.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/collective_row.hpp"
#include "racktwin/fabric/traffic.hpp"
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
  const TransferCost cost = answer(fabric, question);
  const BytesPerSecond algbw = cost.time > Seconds() ? question.size / cost.time : BytesPerSecond();
  return {question.size, cost, algbw, algbw * bus_factor(question.op, question.group.ranks)};
}

std::vector<LinkLoad> find_busiest_links(const System& system, const Job& job, Collective op,
                                         const CollectiveRow& row) {
  const Algorithm algorithm = row.cost.algorithm;
  const bool has_many_peers = (algorithm == Algorithm::direct && op != Collective::sendrecv) ||
                              (algorithm == Algorithm::tree && op != Collective::all_reduce);
  if (job.group.ranks > (has_many_peers ? kMostRanksForPairs : kMostRanksListed)) return {};
  return Topology(system, job.health)
      .busiest_links(collective_traffic(op, algorithm, row.size, job.places), kLinksShown);
}

}  // namespace

CollectiveResult time_collective(const CollectiveRequest& request) {
  if (request.algorithm && request.caller == Caller::engine)
    throw InputError("--algorithm picks among NCCL's, and --engine-kernels leaves NCCL; give one");
  const System system = load_system(request.system);
  const int gpus = request.budget.on(system).value_or(kDefaultBudget);
  const GroupSpan asked =
      with_origin("--per-domain", [&] { return span_on(system, gpus, request.per_domain); });
  const Job job = place_job(system, asked, request);
  const Fabric fabric(system, job.health);
  CollectiveResult result{.request = request,
                          .system = system.name,
                          .group = job.group,
                          .domains = static_cast<int>(job.places.size())};
  if (job.group.ranks < gpus)
    result.assumptions.push_back(
        fmt::format("the job starts again on the {} of its {} GPUs that work", job.group.ranks, gpus));
  for (Bytes size = request.first_size; size <= request.last_size; size = std::max(kByte, 2 * size)) {
    const CollectiveQuestion question{request.op, size, job.group, request.caller, request.algorithm};
    result.rows.push_back(with_origin("--algorithm", [&] { return time_row(fabric, question); }));
    const std::string assumption(result.rows.back().cost.assumption);
    if (!assumption.empty() && std::ranges::count(result.assumptions, assumption) == 0)
      result.assumptions.push_back(assumption);
  }
  if (result.rows.empty()) throw InputError("--bytes: the first size is above the last; write it like 8M:1G");
  result.busiest_links = find_busiest_links(system, job, request.op, result.rows.back());
  return result;
}

std::string to_json(const CollectiveResult& result) {
  ResultJson rows = ResultJson::array();
  for (const CollectiveRow& row : result.rows) {
    rows.push_back({{"bytes", whole_bytes(row.size)},
                    {"time_us", rounded(row.cost.time / kMicrosecond)},
                    {"algbw_bytes_per_s", rounded(row.algbw.value())},
                    {"busbw_bytes_per_s", rounded(row.busbw.value())},
                    {"algorithm", name_of(row.cost.algorithm)},
                    {"latency_us", rounded(row.cost.latency / kMicrosecond)},
                    {"wire_bound_us", rounded(row.cost.wire_bound / kMicrosecond)}});
  }
  ResultJson links = ResultJson::array();
  for (const LinkLoad& link : result.busiest_links) {
    links.push_back({{"name", link.name},
                     {"carried_bytes", rounded(link.carried.value())},
                     {"peak_bytes_per_s", rounded(link.rate.value())},
                     {"busy_ratio", rounded(link.busy() / result.rows.back().cost.time)},
                     {"others_like_it", link.like_it}});
  }
  return json_document({{"system", result.system},
                        {"op", name_of(result.request.op)},
                        {"gpus", result.group.ranks},
                        {"gpus_per_domain", result.group.per_domain},
                        {"domains", result.domains},
                        {"kernels", result.request.caller == Caller::nccl ? "nccl" : "engine"},
                        {"faults", result.request.faults},
                        {"rows", rows},
                        {"busiest_links", links},
                        {"assumptions", result.assumptions}});
}

AnsweredTable answer_collective_table(const std::string& path, const CollectiveRequest& request) {
  TableReader reader(path, collective_columns());
  for (const char* needed : {"op", "gpus", "bytes"}) reader.column(needed);
  std::map<std::string, std::pair<System, Fabric>> machines;
  const auto machine_named = [&](const std::string& name) -> const auto& {
    if (!machines.contains(name)) {
      const System system = load_system(name);
      machines.emplace(name, std::pair(system, Fabric(system)));
    }
    return machines.at(name);
  };
  return answer_table(reader, {"predicted_time_us", "predicted_busbw_gbs"},
                      [&](const TableReader& row) -> RowAnswer {
                        const auto& [system, healthy] =
                            machine_named(row.has("system") ? row.text("system") : request.system);
                        CollectiveQuestion question = read_collective_row(row, system);
                        if (request.caller == Caller::engine) question.caller = Caller::engine;
                        Fabric fabric = healthy;
                        if (!request.faults.empty()) {
                          const Job job = place_job(system, question.group, request);
                          question.group = job.group;
                          fabric = Fabric(system, job.health);
                        }
                        return [fabric, question]() -> std::vector<std::string> {
                          const CollectiveRow timed = time_row(fabric, question);
                          return {fmt::format("{:.2f}", timed.cost.time / kMicrosecond),
                                  fmt::format("{:.6g}", timed.busbw / kGigabytePerSecond)};
                        };
                      });
}

}  // namespace racktwin
