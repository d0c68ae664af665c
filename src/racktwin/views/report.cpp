#include "racktwin/views/report.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "racktwin/core/arithmetic.hpp"

namespace racktwin {
namespace {

constexpr std::string_view kBold = "\x1b[1m";
constexpr std::string_view kDim = "\x1b[2m";
constexpr std::string_view kPlain = "\x1b[0m";

// In characters: UTF-8 continuation bytes take no room.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string bold(std::string_view text) {
  return fmt::format("{}{}{}", kBold, text, kPlain);
}

std::string dim(std::string_view text) {
  return fmt::format("{}{}{}", kDim, text, kPlain);
}

std::string unstyled(std::string text) {
  std::size_t kept = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view next = std::string_view(text).substr(at, kPlain.size());
    if (next == kBold || next == kDim || next == kPlain) {
      at += next.size();
    } else {
      text[kept++] = text[at++];
    }
  }
  text.resize(kept);
  return text;
}

std::string sparkline(const std::vector<double>& values) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::size_t kWidest = 60;
  const double peak = std::ranges::max(values);
  const std::size_t joined = divide_up(values.size(), kWidest);
  std::string bars;
  for (std::size_t at = 0; at < values.size(); at += joined) {
    const double value =
        std::ranges::max(std::span(values).subspan(at, std::min(joined, values.size() - at)));
    bars += kBars[peak > 0 ? std::lround(value / peak * (kBars.size() - 1)) : 0];
  }
  return bars;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", show_count(count), noun, count == 1 ? "" : "s");
}

void Report::heading(std::string_view title) {
  format("\n{}\n", bold(title));
}

void Report::list(std::string_view title, const std::vector<std::string>& items) {
  if (items.empty()) return;
  heading(title);
  for (const std::string& item : items) format("  - {}\n", item);
}

void TextTable::header(std::vector<std::string> cells) {
  row(std::move(cells));
  header_rows_ = rows_.size();
}

void TextTable::row(std::vector<std::string> cells) {
  cells.resize(alignment_.size());
  rows_.push_back(std::move(cells));
}

std::string TextTable::text() const {
  std::vector<std::size_t> widths(alignment_.size());
  for (const auto& cells : rows_) {
    for (std::size_t at = 0; at < cells.size(); ++at) widths[at] = std::max(widths[at], width_of(cells[at]));
  }
  std::string text;
  for (std::size_t index = 0; index < rows_.size(); ++index) {
    std::string line;
    for (std::size_t at = 0; at < widths.size(); ++at) {
      if (widths[at] == 0) continue;
      const std::string& cell = rows_[index][at];
      const std::string padding(widths[at] - width_of(cell), ' ');
      line += "  ";
      line += alignment_[at] == 'r' ? padding + cell : cell + padding;
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += (index < header_rows_ ? dim(line) : line) + '\n';
  }
  return text;
}

}  // namespace racktwin
