#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/core/units.hpp"

namespace racktwin::trace {

inline constexpr int kLongestLength = 100'000'000;

struct Row {
  double time = 0;  // zero or more, in the file's own unit
  int input = 0;
  int output = 0;
  std::string_view blocks;  // packed ids, after the Turn in a file that has them
};

// Seven bits a byte, the low ones first (LEB128).
inline void pack(std::string& bytes, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

inline std::uint64_t unpack(std::string_view& bytes) {
  std::uint64_t number = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
}

// A stable external merge sort by time. Each bufferful is sorted and appended to a temporary file as a run;
// one that follows on from the last run extends it, so a file already in order needs no merging.
class SortedRows {
 public:
  explicit SortedRows(Bytes memory);
  SortedRows(SortedRows&&) noexcept;
  SortedRows& operator=(SortedRows&&) noexcept;
  ~SortedRows();

  void add(const Row& row);
  // Call once, after the last add().
  void finish();

  // One of any number of passes over the finished rows.
  class Cursor {
   public:
    explicit Cursor(const SortedRows& rows);
    // Null at the end. Valid until the next call.
    const Row* next();

   private:
    struct Head {
      std::uint64_t offset = 0;  // of the run's bytes that are not yet in `buffer`
      std::uint64_t end = 0;
      std::string buffer;
      std::size_t used = 0;
      std::uint64_t time_bits = 0;
      Row row;
    };

    void fill(Head& head, std::size_t wanted) const;
    bool advance(Head& head) const;

    const SortedRows* rows_;
    std::vector<Head> heads_;
    std::vector<std::size_t> heap_;
    std::size_t taken_;  // the head whose row was given out last
  };

 private:
  struct Entry {
    double time;
    int input;
    int output;
    std::uint32_t blocks_at;
    std::uint32_t blocks_size;
  };
  class Store;

  void flush(bool is_last);

  std::size_t memory_;
  std::vector<Entry> entries_;
  std::string blocks_;
  std::unique_ptr<Store> store_;
  std::vector<std::uint64_t> run_starts_;
  double last_time_ = 0;
};

}  // namespace racktwin::trace
