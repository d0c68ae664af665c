#include "racktwin/diagnostics/nccl_log.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"
#include "racktwin/diagnostics/nccl_failures.hpp"
#include "racktwin/diagnostics/nccl_json.hpp"
#include "racktwin/diagnostics/nccl_row.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/io/line_reader.hpp"

namespace racktwin {
namespace {

constexpr auto kAbsent = std::string_view::npos;
// The rest of a longer line is not read: no row or header comes near this.
constexpr std::size_t kLongestLine = 1 << 16;
constexpr std::size_t kLargestLog = std::size_t{256} << 20;
constexpr std::int64_t kMostLines = 5'000'000;
constexpr std::size_t kMostRuns = 10'000;
constexpr std::size_t kMostListedGpus = 200'000;

bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != kAbsent;
}

// Without a terminal's colour codes, and with plain spaces for those that web pages put in.
std::string plain_text(std::string_view line) {
  static const Regex colours(R"(\e\[[0-9;]*.?)");
  return plain_marks(colours.replace(line, ""));
}

// Empty if there is none.
std::string word_after(const Words& words, std::string_view label) {
  const auto place = std::ranges::find(words, label);
  return words.end() - place < 2 ? "" : place[1];
}

// The whole number that follows `label`, up to `most`.
std::optional<int> number_after(const Words& words, std::string_view label, int most) {
  const std::string word = word_after(words, label);
  if (!is_whole(word) || std::stod(word) > most) return std::nullopt;
  return std::stoi(word);
}

// minBytes 8 maxBytes 1024 step: 2(factor)
std::optional<PromisedSizes> promise_in(const Words& words) {
  const std::string step = word_after(words, "step");
  const auto least = number_in(word_after(words, "minBytes"));
  const auto most = number_in(word_after(words, "maxBytes"));
  const auto by = number_in(step.substr(0, step.find('(')));
  if (!least || !most || !by || *least < 1 || *by < 1) return std::nullopt;
  const bool multiplies = holds(step, "factor");
  if (multiplies && *by < 2) return std::nullopt;
  return PromisedSizes{Bytes(*least), Bytes(*most), Bytes(multiplies ? 0 : *by), multiplies ? *by : 1};
}

class Parser {
 public:
  void read(std::string_view line) {
    static const Regex message(R"((:\d{1,9}:\d{1,9} \[-?\d{1,9}\] (\S{1,200} )?)?NCCL (INFO|WARN))");
    ++lines_;
    // NCCL and the launcher write wherever the test has got to, even inside a row.
    const std::size_t own = message.find(line, 0).first;
    const std::string_view text = line.substr(0, own);
    const std::size_t failure = find_failure(text);
    const bool is_row = read_row(text.substr(0, failure));
    if (own < line.size()) read_message(line, is_row ? "" : text);
    if (failure < text.size()) {
      add_failure(run_.failures, text);
    } else if (!is_row && own == line.size()) {
      const Words words = words_of(line);
      read_header(line, words);
      read_links(line, words);
    }
    if (holds(text, "Out of bounds values") || holds(text, "Avg bus bandwidth")) is_over_ = true;
  }

  // The limit that the log has passed, if any.
  std::string_view excess() const {
    if (lines_ > kMostLines) return "5 million lines";
    if (rows_ > kMostRows) return "200,000 rows";
    if (log_.runs.size() > kMostRuns) return "10,000 runs";
    return log_.gpus.size() > kMostListedGpus ? "200,000 GPUs" : "";
  }

  NcclLog finish() && {
    end_run();
    // `nvidia-smi -L` names GPUs in the same form. One that never gets a link, where others do, has none.
    std::set<std::string> linked;
    for (const GpuLinks& gpu : log_.gpus) {
      if (!gpu.gbs.empty()) linked.insert(gpu.name);
    }
    std::erase_if(log_.gpus, [&](const GpuLinks& gpu) {
      return gpu.gbs.empty() && (linked.empty() || linked.contains(gpu.name));
    });
    return std::move(log_);
  }

