#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/units.hpp"

namespace racktwin {

// A point in simulated time: whole nanoseconds from the start.
class Instant {
 public:
  constexpr Instant() = default;

  Instant operator+(Seconds delay) const {
    constexpr double kTwoCenturies = 6.3e18;
    const double step = delay.value() * 1e9 + 0.5;
    if (!(step + static_cast<double>(nanoseconds_) < kTwoCenturies)) refuse();
    return Instant(nanoseconds_ + static_cast<std::int64_t>(step));
  }
  constexpr Seconds operator-(Instant earlier) const {
    return Seconds(static_cast<double>(nanoseconds_ - earlier.nanoseconds_) * 1e-9);
  }
  friend constexpr auto operator<=>(Instant, Instant) = default;

 private:
  template <typename Event>
  friend class EventQueue;

  constexpr explicit Instant(std::int64_t nanoseconds) : nanoseconds_(nanoseconds) {}
  [[noreturn, gnu::cold]] static void refuse() {
    throw InputError(
        "this run would last over 200 years of simulated time; check the rates, lengths and times");
  }

  std::int64_t nanoseconds_ = 0;
};

// Events in a total order: by time, then by when they were scheduled.
template <typename Event>
class EventQueue {
 public:
  bool empty() const { return heap_.empty(); }
  Instant next_time() const { return Instant(static_cast<std::int64_t>(heap_.front().order >> 64)); }

  void schedule(Instant time, const Event& event) {
    heap_.push_back({static_cast<Order>(time.nanoseconds_) << 64 | scheduled_++, event});
    std::push_heap(heap_.begin(), heap_.end());
  }

  Event take() {
    std::pop_heap(heap_.begin(), heap_.end());
    const Event event = heap_.back().event;
    heap_.pop_back();
    return event;
  }

 private:
  // As one number, the time and the sequence compare without a branch.
  using Order = __int128_t;
  struct Entry {
    Order order;
    Event event;

    bool operator<(const Entry& other) const { return order > other.order; }
  };

  std::vector<Entry> heap_;
  std::uint64_t scheduled_ = 0;
};

}  // namespace racktwin
