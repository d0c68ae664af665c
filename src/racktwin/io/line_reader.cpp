#include "racktwin/io/line_reader.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kLongestLine = std::size_t{64} << 20;
constexpr std::size_t kLongestBlank = std::size_t{16} << 20;

// Searches a short stretch at a time, as a file may hold only one of the two marks.
std::size_t find_line_end(std::string_view text, std::size_t from) {
  constexpr std::size_t kStretch = 512;
  for (; from < text.size(); from += kStretch) {
    const std::string_view stretch = text.substr(from, kStretch);
    const std::size_t feed = stretch.find('\n');
    const std::size_t end = std::min(feed, stretch.substr(0, feed).find('\r'));
    if (end != std::string_view::npos) return from + end;
  }
  return text.size();
}

// Workbooks, archives and Parquet files all open with such bytes.
bool looks_binary(std::string_view opening) {
  return std::ranges::any_of(opening.substr(0, 256), [](unsigned char byte) { return byte < '\a'; });
}

}  // namespace

bool LineReader::refill() {
  check_interrupt();
  buffer_.erase(0, std::exchange(unread_, 0));
  if (buffer_.size() > kLongestLine) {
    throw InputError("{}:{}: this line is over 64 MiB; is it the right file?", name(), line_number_ + 1);
  }
  const std::string more = text_.read();
  if (line_number_ == 0 && buffer_.empty() && looks_binary(more))
    throw InputError("{} is not a text file; unpack it, or save it as CSV or plain text", quote(name()));
  blank_bytes_ = trim(more).empty() ? blank_bytes_ + more.size() : 0;
  if (blank_bytes_ > kLongestBlank)
    throw InputError("{} has over 16 MiB of blank lines; is it the right file?", name());
  buffer_ += more;
  return !more.empty();
}

std::optional<std::string_view> LineReader::next() {
  if (std::exchange(repeat_, false)) return line_;
  if (std::exchange(after_return_, false) && (unread_ < buffer_.size() || refill()) &&
      buffer_[unread_] == '\n') {
    ++unread_;
  }
  std::size_t length = 0;
  do {
    length = find_line_end(std::string_view(buffer_).substr(unread_), length);
  } while (unread_ + length == buffer_.size() && refill());
  if (unread_ == buffer_.size()) return std::nullopt;
  line_ = std::string_view(buffer_).substr(unread_, length);
  unread_ += length;
  if (unread_ < buffer_.size()) after_return_ = buffer_[unread_++] == '\r';
  // On any line, since files are joined end to end.
  if (line_.starts_with(kByteOrderMark)) line_.remove_prefix(kByteOrderMark.size());
  ++line_number_;
  return line_;
}

}  // namespace racktwin
