#include "racktwin/calibration/collective_samples.hpp"

#include <map>
#include <tuple>

#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/exchange_forms.hpp"

namespace racktwin {
namespace {

using Samples = std::vector<TransferSample>;

constexpr int kLargestCount = 1 << 30;
// Engines give DeepEP's normal kernels 20 multiprocessors or more, and no step has more tokens than this.
constexpr int kFewestMultiprocessors = 20;
constexpr int kMostTokens = 16'384;

class Systems {
 public:
  const System& of(const TableReader& row) {
    const std::string& name = row.text("system");
    if (!loaded_.contains(name)) loaded_.emplace(name, load_system(name));
    return loaded_.at(name);
  }

 private:
  std::map<std::string, System> loaded_;
};

TableReader open_table(const std::string& path) {
  return {path, {"system", "engine", "op", "gpus"}};
}

std::string width_fold(int ranks) {
  return fmt::format("{} ranks", ranks);
}

// With the scales that travel beside the values.
Bytes token_bytes(const std::string& format, double hidden) {
  if (format == "nvfp4") return Bytes(hidden * (0.5 + 1.0 / 16));
  if (format == "fp8" || format == "mxfp8") return Bytes(hidden * (1 + 1.0 / 32));
  return Bytes(hidden * 2);
}

// A sweep's name opens with its publisher. All of one operator's clusters count as one site, as they share
// their design and their tuning: OKE is Oracle's, and "pedia" ran on Google's machines.
std::string operator_of(const std::string& sweep) {
  std::string publisher = sweep.substr(0, sweep.find('-'));
  if (publisher == "oke") return "oci";
  if (publisher == "pedia") return "gcp";
  return publisher;
}

// Of the kernels that one benchmark tried for a message, an engine would use the fastest.
void add_collectives(const std::string& folder, Systems& systems, Samples& samples) {
  std::map<std::tuple<std::string, Collective, int, Bytes>, TransferSample> fastest;
  for (TableReader row = open_table(folder + "/collectives.csv"); row.next();) {
    const CollectiveQuestion question = read_collective_row(row, systems.of(row));
    const auto time = measured_time(row, question);
    if (!time) continue;
    TransferSample sample{row.text("system"), question, *time,
                          question.group.crosses_domains() ? kPlainAcross : kPlainInside, row.text("run")};
    if (question.caller == Caller::nccl) {
      sample.site = operator_of(row.text("run"));
      sample.network = read_network(row);
      samples.push_back(sample);
      continue;
    }
    sample.slice = "custom kernels in a CUDA graph";
    sample.fold = width_fold(question.group.ranks);
    const auto [kept, is_first] =
        fastest.try_emplace({sample.system, question.op, question.group.ranks, question.size}, sample);
    if (sample.measured < kept->second.measured) kept->second = sample;
  }
  for (const auto& [key, sample] : fastest) samples.push_back(sample);
}

TransferSample kernel_collective(const TableReader& row, Caller caller, const char* slice) {
  const int ranks = row.count("num_gpus", 2, kLargestCount);
  const CollectiveQuestion question{.op = parse_collective(row.text("op_name")),
                                    .size = Bytes(2 * row.number("message_size")),
                                    .group = {ranks, ranks},
                                    .caller = caller};
  return {row.text("system"), question, row.number("time_us") * kMicrosecond, slice, width_fold(ranks)};
}

void add_kernel_collectives(const std::string& folder, Samples& samples) {
  for (TableReader row = open_table(folder + "/kernels/nccl.csv.gz"); row.next();) {
    if (row.text("nccl_dtype") == "half")
      samples.push_back(kernel_collective(row, Caller::nccl, "NCCL kernels, 2 to 8 GPUs"));
  }
  for (TableReader row = open_table(folder + "/kernels/fused_all_reduce.csv.gz"); row.next();) {
    if (!row.text("backend").ends_with("eager"))
      samples.push_back(kernel_collective(row, Caller::engine, kFusedAllReduce));
  }
}

// Results come back in 16 bits, whatever the format of the dispatch. The rows that quantise them are left
// out.
void add_nvlink_exchanges(const std::string& folder, Samples& samples) {
  std::map<std::tuple<std::string, int, int>, Seconds> prepare;
  const auto shape = [](const TableReader& row) {
    return std::tuple(row.text("moe_dtype"), row.count("moe_ep_size", 2, kLargestCount),
                      row.count("num_tokens", 1, kLargestCount));
  };
  const std::string path = folder + "/kernels/moe_all_to_all.csv.gz";
  for (TableReader row = open_table(path); row.next();) {
    if (row.text("op_name") == "alltoall_prepare") prepare[shape(row)] = row.number("time_us") * kMicrosecond;
  }
  for (TableReader row = open_table(path); row.next();) {
    const bool dispatches = row.text("op_name") == "alltoall_dispatch";
    if (!dispatches && row.text("op_name") != "alltoall_combine") continue;
    const bool two_sided = row.text("kernel_source") == "NVLinkTwoSided";
    const auto [format, ranks, tokens] = shape(row);
    const ExpertExchange exchange{
        .group = {ranks, ranks},
        .tokens = 1.0 * tokens,
        .bytes_per_token = token_bytes(dispatches ? format : "bf16", row.number("hidden_size")),
        .top_k = row.count("topk", 1, kLargestCount),
        .library = two_sided ? ExchangeLibrary::two_sided : ExchangeLibrary::one_sided,
        .spread_routing = true};
    const Seconds prepared = two_sided && dispatches ? prepare[shape(row)] : Seconds();
    samples.push_back({row.text("system"),
                       ExchangeQuestion{exchange, dispatches ? Direction::dispatch : Direction::combine},
                       prepared + row.number("time_us") * kMicrosecond,
                       two_sided ? kTwoSidedExchange : kOneSidedExchange, width_fold(ranks)});
  }
}

// A row without a time gives a bandwidth, which counts a token once for each rank that it reaches, its own
// included; across domains, once for each domain.
void add_published_exchanges(const std::string& folder, Systems& systems, Samples& samples) {
  for (TableReader row = open_table(folder + "/moe_alltoall.csv"); row.next();) {
    const GroupSpan group = span_on(systems.of(row), row.count("gpus", 2, kLargestCount), std::nullopt);
    const bool is_timed = row.has("time_us");
    const ExpertExchange exchange{
        .group = group,
        .tokens = row.number("tokens_per_gpu"),
        .bytes_per_token = token_bytes(row.text("dtype"), row.number("hidden")),
        .top_k = row.count("top_k", 1, kLargestCount),
        .library = is_timed ? ExchangeLibrary::one_sided : ExchangeLibrary::deepep_normal,
        .spread_routing = is_timed};
    const ExchangeQuestion question{exchange,
                                    row.text("op") == "dispatch" ? Direction::dispatch : Direction::combine};
    const auto add = [&](Seconds time, const char* slice) {
      samples.push_back({row.text("system"), question, time, slice, width_fold(group.ranks)});
    };
    const auto time_to_reach = [&](int places) {
      return exchange.tokens * places_reached(places, exchange.top_k) * exchange.bytes_per_token /
             (row.number("algbw_gbs") * kGigabytePerSecond);
    };
    if (is_timed) {
      add(row.number("time_us") * kMicrosecond, kOneSidedExchange);
    } else if (group.crosses_domains() && row.text("timed") == "api" && row.number("sms") >= 8) {
      add(time_to_reach(group.ranks / group.per_domain), "expert exchange, across domains");
    } else if (row.text("library") == "deepep" && row.number("sms") == 24) {
      add(time_to_reach(group.ranks), "expert exchange, DeepEP normal");
    }
  }
}

// These ran on one tray, and dispatched FP8.
void add_deepep(const std::string& folder, ExchangeLibrary mode, Systems& systems, Samples& samples) {
  const bool is_normal = mode == ExchangeLibrary::deepep_normal;
  const std::string path =
      fmt::format("{}/kernels/deepep_{}.csv.gz", folder, is_normal ? "normal" : "low_latency");
  for (TableReader row = open_table(path); row.next();) {
    if (is_normal &&
        (row.number("dispatch_sms") < kFewestMultiprocessors || row.number("num_token") > kMostTokens))
      continue;
    const int ranks = systems.of(row).tray.gpus;
    for (const Direction direction : {Direction::dispatch, Direction::combine}) {
      const ExpertExchange exchange{
          .group = {ranks, ranks},
          .tokens = row.number("num_token"),
          .bytes_per_token =
              token_bytes(direction == Direction::dispatch ? "fp8" : "bf16", row.number("hidden_size")),
          .top_k = row.count("num_topk", 1, kLargestCount),
          .library = mode};
      const std::string column = fmt::format("{}_{}_us", kDirectionNames[static_cast<std::size_t>(direction)],
                                             is_normal ? "transmit" : "avg_t");
      samples.push_back({row.text("system"), ExchangeQuestion{exchange, direction},
                         row.number(column) * kMicrosecond,
                         is_normal ? "expert exchange, DeepEP normal" : "expert exchange, DeepEP low latency",
                         "hidden " + row.text("hidden_size")});
    }
  }
}

}  // namespace

std::vector<TransferSample> load_transfer_samples(const std::string& measurements_folder) {
  Systems systems;
  Samples samples;
  add_collectives(measurements_folder, systems, samples);
  add_kernel_collectives(measurements_folder, samples);
  add_nvlink_exchanges(measurements_folder, samples);
  add_published_exchanges(measurements_folder, systems, samples);
  add_deepep(measurements_folder, ExchangeLibrary::deepep_low_latency, systems, samples);
  add_deepep(measurements_folder, ExchangeLibrary::deepep_normal, systems, samples);
  std::erase_if(samples, [](const TransferSample& sample) { return sample.measured <= Seconds(); });
  return samples;
}

System system_of(const TransferSample& sample) {
  return with_network(load_system(sample.system), sample.network);
}

TransferCost predict(const Fabric& fabric, const TransferSample& sample) {
  if (const auto* collective = std::get_if<CollectiveQuestion>(&sample.question))
    return answer(fabric, *collective);
  const auto& [exchange, direction] = std::get<ExchangeQuestion>(sample.question);
  return direction == Direction::dispatch ? fabric.dispatch(exchange) : fabric.combine(exchange);
}

}  // namespace racktwin
