#include "racktwin/diagnostics/nccl_log.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <span>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/io/line_reader.hpp"

namespace racktwin {
namespace {

using Words = std::vector<std::string>;
constexpr auto kAbsent = std::string_view::npos;
// The rest of a longer line is not read: no row or header comes near this.
constexpr std::size_t kLongestLine = 1 << 16;
constexpr std::size_t kLargestLog = std::size_t{256} << 20;
constexpr std::int64_t kMostLines = 5'000'000;
constexpr std::size_t kMostRows = 200'000;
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

// A colon ends a launcher's prefix, which may touch the first number.
Words words_of(std::string_view text) {
  constexpr std::string_view kGaps = " \t:|";
  Words words;
  for (std::size_t first = text.find_first_not_of(kGaps); first != kAbsent;) {
    const std::size_t end = text.find_first_of(kGaps, first);
    words.emplace_back(text.substr(first, end - first));
    first = text.find_first_not_of(kGaps, end);
  }
  return words;
}

std::optional<double> number_in(std::string word) {
  std::ranges::replace(word, ',', '.');
  double number = 0;
  const auto [rest, status] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (status != std::errc() || rest != word.data() + word.size() || !std::isfinite(number))
    return std::nullopt;
  return number;
}

bool is_whole(std::string_view word) {
  return !word.empty() && word.size() < 19 && word.find_first_not_of("0123456789") == kAbsent;
}

// The whole number that follows `label`, up to `most`.
std::optional<int> number_after(const Words& words, std::string_view label, int most) {
  const auto place = std::ranges::find(words, label);
  if (words.end() - place < 2 || !is_whole(place[1]) || std::stod(place[1]) > most) return std::nullopt;
  return std::stoi(place[1]);
}

bool is_type(std::string_view word) {
  return std::ranges::any_of(
      std::array{"float", "half", "double", "bfloat", "int", "uint", "char", "f8e", "fp8"},
      [&](std::string_view type) { return word.starts_with(type); });
}

bool is_result(const std::string& word) {
  return word == "N/A" || number_in(word);
}

// A row opens with its size, its count and its type.
Words::const_iterator find_row(const Words& words) {
  for (auto first = words.begin(); words.end() - first >= 3; ++first) {
    if (is_whole(first[0]) && is_whole(first[1]) && is_type(first[2])) return first;
  }
  return words.end();
}

// size count type [redop] [root] time algbw busbw #wrong, and the last four again in place. Before 2022 the
// place of #wrong held the largest rounding error, which is far below 1.
std::optional<NcclRow> parse_row(const Words& words) {
  NcclRow row{.size = Bytes(std::stod(words[0])), .type = words[2]};
  std::span<const std::string> rest = std::span(words).subspan(3);
  if (!rest.empty() && !is_result(rest[0])) {
    row.reduction = rest[0];
    rest = rest.subspan(1);
  }
  const bool fourth_is_a_rate =
      rest.size() > 3 && rest[3].find_first_of(".,") != kAbsent && !holds(rest[3], "e");
  if (!rest.empty() && (rest[0] == "-1" || (is_whole(rest[0]) && fourth_is_a_rate))) {
    row.root = rest[0] == "-1" ? -1 : 0;
    rest = rest.subspan(1);
  }
  const auto value = [&](std::size_t at) { return at < rest.size() ? number_in(rest[at]).value_or(-1) : -1; };
  if (value(0) < 1e-3 || value(0) > 1e12 || value(1) < 0 || value(2) < 0) return std::nullopt;
  row.algbw_gbs = value(1);
  row.busbw_gbs = value(2);
  // The first version gave milliseconds.
  const double in_microseconds = row.size / (value(0) * kMicrosecond) / kGigabytePerSecond;
  row.time =
      value(0) * (std::abs(row.algbw_gbs * 1000 / in_microseconds - 1) < 0.1 ? kMillisecond : kMicrosecond);
  for (const std::size_t at : {3, 7}) row.wrong += value(at) >= 1 ? value(at) : 0;
  if (value(3) < 0) {
    row.checked = ResultsChecked::neither;
  } else if (rest.size() > 7 && rest[7] == "N/A") {
    row.checked = ResultsChecked::out_of_place;
  }
  return row;
}

class Parser {
 public:
  void read(const std::string& line) {
    const Words words = words_of(line);
    if (const std::size_t message = std::min(line.find("NCCL INFO"), line.find("NCCL WARN"));
        message != kAbsent) {
      read_message(std::string_view(line).substr(0, message), words);
    } else if (!read_row(words)) {
      read_header(line, words);
      read_links(line, words);
    }
  }

