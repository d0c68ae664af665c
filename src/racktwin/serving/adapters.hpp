#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "racktwin/workload/arrival.hpp"

namespace racktwin {

inline constexpr int kMostAdapters = 100'000;
inline constexpr int kNoAdapter = -1;

// LoRA adapters of one rank. Every request names one, and a session keeps to its own.
struct AdapterOptions {
  int count = 0;
  int rank = 16;
  double skew = 1;           // the k-th most popular is asked for in proportion to 1 / k^skew
  std::optional<int> slots;  // in HBM, and so in one batch

  friend bool operator==(const AdapterOptions&, const AdapterOptions&) = default;
};

class AdapterPopularity {
 public:
  explicit AdapterPopularity(const AdapterOptions& options);

  // Draws the adapter of the n-th request or of its session, and makes the prompt's cache that adapter's own.
  int assign(Arrival& arrival, std::int64_t number) const;
  // The different ones that so many requests are expected to name.
  double among(double requests) const;

 private:
  std::vector<double> cumulative_;
  std::vector<double> among_doublings_;
};

// One rank's room for adapters. Those that no running request uses make way, the least recently used first.
class AdapterSlots {
 public:
  explicit AdapterSlots(int slots = 0) : slots_(slots) {}

  bool has_room_for(int adapter) const;
  // True if it had to be loaded.
  bool take(int adapter);
  void release(int adapter);

 private:
  struct Slot {
    int adapter = kNoAdapter;
    int users = 0;
    std::int64_t last_use = 0;
  };

  std::vector<Slot> slots_;
  std::int64_t uses_ = 0;
};

}  // namespace racktwin
