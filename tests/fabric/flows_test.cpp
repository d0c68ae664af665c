#include "racktwin/fabric/flows.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/random.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using Rates = std::vector<BytesPerSecond>;
using Flows = std::vector<LinkFlow>;

void expect_ends(const Rates& rates, const Flows& flows, const std::vector<double>& expected,
                 double tolerance = 1e-12) {
  const std::vector<Seconds> ends = simulate_flows(rates, flows);
  for (std::size_t flow = 0; flow < expected.size(); ++flow)
    EXPECT_NEAR(ends[flow].value() / expected[flow], 1, tolerance) << flow;
}

std::string stall_of(const Rates& rates, const Flows& flows) {
  try {
    simulate_flows(rates, flows);
  } catch (const Infeasible& error) {
    return error.what();
  }
  return "finished";
}

TEST(Flows, WhatAHeldBackFlowLeavesGoesToTheOthers) {
  // The first is held to 2 by link 1, so the second has 8 of link 0.
  expect_ends({BytesPerSecond(10), BytesPerSecond(2)}, {{Bytes(20), {{0}, {1}}}, {Bytes(16), {{0}}}},
              {10, 2});
}

TEST(Flows, RatesChangeWhenFlowsBeginAndEnd) {
  // Alone for 1 s, at half rate for 2 s, and alone again.
  expect_ends({BytesPerSecond(10)},
              {{Bytes(40), {{0}}}, {.size = Bytes(10), .route = {{0}}, .start = kSecond}}, {5, 3});
}

TEST(Flows, StripedLinksAddUp) {
  expect_ends({BytesPerSecond(5), BytesPerSecond(5)}, {{Bytes(20), {{0, 0.5}, {1, 0.5}}}}, {2});
}

TEST(Flows, AFlowWithNothingToMoveTakesItsLatency) {
  expect_ends({BytesPerSecond(1)},
              {{Bytes(), {{0}}, kSecond}, {.size = kByte, .route = {}, .latency = kSecond}}, {1, 1});
}

TEST(Flows, AStallNamesItsFlow) {
  EXPECT_TRUE(testing::contains(stall_of({BytesPerSecond()}, {{kByte, {{0}}}}), "flow 0 never ends"));
}

// The textbook method: raise all open rates by the most that any link allows, and close the full links.
std::vector<double> fair_rates(const Rates& rates, const Flows& flows, std::vector<bool> open) {
  std::vector<double> fair(flows.size());
  while (std::ranges::count(open, true) > 0) {
    std::vector<double> used(rates.size());
    std::vector<double> rising(rates.size());
    for (std::size_t flow = 0; flow < flows.size(); ++flow) {
      for (const LinkUse use : flows[flow].route) {
        used[use.link] += fair[flow] * use.share;
        rising[use.link] += open[flow] ? use.share : 0;
      }
    }
    const auto room = [&](int link) { return (rates[link].value() - used[link]) / rising[link]; };
    int full = -1;
    for (int link = 0; link < std::ssize(rates); ++link) {
      if (rising[link] > 0 && (full < 0 || room(link) < room(full))) full = link;
    }
    for (std::size_t flow = 0; flow < flows.size(); ++flow) {
      if (open[flow]) fair[flow] += room(full);
      if (std::ranges::count(flows[flow].route, full, &LinkUse::link) > 0) open[flow] = false;
    }
  }
  return fair;
}

std::vector<double> textbook_ends(const Rates& rates, Flows flows) {
  std::vector<bool> open(flows.size(), true);
  std::vector<double> ends(flows.size());
  for (double now = 0; std::ranges::count(open, true) > 0;) {
    const std::vector<double> fair = fair_rates(rates, flows, open);
    double step = 1e99;
    for (std::size_t flow = 0; flow < flows.size(); ++flow) {
      if (open[flow]) step = std::min(step, flows[flow].size.value() / fair[flow]);
    }
    now += step;
    for (std::size_t flow = 0; flow < flows.size(); ++flow) {
      if (!open[flow]) continue;
      flows[flow].size -= Bytes(fair[flow] * step);
      open[flow] = flows[flow].size > Bytes(1e-12);
      ends[flow] = now;
    }
  }
  return ends;
}

TEST(Flows, AgreeWithTheTextbookMethod) {
  Random random(1, "flows");
  for (int trial = 0; trial < 30; ++trial) {
    Rates rates;
    for (int link = 0; link < 6; ++link) rates.emplace_back(1 + 9 * random.uniform());
    Flows flows;
    for (int flow = 0; flow < 15; ++flow)
      flows.push_back({Bytes(1 + 9 * random.uniform()),
                       {{random.between(0, 2)}, {random.between(3, 5), 0.1 + random.uniform()}}});
    expect_ends(rates, flows, textbook_ends(rates, flows), 1e-3);
  }
}

}  // namespace
}  // namespace racktwin