  // The limit that the log has passed, if any.
  std::string_view excess() const {
    if (rows_ > kMostRows) return "200,000 rows";
    if (log_.runs.size() > kMostRuns) return "10,000 runs";
    return log_.gpus.size() > kMostListedGpus ? "200,000 GPUs" : "";
  }

  NcclLog finish() && {
    end_run();
    std::erase_if(log_.gpus, [](const GpuLinks& gpu) { return gpu.gbs.empty(); });
    return std::move(log_);
  }

 private:
  // NCCL writes "host:pid:thread [device] NCCL INFO ..." wherever the test has got to, even inside a row.
  void read_message(std::string_view before, const Words& words) {
    constexpr std::size_t kOwnWords = 3;
    if (const auto ranks = number_after(words, "nranks", kMostGpus); ranks && !is_over_)
      run_.stated_ranks = std::max(run_.stated_ranks, *ranks);
    Words cut = words_of(before);
    if (cut.size() <= kOwnWords + 1) return;
    cut.resize(cut.size() - kOwnWords);
    cut.back().resize(std::min(cut.back().size(), cut.back().find_first_not_of("-0123456789.")));
    if (cut.back().empty()) cut.pop_back();
    read_row(cut);
  }

  bool read_row(const Words& words) {
    if (const auto first = find_row(words); first != words.end()) {
      end_row();
      if (is_over_) end_run();
      row_.assign(first, words.end());
      ++rows_;
      return true;
    }
    // What is left of a row that a message broke: four or eight results, after any prefix.
    const auto results = std::ranges::find_if_not(words.rbegin(), words.rend(), is_result).base();
    const std::ptrdiff_t count = (words.end() - results) / 4 * 4;
    if (row_.empty() || row_.size() > 9 || count == 0) return false;
    row_.insert(row_.end(), words.end() - count, words.end());
    return true;
  }

  void read_header(std::string_view line, const Words& words) {
    const bool opens = holds(line, "Collective test starting") || holds(line, "nThread");
    if (opens && (!row_.empty() || !run_.rows.empty())) end_run();
    if (holds(line, "Avg bus bandwidth")) is_over_ = true;
    const bool is_miscounted = holds(line, "Out of bounds values") && holds(line, "FAILED");
    const bool has_crashed =
        holds(line, "Test NCCL failure") || holds(line, "Test CUDA failure") || holds(line, "Test timeout");
    if ((is_miscounted || has_crashed) && run_.failure.empty()) run_.failure = trim(line);
    for (const std::string& word : words) {
      if (!word.ends_with("_perf") || holds(line, "concluded")) continue;
      if (is_over_) end_run();
      run_.program = word.substr(word.find_last_of('/') + 1);
    }
    if (const auto rank = number_after(words, "Rank", kMostGpus - 1); rank && holds(line, "device")) {
      if (is_over_) end_run();
      run_.stated_ranks = std::max(run_.stated_ranks, *rank + 1);
      run_.device = trim(line.substr(line.find_last_of(']') + 1));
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
    if (const auto row = row_.empty() ? std::nullopt : parse_row(row_)) run_.rows.push_back(*row);
    row_.clear();
  }

  void end_run() {
    end_row();
    if (!run_.rows.empty()) log_.runs.push_back(std::move(run_));
    run_ = {};
    is_over_ = false;
  }

  NcclLog log_;
  NcclRun run_;
  std::size_t rows_ = 0;  // of all runs
  bool is_over_ = false;  // the run has printed its summary
  Words row_;             // the last row, which may go on in a later line
  std::map<std::string, std::size_t> current_gpu_;
};

}  // namespace

NcclLog read_nccl_log(const std::string& path) {
  Parser parser;
  LineReader lines(path);
  std::size_t bytes = 0;
  while (const auto line = lines.next()) {
    bytes += line->size();
    if (bytes > kLargestLog || lines.line_number() > kMostLines) {
      throw InputError("{} is over 256 MiB or 5 million lines; split it, or drop its NCCL INFO lines",
                       lines.name());
    }
    parser.read(plain_text(line->substr(0, kLongestLine)));
    if (const std::string_view excess = parser.excess(); !excess.empty())
      throw InputError("{}:{}: the log has over {}; split it", lines.name(), lines.line_number(), excess);
  }
  NcclLog log = std::move(parser).finish();
  if (log.runs.empty() && log.gpus.empty()) {
    throw InputError(
        "{}: no rows of results; give the output of an nccl-tests program or of `nvidia-smi nvlink -s`",
        lines.name());
  }
  for (std::size_t run = 0; run < log.runs.size(); ++run)
    log.runs[run].name = log.runs.size() == 1 ? path : fmt::format("{}, run {}", path, run + 1);
  return log;
}

}  // namespace racktwin
