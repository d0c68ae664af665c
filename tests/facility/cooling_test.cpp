#include <cmath>

#include "racktwin/facility/heat_plant.hpp"
#include "racktwin/facility/rack_state.hpp"
#include "racktwin/facility/rack_thermal.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

// Lenovo's table for 135 kW, 90% of it to liquid. The rack's figures come from the 35 C column alone.
TEST(CoolingLoop, PredictsTheOtherColumnsOfLenovosTable) {
  const System system = load_system("gb300-nvl72");
  struct Column {
    double supply, flow, drop;
  };
  for (const Column column : {Column{25, 59, 15.9}, {30, 71, 22.1}, {40, 119, 58.6}, {45, 177, 126.9}}) {
    const CoolingLoop loop = cooling_loop(system, rack_design(system), {column.supply}, Watts(121'500));
    EXPECT_NEAR(loop.wanted_flow / kLitrePerMinute, column.flow, 0.02 * column.flow);
    EXPECT_NEAR(loop.pressure_drop(loop.wanted_flow) / kKilopascal, column.drop, 0.06 * column.drop);
  }
}

TEST(CoolingLoop, TheExchangerObeysTheLogMeanTemperatureDifference) {
  for (const double cold_rate : {2000.0, 5000.0, 9000.0}) {
    const double effectiveness = counterflow_effectiveness(7000, 4000, cold_rate);
    const double heat = effectiveness * std::min(4000.0, cold_rate) * 30;
    const double hot_end = 30 - heat / cold_rate;
    const double cold_end = 30 - heat / 4000;
    EXPECT_NEAR(heat, 7000 * (hot_end - cold_end) / std::log(hot_end / cold_end), 1e-6);
    EXPECT_NEAR(counterflow_conductance(effectiveness, 4000, cold_rate), 7000, 1e-6);
  }
  EXPECT_DOUBLE_EQ(counterflow_effectiveness(3000, 1000, 1000), 0.75);
}

TEST(CoolingLoop, TheCduMeetsItsOwnRating) {
  const System system = load_system("gb200-nvl72");
  CoolingLoop loop = cooling_loop(system, rack_design(system), {35}, Watts(121'000));
  EXPECT_NEAR(loop.least_approach(Watts(121'000), kLitrePerMinute * 120).value(), 4, 0.02);
  loop.liquid.reference_flow = kLitrePerMinute * 120;
  loop.liquid.reference_drop = kKilopascal * 115;
  EXPECT_NEAR(loop.most_flow(1) / kLitrePerMinute, 120, 1e-9);
}

TEST(RackState, IsWhereTheTransientEndsUp) {
  const System system = load_system("gb200-nvl72");
  const RackDesign design = rack_design(system);
  const CoolingLoop loop =
      cooling_loop(system, design, {30}, rack_power(system, design, Watts(1200)).to_liquid);
  const RackState steady = settle_rack(system, design, loop, {}, Watts(900));
  RackThermal rack(system, design, Watts(200), Temperature{30});
  rack.advance(kHour, Watts(900));
  EXPECT_NEAR(rack.gpu().celsius, steady.gpu.celsius, 1e-3);
  EXPECT_NEAR(rack.coolant_return().celsius, steady.coolant_return.celsius, 1e-3);
}

TEST(RackState, HotAirThrottlesAnAirCooledRack) {
  const System system = load_system("hgx-h100");
  const RackState state = settle_rack(system, rack_design(system), std::nullopt, {45}, Watts(700));
  EXPECT_EQ(state.condition, RackCondition::throttled);
  EXPECT_NEAR(state.gpu_power.value(), (87.3 - 45) / 0.07, 10);
}

TEST(Air, MatchesPsychrometricTables) {
  EXPECT_NEAR(dew_point({25}, 0.5).celsius, 13.9, 0.1);
  EXPECT_NEAR(wet_bulb({{20}, 0.5}).celsius, 13.7, 0.1);
}

TEST(HeatPlant, ChillsOnlyWhatTheCoolerCannotReach) {
  const ItLoad load{.to_liquid = Watts(1e6)};
  HeatPlant plant{.water_supply = {30}, .distribution_loss = 0};
  EXPECT_EQ(plant_draw(plant, load, {{20}}).chillers, Watts());
  EXPECT_NEAR(plant_draw(plant, load, {{25}}).chillers.value(), 0.5e6 / chiller_cop({30}, {25}), 1e-6);
  EXPECT_NEAR(chiller_cop({7}, {35}), 2.8, 0.05);
  plant.cooler = Cooler::evaporative;
  EXPECT_EQ(plant_draw(plant, load, {{20}}).water, Flow());
  const PlantDraw wet = plant_draw(plant, load, {{30}, 0.3});
  EXPECT_EQ(wet.chillers, Watts());
  EXPECT_NEAR(wet.litres_per_kwh(), 1.25 * 3600 / 2440, 1e-6);
}

TEST(HeatPlant, ReadsWeatherInEitherScale) {
  const testing::ScratchFolder folder;
  const auto hours = read_weather(
      folder.write("us.csv",
                   "Hour;Dry bulb F;Relative humidity percent\r\n1;86;40\r\n2;32;\r\n3;\u22124;12,5 %\r\n"),
      0.9);
  ASSERT_EQ(hours.size(), 3);
  EXPECT_NEAR(hours[0].dry_bulb.celsius, 30, 1e-9);
  EXPECT_EQ(hours[0].humidity, 0.4);
  EXPECT_EQ(hours[1].humidity, 0.9);
  EXPECT_NEAR(hours[2].dry_bulb.celsius, -20, 1e-9);
  EXPECT_EQ(hours[2].humidity, 0.125);
  EXPECT_TRUE(
      testing::refuses([&] { read_weather(folder.write("dry.csv", "timestamp,dry_bulb_c\n1,20\n"), {}); },
                       "set outdoors.humidity"));
  EXPECT_TRUE(testing::refuses(
      [&] { read_weather(folder.write("slip.csv", "hour,dry_bulb_c\n1,20\n2,86\n"), 0.5); }, "slip.csv:3"));
}

}  // namespace
}  // namespace racktwin