 private:
  // A message opens with its host, as in node0:60:109 [0] NCCL INFO.
  void read_message(std::string_view line, std::string_view opening) {
    if (is_over_) return;
    if (holds(line, "NCCL WARN")) run_.warning = trim(line);
    if (!holds(line, "nranks")) return;
    run_.stated_ranks =
        std::max(run_.stated_ranks, number_after(words_of(line), "nranks", kMostGpus).value_or(0));
    const std::string_view host = opening.substr(opening.find_last_of(" \t:]") + 1);
    if (!host.empty() && std::ssize(run_.speakers) < run_.stated_ranks) run_.speakers.emplace(host);
  }

  bool read_row(std::string_view text) {
    auto opened = RowText::open(text);
    if (!opened) return row_ && !is_over_ && row_->extend(text);
    end_row();
    if (is_over_) end_run();
    row_ = std::move(opened);
    ++rows_;
    return true;
  }

  bool has_results() const { return is_over_ || row_ || !run_.rows.empty(); }

  void read_header(std::string_view line, const Words& words) {
    const bool is_title = holds(line, "Collective test starting") || holds(line, "nccl-tests version");
    const bool has_options = holds(line, "nThread");
    const auto rank = holds(line, "device") ? number_after(words, "Rank", kMostGpus - 1) : std::nullopt;
    const bool has_columns = holds(line, "algbw") && holds(line, "redop");
    if (is_title || has_options ? has_results() || has_options_ : (rank || has_columns) && has_results())
      end_run();
    has_begun_ |= is_title || has_options || rank;
    has_options_ |= has_options;
    if (has_options) run_.promised = promise_in(words);
    if (holds(line, "Reducing maxBytes") && run_.promised)
      run_.promised->most = Bytes(number_in(word_after(words, "to")).value_or(0));
    if (rank) read_rank(*rank, line, words);
    read_version(line, words);
    for (const std::string& word : words) {
      const std::string name = word.substr(word.find_last_of('/') + 1);
      const std::size_t end = name.find("_perf");
      if (end == kAbsent || holds(line, "concluded")) continue;
      if (const std::string tail = name.substr(end); tail == "_perf" || tail == "_perf_mpi")
        (has_results() ? next_program_ : run_.program) = name.substr(0, end) + "_perf";
    }
  }

  // Rank 0 Group 0 Pid 35 on node0 device 0 [0x51] NVIDIA GB200. Each group runs the test by itself.
  void read_rank(int rank, std::string_view line, const Words& words) {
    const std::string group = word_after(words, "Group");
    if (run_.hosts.empty()) group_ = group;
    is_split_ |= group != group_;
    if (group == group_) run_.hosts[rank] = word_after(words, "on");
    run_.stated_ranks = std::max(run_.stated_ranks, rank + 1);
    if (const std::size_t address = line.find(']', line.rfind("device")); address != kAbsent)
      run_.device = trim(line.substr(address + 1));
  }

  // "NCCL version 2.28.7+cuda13.0", or "nccl-library=22807".
  void read_version(std::string_view line, const Words& words) {
    constexpr std::string_view kLabel = "nccl-library=";
    if (has_results()) return;
    if (holds(line, "NCCL version")) run_.nccl_version = word_after(words, "version");
    for (const std::string& word : words) {
      if (!word.starts_with(kLabel) || !is_whole(word.substr(kLabel.size()))) continue;
      const std::int64_t code = std::stoll(word.substr(kLabel.size()));
      run_.nccl_version = fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
    }
  }

