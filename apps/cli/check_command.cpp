#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/check.hpp"
#include "racktwin/fabric/collective_names.hpp"

namespace racktwin::cli {
namespace {

void print_rows(const Checked& log) {
  const auto gbs = [&](const CheckedRow& row, std::optional<Seconds> time) {
    const auto rate = bus_bandwidth(log, row, time);
    return rate ? fmt::format("{:.1f}", *rate / kGigabytePerSecond) : "";
  };
  TextTable table("rrrrrr");
  table.header({"size (B)", "time (us)", "expected", "busbw (GB/s)", "expected", "speed"});
  for (const CheckedRow& row : log.rows) {
    if (!row.is_judged()) continue;
    table.row({fmt::format("{:.0f}", row.measured.size.value()),
               fmt::format("{:.1f}", row.measured.time / kMicrosecond),
               fmt::format("{:.1f}", row.expected.value_or(Seconds()) / kMicrosecond),
               gbs(row, row.measured.time), gbs(row, row.expected), show_percent(row.speed())});
  }
  if (log.speed) print("\n" + table.text());
}

void print_suspects(std::string_view title, const std::vector<Suspect>& suspects, bool with_fit) {
  std::vector<std::string> lines;
  for (const Suspect& each : suspects) {
    lines.push_back(fmt::format("{} (leaves {}{})", each.cause, show_percent(each.speed),
                                !with_fit || each.fits ? "" : ", which does not fit"));
    if (each.fits && with_fit) lines.back() += ": " + each.next_step;
  }
  print_list(title, lines);
}

void print_log(const Checked& log) {
  print(fmt::format("{}: {}\n", log.name, bold(name_of(log.verdict))));
  if (log.op && log.group) {
    print(fmt::format("{} on {} GPUs{}\n", name_of(*log.op), log.group->ranks,
                      log.system.empty()
                          ? ""
                          : fmt::format(" of {}, {} in each domain", log.system, log.group->per_domain)));
  }
  print(log.reason + "\n");
  print_rows(log);
  print_list("Links", log.dead_links);
  print_suspects("Suspects, the likeliest first", log.suspects, true);
  print_suspects("Not ruled out (--baseline and `nvidia-smi nvlink -s` are sharper)", log.not_ruled_out,
                 false);
  print_list("Notes", log.notes);
}

class CheckCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags
        .texts("LOG", "", "Output of nccl-tests or of `nvidia-smi nvlink -s`; - for standard input",
               request_.logs)
        .required = true;
    flags.text("--baseline", "LOG", "A healthy run of the same test, to compare with in place of the model",
               request_.baseline);
    flags.add("--tolerance", "SHARE",
              "The loss of speed that passes (default 15%; 30% across domains; 4% between logs)",
              [this](const std::string& value) { request_.tolerance = parse_fraction(value); });
    flags.group("The run, where its log does not say");
    flags.text("--system", "NAME", "A name from `racktwin list` or a TOML file", request_.system);
    flags.add("--op", "OP", "The operation, such as all_reduce",
              [this](const std::string& value) { request_.op = parse_collective(value); });
    flags.count("--gpus", "The number of ranks", request_.gpus, 2, kMostGpus);
    flags.count("--per-domain", "The ranks in each NVLink domain", request_.per_domain, 1, kMostGpus);
  }

  Exit run(const Common& common) override {
    const CheckResult result = check_logs(request_);
    common.deliver(result, [&] {
      for (const Checked& log : result.logs) {
        if (&log != &result.logs.front()) print("\n");
        print_log(log);
      }
    });
    return result.verdict() == Verdict::fail ? Exit::answer_is_no : Exit::answered;
  }

 private:
  CheckRequest request_;
};

}  // namespace

const CommandEntry kCheckCommand = {"check", "Judge a real rack by its nccl-tests log",
                                    "racktwin check all_reduce.log --baseline last_month.log",
                                    make_command<CheckCommand>};

}  // namespace racktwin::cli
