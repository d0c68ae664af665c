#include "racktwin/workload/trace/sorted_rows.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::trace {
namespace {

constexpr std::size_t kReadSize = 1 << 15;
constexpr std::size_t kLongestRowHead = 40;  // four packed numbers
constexpr std::size_t kNone = -1;

}  // namespace

// Bytes in a nameless temporary file, or in memory if they all come at once.
class SortedRows::Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store() {
    if (file_ >= 0) close(file_);
  }

  std::uint64_t size() const { return size_; }

  void append(std::string bytes, bool is_last) {
    size_ += bytes.size();
    if (is_last && file_ < 0) {
      memory_ = std::move(bytes);
      return;
    }
    if (file_ < 0) open();
    for (std::string_view rest = bytes; !rest.empty();)
      rest.remove_prefix(checked(write(file_, rest.data(), rest.size())));
  }

  void read(std::uint64_t offset, char* into, std::size_t size) const {
    if (file_ < 0) {
      memory_.copy(into, size, offset);
      return;
    }
    for (std::size_t done = 0; done < size;) {
      done += checked(pread(file_, into + done, size - done, static_cast<off_t>(offset + done)));
    }
  }

 private:
  void open() {
    const char* const chosen = std::getenv("TMPDIR");
    folder_ = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
    std::string path = folder_ + "/racktwin-XXXXXX";
    file_ = mkstemp(path.data());
    if (file_ < 0) fail();
    unlink(path.c_str());
  }

  std::size_t checked(ssize_t moved) const {
    if (moved == 0 || (moved < 0 && errno != EINTR)) fail();
    return std::max<ssize_t>(moved, 0);
  }

  [[noreturn]] void fail() const {
    throw InputError("cannot keep a long trace in {}: {}; set TMPDIR to a folder with room", quote(folder_),
                     std::strerror(errno));
  }

  std::string memory_;
  std::string folder_;
  int file_ = -1;
  std::uint64_t size_ = 0;
};

SortedRows::SortedRows(Bytes memory)
    : memory_(static_cast<std::size_t>(std::clamp(memory, kByte, kGibibyte) / kByte)),
      store_(std::make_unique<Store>()) {}
SortedRows::SortedRows(SortedRows&&) noexcept = default;
SortedRows& SortedRows::operator=(SortedRows&&) noexcept = default;
SortedRows::~SortedRows() = default;

void SortedRows::add(const Row& row) {
  entries_.push_back({row.time, row.input, row.output, static_cast<std::uint32_t>(blocks_.size()),
                      static_cast<std::uint32_t>(row.blocks.size())});
  blocks_ += row.blocks;
  if (entries_.size() * sizeof(Entry) + blocks_.size() >= memory_) flush(false);
}

void SortedRows::finish() {
  flush(true);
  entries_.shrink_to_fit();
  blocks_.shrink_to_fit();
}

void SortedRows::flush(bool is_last) {
  if (entries_.empty()) return;
  if (!std::ranges::is_sorted(entries_, {}, &Entry::time))
    std::ranges::stable_sort(entries_, {}, &Entry::time);
  if (run_starts_.empty() || entries_.front().time < last_time_) {
    run_starts_.push_back(store_->size());
    last_time_ = 0;
  }
  std::string bytes;
  for (const Entry& entry : entries_) {
    // Times that are close have close bit patterns.
    pack(bytes, std::bit_cast<std::uint64_t>(entry.time) - std::bit_cast<std::uint64_t>(last_time_));
    pack(bytes, entry.input);
    pack(bytes, entry.output);
    pack(bytes, entry.blocks_size);
    if (entry.blocks_size > 0) bytes.append(blocks_, entry.blocks_at, entry.blocks_size);
    last_time_ = entry.time;
  }
  store_->append(std::move(bytes), is_last);
  entries_.clear();
  blocks_.clear();
}

SortedRows::Cursor::Cursor(const SortedRows& rows)
    : rows_(&rows), heads_(rows.run_starts_.size()), taken_(kNone) {
  for (std::size_t run = 0; run < heads_.size(); ++run) {
    heads_[run].offset = rows.run_starts_[run];
    heads_[run].end = run + 1 < heads_.size() ? rows.run_starts_[run + 1] : rows.store_->size();
    if (advance(heads_[run])) heap_.push_back(run);
  }
  // A sorted list is a heap.
  std::ranges::stable_sort(heap_, {}, [&](std::size_t run) { return heads_[run].row.time; });
}

void SortedRows::Cursor::fill(Head& head, std::size_t wanted) const {
  if (head.buffer.size() - head.used >= wanted || head.offset == head.end) return;
  head.buffer.erase(0, std::exchange(head.used, 0));
  const std::size_t kept = head.buffer.size();
  const auto size = std::min<std::uint64_t>(std::max(wanted, kReadSize), head.end - head.offset);
  head.buffer.resize(kept + size);
  rows_->store_->read(head.offset, head.buffer.data() + kept, size);
  head.offset += size;
}

bool SortedRows::Cursor::advance(Head& head) const {
  fill(head, kLongestRowHead);
  std::string_view bytes = std::string_view(head.buffer).substr(head.used);
  if (bytes.empty()) return false;
  head.time_bits += unpack(bytes);
  head.row.time = std::bit_cast<double>(head.time_bits);
  head.row.input = static_cast<int>(unpack(bytes));
  head.row.output = static_cast<int>(unpack(bytes));
  const std::size_t blocks_size = unpack(bytes);
  head.used = head.buffer.size() - bytes.size();
  fill(head, blocks_size);
  head.row.blocks = std::string_view(head.buffer).substr(head.used, blocks_size);
  head.used += blocks_size;
  return true;
}

const Row* SortedRows::Cursor::next() {
  const auto is_later = [&](std::size_t a, std::size_t b) {
    return std::tie(heads_[a].row.time, a) > std::tie(heads_[b].row.time, b);
  };
  if (taken_ != kNone && advance(heads_[taken_])) {
    if (heap_.empty() || is_later(heap_.front(), taken_)) return &heads_[taken_].row;
    heap_.push_back(taken_);
    std::ranges::push_heap(heap_, is_later);
  }
  if (heap_.empty()) return nullptr;
  std::ranges::pop_heap(heap_, is_later);
  taken_ = heap_.back();
  heap_.pop_back();
  return &heads_[taken_].row;
}

}  // namespace racktwin::trace
