#include "racktwin/core/histogram.hpp"

#include <cmath>

#include "racktwin/core/event_queue.hpp"
#include "racktwin/core/random.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

TEST(Histogram, MatchesTheExponentialDistribution) {
  Random random(1, "test");
  Histogram times;
  for (int draw = 0; draw < 200'000; ++draw) times.add(Seconds(random.exponential()));
  EXPECT_NEAR(times.mean().value(), 1, 0.01);
  for (const double share : {0.1, 0.5, 0.9, 0.99})
    EXPECT_NEAR(times.quantile(share).value() / -std::log(1 - share), 1, 0.02);
}

TEST(Histogram, GivesARepeatedValueExactly) {
  Histogram times;
  times.add(Seconds(0.0123), 99);
  times.add(Seconds(0));
  EXPECT_DOUBLE_EQ(times.quantile(0.5).value(), 0.0123);
  EXPECT_DOUBLE_EQ(times.quantile(0.005).value(), 0);
}

TEST(EventQueue, OrdersByTimeAndThenBySchedulingOrder) {
  EventQueue<char> events;
  for (const char late : {'b', 'c', 'd'}) events.schedule(Instant() + 2 * kNanosecond, late);
  events.schedule(Instant() + kNanosecond, 'a');
  std::string order;
  while (!events.empty()) order += events.take();
  EXPECT_EQ(order, "abcd");
  EXPECT_TRUE(testing::refuses([] { Instant() + Seconds(1e12); }, "200 years"));
}

}  // namespace
}  // namespace racktwin
