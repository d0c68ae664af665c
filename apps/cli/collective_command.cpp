#include <cmath>

#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/collective.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/collective_row.hpp"

namespace racktwin::cli {
namespace {

void print_question(const CollectiveResult& result) {
  const CollectiveRequest& request = result.request;
  const std::string spread = result.domains == 1
                                 ? "in one NVLink domain"
                                 : fmt::format("in {} NVLink domains of up to {}", show_count(result.domains),
                                               result.group.per_domain);
  print(fmt::format("{} on {}: {} GPUs {}, with {} kernels{}\n\n", bold(name_of(request.op)), result.system,
                    show_count(result.group.ranks), spread,
                    request.caller == Caller::nccl ? "NCCL's" : "an engine's",
                    request.faults.empty() ? "" : "; failed: " + join(request.faults, ", ")));
}

// nccl-tests counts the elements of one rank's part, where a buffer has parts.
void print_rows(const CollectiveResult& result) {
  const Collective op = result.request.op;
  const bool has_parts =
      op == Collective::all_gather || op == Collective::reduce_scatter || op == Collective::alltoall;
  const bool reduces = op == Collective::all_reduce || op == Collective::reduce_scatter;
  TextTable table("rrrrrrrrl");
  table.header({"size", "count", "type", "redop", "root", "time", "algbw", "busbw", "algorithm"});
  table.header({"(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)"});
  for (const CollectiveRow& row : result.rows) {
    const double elements =
        std::floor(row.size.value() / sizeof(float) / (has_parts ? result.group.ranks : 1));
    table.row({fmt::format("{:.0f}", row.size.value()), fmt::format("{:.0f}", elements), "float",
               reduces ? "sum" : "none", op == Collective::broadcast ? "0" : "-1",
               fmt::format("{:.2f}", row.cost.time / kMicrosecond),
               fmt::format("{:.2f}", row.algbw / kGigabytePerSecond),
               fmt::format("{:.2f}", row.busbw / kGigabytePerSecond),
               std::string(name_of(row.cost.algorithm))});
  }
  print(table.text());
  print(dim("\nalgbw is size / time. busbw is what a ring would need, so in-switch it can exceed the links' "
            "rate.") +
        "\n");
}

void print_links(const CollectiveResult& result) {
  if (result.busiest_links.empty()) return;
  const CollectiveRow& last = result.rows.back();
  print_heading("Busiest links, at " + show(last.size));
  TextTable table("lrrrr");
  table.header({"link", "carries", "peak", "busy", "others like it"});
  for (const LinkLoad& link : result.busiest_links)
    table.row({link.name, show(link.carried), show(link.rate), show_percent(link.busy() / last.cost.time),
               show_count(link.like_it)});
  print(table.text());
}

class CollectiveCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("OP", "", "all_reduce, all_gather, reduce_scatter, alltoall, broadcast or sendrecv",
              [this](const std::string& value) { op_ = parse_collective(value); });
    flags.add("--bytes", "SIZE[:SIZE]",
              "One rank's whole buffer, or a range that doubles: 4096, 8M:1G, 250MB (default 1M:16G)",
              [this](const std::string& value) { set_sizes(value); });
    flags.add("--algorithm", "NAME", "ring, tree, in_switch, hierarchical or direct (default: the fastest)",
              [this](const std::string& value) { request_.algorithm = parse_algorithm(value); });
    flags.toggle("--engine-kernels",
                 "A serving engine's fused kernels in a CUDA graph, where they beat NCCL's", engine_kernels_);
    flags.text("--table", "FILE.csv",
               "Answer each row: op, gpus, bytes, and perhaps system and gpus_per_domain", table_);
    flags.text("--flows", "FILE.csv",
               "Simulate these transfers together: from, to, bytes, and perhaps start_us", flows_);
    flags.group("Machine");
    declare_system(flags, request_.system);
    declare_budget(flags, request_.budget);
    flags.count("--per-domain", "The job's GPUs in each NVLink domain (default: as many as fit)",
                request_.per_domain, 1, kMostGpus);
    flags.texts("--fail", "PART", "gpu:17, tray:3, switch-tray:2 or link:17.4", request_.faults);
    flags.add("--link-failure", "POLICY", "After a lost link or switch tray: degrade (default) or stop",
              [this](const std::string& value) { request_.link_failure = parse_link_failure(value); });
  }

  Exit run(const Common& common) override {
    if (static_cast<int>(op_.has_value()) + static_cast<int>(!table_.empty()) +
            static_cast<int>(!flows_.empty()) !=
        1)
      throw InputError("give one of OP (such as all_reduce), --table and --flows");
    if (engine_kernels_) request_.caller = Caller::engine;
    if (!op_) common.refuse("goes with OP, not with a file of rows", {"--html"});
    if (!op_) return print_table(answer_file(), common);
    request_.op = *op_;
    const CollectiveResult result = time_collective(request_);
    common.deliver(result, [&] {
      print_question(result);
      print_rows(result);
      print_links(result);
      print_list("Assumptions", result.assumptions);
    });
    return Exit::answered;
  }

 private:
  void set_sizes(const std::string& text) {
    const auto sizes = split(text, ':');
    if (sizes.size() > 2) throw InputError("{} has too many parts; write it like 8M:1G", quote(text));
    request_.first_size = parse_message_size(sizes.front());
    request_.last_size = parse_message_size(sizes.back());
    if (request_.first_size < kByte) throw InputError("a message needs a byte or more; write it like 8M:1G");
    has_sizes_ = true;
  }

  AnsweredTable answer_file() const {
    if (has_sizes_ || request_.per_domain || request_.algorithm)
      throw InputError(
          "--bytes, --per-domain and --algorithm go with OP; a file's rows say these for themselves");
    return table_.empty() ? simulate_flow_table(flows_, request_) : answer_collective_table(table_, request_);
  }

  CollectiveRequest request_;
  std::optional<Collective> op_;
  bool has_sizes_ = false;
  bool engine_kernels_ = false;
  std::string table_;
  std::string flows_;
};

}  // namespace

const CommandEntry kCollectiveCommand = {"collective", "Time a collective, as nccl-tests would",
                                         "racktwin collective all_reduce --gpus 72 --bytes 8M:8G",
                                         make_command<CollectiveCommand>};

}  // namespace racktwin::cli