  // A parallel shell interleaves its hosts' lines, so each prefix has a GPU of its own under way.
  void read_links(std::string_view line, const Words& words) {
    const auto host_before = [&](std::string_view label) {
      return std::string(trim(line.substr(0, line.find(label))));
    };
    if (const auto gpu = number_after(words, "GPU", kMostGpus);
        gpu && holds(line, fmt::format("GPU {}:", *gpu))) {
      const std::string host = host_before("GPU ");
      const std::string_view device = line.substr(line.find(':', line.find("GPU ")) + 1);
      current_gpu_[host] = log_.gpus.size();
      log_.gpus.push_back({.name = std::string(trim(fmt::format("{} GPU {}", host, *gpu))),
                           .device = std::string(trim(device.substr(0, device.find('('))))});
      return;
    }
    const std::string lower = lower_case(line);
    const bool is_inactive = holds(lower, "inactive");
    const bool are_all = holds(lower, "all links are inactive");
    const auto link = are_all ? 0 : number_after(words, "Link", kMostLinksPerGpu - 1);
    if (!link) return;
    const auto gpu = current_gpu_.find(host_before(are_all ? "NVML" : "Link"));
    const auto rate = words.back() == "GB/s" ? number_in(words.end()[-2]) : std::nullopt;
    if (gpu == current_gpu_.end() || (!rate && !is_inactive)) return;
    auto& rates = log_.gpus[gpu->second].gbs;
    rates.resize(std::max<std::size_t>(rates.size(), *link + 1));
    rates[*link] = rate.value_or(0);
  }

  void end_row() {
    if (!row_) return;
    if (const auto row = row_->parse()) {
      run_.rows.push_back(*row);
    } else {
      run_.broken_rows.push_back(row_->size());
    }
    row_.reset();
  }

  void end_run() {
    end_row();
    run_.lacks_footer = !is_over_;
    if (is_split_) run_.stated_ranks = static_cast<int>(run_.hosts.size());
    if (has_begun_ || !run_.rows.empty() || !run_.failures.empty()) log_.runs.push_back(std::move(run_));
    run_ = {.program = std::exchange(next_program_, "")};
    has_begun_ = has_options_ = is_over_ = is_split_ = false;
  }

  NcclLog log_;
  NcclRun run_;
  std::int64_t lines_ = 0;
  std::size_t rows_ = 0;  // of all runs
  bool has_begun_ = false, has_options_ = false;
  bool is_over_ = false;  // the run has printed its footer
  std::string group_;     // rank 0's
  bool is_split_ = false;
  std::string next_program_;    // named after this run's results, as in the next command
  std::optional<RowText> row_;  // the last, which may go on in a later line
  std::map<std::string, std::size_t> current_gpu_;
};

}  // namespace

NcclLog read_nccl_log(const std::string& path) {
  Parser parser;
  LineReader lines(path);
  const auto read = [&](std::string_view line) {
    parser.read(plain_text(line.substr(0, kLongestLine)));
    if (const std::string_view excess = parser.excess(); !excess.empty())
      throw InputError("{}:{}: the log has over {}; split it", lines.name(), lines.line_number(), excess);
  };
  std::string json;
  bool is_text = false;
  std::size_t bytes = 0;
  while (const auto line = lines.next()) {
    bytes += line->size();
    if (bytes > kLargestLog || lines.line_number() > kMostLines) {
      throw InputError("{} is over 256 MiB or 5 million lines; split it, or drop its NCCL INFO lines",
                       lines.name());
    }
    if (!is_text && json.empty()) {
      const std::string_view opening = trim(*line);
      if (opening.empty() || opening.starts_with("```") || opening.starts_with("//")) continue;
      is_text = !opening.starts_with('{');
    }
    if (is_text) {
      read(*line);
    } else {
      json.append(*line).push_back('\n');
    }
  }
  transcribe_nccl_json(json, read);
  NcclLog log = std::move(parser).finish();
  if (log.runs.empty() && log.gpus.empty()) {
    throw InputError(
        "{}: no rows of results; give the output of an nccl-tests program or of `nvidia-smi nvlink -s`",
        lines.name());
  }
  for (std::size_t at = 0; at < log.runs.size(); ++at) {
    NcclRun& run = log.runs[at];
    run.name = log.runs.size() == 1 ? path : fmt::format("{}, run {}", path, at + 1);
    if (run.promised) run.promised->hides_cap = !is_text;
  }
  return log;
}

}  // namespace racktwin
