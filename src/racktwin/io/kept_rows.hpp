#pragma once

#include "racktwin/io/table_reader.hpp"

namespace racktwin {

// The limits of a table that is held in memory whole.
class KeptRows {
 public:
  // Throws if this row is one too many.
  void add(const TableReader& row) {
    constexpr int kMostRows = 100'000;
    constexpr std::size_t kMostBytes = std::size_t{256} << 20;
    for (const std::string& cell : row.cells()) bytes_ += sizeof(std::string) + cell.size();
    if (++rows_ > kMostRows) throw InputError("{}: the table has over 100,000 rows; split it", row.where());
    if (bytes_ > kMostBytes)
      throw InputError("{}: the table takes over 256 MiB; split it, or drop columns", row.where());
  }

 private:
  int rows_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace racktwin
