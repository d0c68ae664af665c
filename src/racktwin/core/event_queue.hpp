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
    if (!(step + static_cast<double>(nanoseconds_) < kTwoCenturies)) {
      throw InputError(
          "this run would last over 200 years of simulated time; check the rates, lengths and times");
    }
    return Instant(nanoseconds_ + static_cast<std::int64_t>(step));
  }
  constexpr Seconds operator-(Instant earlier) const {
    return Seconds(static_cast<double>(nanoseconds_ - earlier.nanoseconds_) * 1e-9);
  }
  friend constexpr auto operator<=>(Instant, Instant) = default;

 private:
  constexpr explicit Instant(std::int64_t nanoseconds) : nanoseconds_(nanoseconds) {}

  std::int64_t nanoseconds_ = 0;
};

// Events in a total order: by time, then by when they were scheduled.
template <typename Event>
class EventQueue {
 public:
  bool empty() const { return heap_.empty(); }
  Instant next_time() const { return heap_.front().time; }

  void schedule(Instant time, const Event& event) {
    heap_.push_back({time, scheduled_++, event});
    std::push_heap(heap_.begin(), heap_.end(), Later());
  }

  Event take() {
    std::pop_heap(heap_.begin(), heap_.end(), Later());
    const Event event = heap_.back().event;
    heap_.pop_back();
    return event;
  }

 private:
  struct Entry {
    Instant time;
    std::uint64_t sequence;
    Event event;
  };
  struct Later {
    bool operator()(const Entry& a, const Entry& b) const {
      return a.time != b.time ? a.time > b.time : a.sequence > b.sequence;
    }
  };

  std::vector<Entry> heap_;
  std::uint64_t scheduled_ = 0;
};

}  // namespace racktwin
