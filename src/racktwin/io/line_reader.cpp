#include "racktwin/io/line_reader.hpp"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

constexpr unsigned kChunk = 1 << 17;
constexpr std::size_t kLongestLine = std::size_t{64} << 20;
// Real traces and logs pack to a thirtieth at best, and gzip's limit is a thousandth.
constexpr std::int64_t kMostUnpacking = 200;
constexpr std::int64_t kAlwaysUnpacked = 16 << 20;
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

struct CloseGzip {
  void operator()(gzFile file) const { gzclose(file); }
};

}  // namespace

struct LineReader::Source {
  enum class Encoding { unknown, utf8, utf16_little, utf16_big };

  std::unique_ptr<gzFile_s, CloseGzip> file;
  Encoding encoding = Encoding::unknown;
  std::size_t blank_bytes = 0;  // of the latest reads

  std::string read(const std::string& name, unsigned size) const {
    std::string bytes(size, '\0');
    const int got = gzread(file.get(), bytes.data(), size);
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO)
      throw InputError("cannot read {}: {}; check the path", quote(name), std::strerror(errno));
    if (got < 0 || (got == 0 && status != Z_OK)) {
      throw InputError("{} is a damaged or cut-short gzip file; fetch it again", quote(name));
    }
    // A pipe has no offset.
    if (const std::int64_t packed = gzoffset(file.get());
        packed >= 0 && gzdirect(file.get()) == 0 &&
        gztell(file.get()) > kAlwaysUnpacked + kMostUnpacking * packed) {
      throw InputError("{} unpacks to over {} times its size; if that is right, unpack it first", quote(name),
                       kMostUnpacking);
    }
    bytes.resize(got);
    return bytes;
  }

  void detect_encoding(std::string& bytes, const std::string& name) {
    encoding = bytes.starts_with("\xFF\xFE")   ? Encoding::utf16_little
               : bytes.starts_with("\xFE\xFF") ? Encoding::utf16_big
                                               : Encoding::utf8;
    if (encoding != Encoding::utf8) {
      bytes.erase(0, 2);
    } else if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("PAR1") ||
               bytes.starts_with("\x28\xB5\x2F\xFD") || bytes.find('\0') < 256) {
      throw InputError("{} is not a text file; unpack it, or save it as CSV or plain text", quote(name));
    }
  }

  std::string read_utf8(const std::string& name) {
    std::string bytes = read(name, kChunk);
    if (encoding == Encoding::unknown) detect_encoding(bytes, name);
    if (encoding == Encoding::utf8 || bytes.size() < 2) return bytes;
    const bool big_endian = encoding == Encoding::utf16_big;
    const bool ends_in_half_a_pair = (bytes[bytes.size() - (big_endian ? 2 : 1)] & 0xFC) == 0xD8;
    if (ends_in_half_a_pair) bytes += read(name, 2);
    return utf8_from_utf16(bytes, big_endian);
  }
};

LineReader::LineReader(const std::string& path)
    : source_(std::make_unique<Source>()), name_(path == "-" ? "standard input" : path) {
  source_->file.reset(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"));
  if (!source_->file)
    throw InputError("cannot read {}: {}; check the path", quote(path), std::strerror(errno));
  gzbuffer(source_->file.get(), kChunk);
}

LineReader::LineReader(LineReader&&) noexcept = default;
LineReader& LineReader::operator=(LineReader&&) noexcept = default;
LineReader::~LineReader() = default;

bool LineReader::refill() {
  check_interrupt();
  buffer_.erase(0, std::exchange(unread_, 0));
  if (buffer_.size() > kLongestLine) {
    throw InputError("{}:{}: this line is over 64 MiB; is it the right file?", name_, line_number_ + 1);
  }
  const std::string more = source_->read_utf8(name_);
  source_->blank_bytes = trim(more).empty() ? source_->blank_bytes + more.size() : 0;
  if (source_->blank_bytes > kLongestBlank)
    throw InputError("{} has over 16 MiB of blank lines; is it the right file?", name_);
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
  if (line_.starts_with("\xEF\xBB\xBF")) line_.remove_prefix(3);
  ++line_number_;
  return line_;
}

}  // namespace racktwin
