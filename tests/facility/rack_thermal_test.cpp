#include "racktwin/facility/rack_thermal.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "racktwin/facility/gpu_power.hpp"

namespace racktwin {
namespace {

double imbalance(const HeatLedger& ledger) {
  return std::abs((ledger.to_air + ledger.to_water + ledger.stored) / ledger.wall - 1);
}

TEST(RackThermal, StaysInItsSteadyStateForAYearOnEverySystem) {
  for (const std::string& name : system_names()) {
    const System system = load_system(name);
    RackThermal rack(system, rack_design(system), system.gpu.max_power);
    const Temperature start = rack.gpu();
    rack.advance(8760 * kHour, system.gpu.max_power);
    EXPECT_NEAR(rack.gpu().celsius, start.celsius, 1e-3) << name;
    EXPECT_GT(start.celsius, 60) << name;
    EXPECT_EQ(rack.clock(), 1) << name;
    EXPECT_LT(imbalance(rack.ledger()), 1e-6) << name;
  }
}

TEST(RackThermal, AStepInPowerIsAFirstOrderLag) {
  const System system = load_system("hgx-h100");
  RackThermal rack(system, rack_design(system), Watts(100), Temperature{20});
  rack.advance(Seconds(70), Watts(700));  // one time constant: 0.07 K/W x 1,000 J/K
  EXPECT_NEAR(rack.gpu().celsius, 20 + 0.07 * (700 - 600 / std::exp(1)), 1e-6);
  EXPECT_LT(imbalance(rack.ledger()), 1e-9);
}

TEST(RackThermal, OnePumpIsEnough) {
  const System system = load_system("gb200-nvl72");
  RackThermal rack(system, rack_design(system), Watts(1200));
  rack.advance(kHour, Watts(1200), {.failed_pumps = 1});
  EXPECT_EQ(rack.clock(), 1);
  EXPECT_NEAR(rack.coolant_return().celsius, 55.4, 0.1);
}

TEST(RackThermal, WithoutCoolingItThrottlesThenShutsDownAndConservesEnergy) {
  const System system = load_system("gb200-nvl72");
  for (const CoolingState cooling :
       {CoolingState{.failed_pumps = 2}, {.cdu_failed = true}, {.facility_water_lost = true}}) {
    RackThermal rack(system, rack_design(system), Watts(1200));
    int throttled = 0;
    for (int second = 0; second < 3600 && !rack.is_shut_down(); ++second) {
      throttled += rack.clock() < 1 ? 1 : 0;
      rack.advance(kSecond, gpu_power(system.gpu, {1, 0.7, 0.4}, rack.clock()), cooling);
      ASSERT_LT(imbalance(rack.ledger()), 1e-9);
    }
    EXPECT_GT(throttled, 2);
    EXPECT_EQ(rack.clock(), 0);
    EXPECT_FALSE(rack.restart());
    rack.advance(Seconds(600), Watts(1200));
    EXPECT_TRUE(rack.restart());
    EXPECT_LT(imbalance(rack.ledger()), 1e-6);
  }
}

}  // namespace
}  // namespace racktwin
