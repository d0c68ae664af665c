#include "racktwin/commands/fleet.hpp"

#include <cmath>
#include <set>

#include "racktwin/commands/estimate.hpp"
#include "racktwin/commands/fleet_bill.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/views/json.hpp"
#include "racktwin/views/serving.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::kSanitized;

// Answers are short, so that each search is.
constexpr const char* kTop = R"(format = 1
model = "llama-3.1-8b"
isl = 4000
osl = 16
ttft = "1s"
tpot = "30ms"
max_pp = 1
)";

std::string service(const std::string& name, double rate, const std::string& more = "") {
  return fmt::format("[[service]]\nname = \"{}\"\nrequest_rate = \"{}/s\"\n{}\n", name, rate, more);
}

FleetResult fleet_of(const std::string& text, FleetRequest request = {}) {
  const testing::ScratchFolder folder;
  request.path = folder.write("fleet.toml", kTop + text);
  return plan_fleet(request);
}

template <typename Request>
Request request_of(const Arguments& argv) {
  Request request;
  Schema schema;
  declare(schema, request);
  std::vector<Given> options = {{"MODEL", argv[1]}};
  for (std::size_t at = 2; at < argv.size(); ++at) {
    const std::string& flag = argv[at];
    options.push_back({flag, schema.find(flag)->is_switch() ? "true" : argv[++at]});
  }
  schema.read(options);
  return request;
}

// What holds of every fleet.
void expect_sound(const FleetResult& result) {
  const Json json = to_json(result);
  std::set<int> seated;
  if (result.failure && !result.failure->is_example)
    seated.insert(result.failure->gpus.begin(), result.failure->gpus.end());
  double own = json["idle_usd_per_hour"], billed = 0;
  EXPECT_GE(own, 0);
  for (std::size_t at = 0; at < result.services.size(); ++at) {
    const Json& each = json["services"][at];
    EXPECT_EQ(each["gpu_ids"].size(), each["gpus"].get<std::size_t>());
    for (const int gpu : each["gpu_ids"])
      EXPECT_TRUE(seated.insert(gpu).second && gpu < json["gpus_paid"]) << gpu;
    for (const Json& worker : each["seats"]) {
      const auto first = result.place_of(worker["gpu_ids"].front()),
                 last = result.place_of(worker["gpu_ids"].back());
      const System& system = result.racks[first.kind].system;
      EXPECT_EQ(first.rack, last.rack);
      EXPECT_EQ(first.tray / system.nvlink.compute_trays, last.tray / system.nvlink.compute_trays);
    }
    own += each["usd_per_hour"].get<double>();
    const double bill = each["bill"]["usd_per_hour"];
    billed += bill;
    double tenants = each["tenants"].empty() ? bill : 0;
    for (const Json& tenant : each["tenants"]) tenants += tenant["bill"]["usd_per_hour"].get<double>();
    EXPECT_NEAR(tenants, bill, 1e-5);
    if (const std::optional<PlanReport>& report = result.services[at].report;
        report && report->argv.front() == "estimate") {
      const Json again = serving_json(estimate(request_of<EstimateRequest>(report->argv)));
      for (const char* key : {"deployment", "gpus", "ttft_ms", "tpot_ms", "output_tok_s", "power_kw",
                              "usd_per_hour", "meets_targets"})
        EXPECT_EQ(each[key], again[key]) << each["name"] << key;
    }
  }
  for (const Json& each : json["fillers"]) billed += each["bill"]["usd_per_hour"].get<double>();
  double racks = 0;
  for (const Json& each : json["systems"])
    racks += each["racks"].get<double>() * each["gpus_per_rack"].get<double>() *
             each["usd_per_gpu_hour"].get<double>();
  EXPECT_NEAR(json["usd_per_hour"], racks, 1e-5);
  EXPECT_NEAR(own, racks, 1e-5);
  EXPECT_NEAR(billed, racks, 1e-5);
  EXPECT_LE(result.most_gpus_at_once, result.gpus_paid());
}

TEST(Fleet, OfOneServiceEqualsPlan) {
  for (const std::string part : {"none", "tray", "rack"}) {
    if (kSanitized && part != "none") continue;
    const FleetResult result = fleet_of(fmt::format("survive = \"{}\"\n", part) + service("chat", 40));
    auto request = request_of<PlanRequest>({"plan", "llama-3.1-8b", "--isl", "4000", "--osl", "16", "--ttft",
                                            "1s", "--tpot", "30ms", "--max-pp", "1", "--request-rate", "40/s",
                                            "--survive", part});
    request.is_bare = true;
    const PlanReport best = *plan(request).systems.front().best;
    EXPECT_EQ(serving_json(*result.services.front().report), serving_json(best));
    EXPECT_EQ(result.services.front().report->argv, best.argv);
    EXPECT_EQ(result.sum(&FleetRacks::count), best.racks);
    expect_sound(result);
  }
}

TEST(Fleet, SharesTraysOnlyWhereThatSavesARack) {
  std::string text = "system = \"hgx-h100\"\n";
  for (int at = 0; at < 4; ++at) text += service(std::to_string(at), 1);
  const FleetResult four = fleet_of(text), five = fleet_of(text + service("4", 1));
  EXPECT_EQ(four.services.back().report->gpus_paid, 8);
  EXPECT_EQ(five.services.back().report->gpus_paid, 1);
  EXPECT_EQ(five.sum(&FleetRacks::count), 1);
  expect_sound(four);
  expect_sound(five);
}

TEST(Fleet, TakesEachServicesOwnSystem) {
  const FleetResult result = fleet_of(service("new", 30) + service("old", 30, "system = \"hgx-h100\""));
  EXPECT_EQ(result.gpus_paid(), 72 + 32);
  EXPECT_GE(result.floor.services[1].gpus().front(), 72);
  expect_sound(result);
}

TEST(Fleet, TheHighestPriorityKeepsItsTargetsWhileItFits) {
  if (kSanitized) GTEST_SKIP() << "several searches";
  const std::string text = "system = \"hgx-h100\"\n" + service("low", 220) +
                           service("high", 220, "priority = 1") + service("last", 30, "priority = -1");
  const FleetResult whole = fleet_of(text), cut = fleet_of(text, {.choice = {.racks = {{"", 1}}}});
  ASSERT_EQ(whole.sum(&FleetRacks::count), 2);
  EXPECT_FALSE(whole.outcome().is_no);
  EXPECT_TRUE(cut.outcome().is_no);
  EXPECT_TRUE(cut.services[1].report->meets_targets());
  EXPECT_DOUBLE_EQ(cut.services[1].day.total().served_share(), 1);
  const FleetService& low = cut.services[0];
  EXPECT_FALSE(low.report->meets_targets());
  EXPECT_NEAR(low.day.total().served_share(), 1.0 * low.report->gpus() / low.gpus_needed, 0.1);
  EXPECT_EQ(cut.services[2].day.total().served, 0);
  expect_sound(cut);
}

TEST(Fleet, SaysWhichReservesTooFewRacksCost) {
  if (kSanitized) GTEST_SKIP() << "several searches";
  // Each GPU carries about ten requests a second, and a spare tray takes eight of the rack's 32.
  for (const auto& [rate, words, keeps_spares] :
       {std::tuple(150, "without its full headroom", true),
        std::tuple(260, "without its full headroom and its spares", false)}) {
    const FleetResult result = fleet_of("system = \"hgx-h100\"\nracks = 1\n" +
                                        service("chat", rate, "headroom = \"150%\"\nsurvive = \"tray\""));
    const FleetService& chat = result.services.front();
    ASSERT_EQ(result.shortfalls().size(), 1);
    EXPECT_TRUE(result.shortfalls().front().ends_with(words)) << result.shortfalls().front();
    EXPECT_TRUE(testing::contains(result.outcome().warnings.back(), "racks, and have 1"));
    EXPECT_TRUE(chat.report->meets_targets());
    EXPECT_GT(chat.report->gpus(), 28);
    EXPECT_EQ(chat.scales, !keeps_spares);
    expect_sound(result);
  }
}

TEST(Fleet, APlanThatIsCutKeepsWithinTheRacksPower) {
  if (kSanitized) GTEST_SKIP() << "several searches";
  // With so much headroom its own plan runs cool, and one that is cut does not.
  const FleetResult result = fleet_of(service("chat", 1200, "headroom = \"200%\""),
                                      {.choice = {.racks = {{"", 1}}, .rack_power = 60 * kKilowatt}});
  EXPECT_GT(result.power_in(0), 50 * kKilowatt);
  EXPECT_LE(result.power_in(0), 60 * kKilowatt);
  expect_sound(result);
}

TEST(Fleet, BorrowedWorkersKeepWithinTheRacksPower) {
  if (kSanitized) GTEST_SKIP() << "several searches";
  // Both plans run cool. The second has no seats, so what it borrows runs flat out.
  const FleetResult result = fleet_of("headroom = \"200%\"\ncurve_step = \"12h\"\n" +
                                          service("day", 300, "priority = 1\ncurve = [1, 0.05]") +
                                          service("night", 1200, "curve = [0.05, 1]"),
                                      {.choice = {.racks = {{"", 1}}, .rack_power = 60 * kKilowatt}});
  ASSERT_FALSE(result.services[1].report);
  EXPECT_EQ(result.services[0].day.total().served_share(), 1);
  for (int hour = 0; hour < 24; ++hour) EXPECT_LE(result.power_in(hour), 60 * kKilowatt) << hour;
  EXPECT_GT(result.power_in(18), 50 * kKilowatt);
}

TEST(Fleet, SessionsScaleOnlyWhenAsked) {
  if (kSanitized) GTEST_SKIP() << "several searches";
  const std::string text =
      service("chat", 60, "turns = 3\nturn_tokens = 200\ncurve = [0.2, 1]\ncurve_step = \"12h\"");
  const FleetResult usual = fleet_of(text), asked = fleet_of("autoscale = true\n" + text);
  EXPECT_DOUBLE_EQ(usual.total().gpu_time / kHour, 24 * usual.gpus());
  EXPECT_TRUE(usual.services.front().keeps_caches);
  EXPECT_LT(asked.total().gpu_time / kHour, 23 * asked.gpus());
}

TEST(Fleet, ASeedOfZeroReplacesTheFiles) {
  const FleetResult result = fleet_of("seed = 5\n" + service("chat", 1), {.seed = 0});
  EXPECT_EQ(result.services.front().report->load.seed, 0);
}

TEST(Fleet, GrowsWithTheSparesThatItIsPackedWith) {
  // With a spare tray in each, three racks are full at 204 GPUs; one tray in all would leave room for 212.
  const System system = Loader().system("gb200-nvl72");
  FleetResult result{.racks = {{"gb200-nvl72", system, {72, 72, 4, {}, {}, Part::tray}, 3, 3}},
                     .floor = {.services = {{.option = {0, {68, 68, 68}}}}},
                     .hours = 1,
                     .services = {{.gpus_needed = 204, .day = {{{{}}}}}}};
  bill_fleet({.choice = {.growth = 0.01}}, result);
  EXPECT_EQ(result.growth->next_rack_years, 0);
}

TEST(Fleet, ServicesWhosePeaksDifferShareTooFewRacks) {
  if (kSanitized) GTEST_SKIP() << "several searches";
  const std::string text =
      "system = \"hgx-h100\"\nracks = 1\n" +
      service("day", 230, "curve = [0.1, 0.1, 1, 1, 0.1, 0.1, 0.1, 0.1]\ncurve_step = \"3h\"") +
      service("night", 230, "curve = [0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 1, 1]\ncurve_step = \"3h\"");
  const FleetResult result = fleet_of(text);
  EXPECT_TRUE(result.services[1].falls_short());
  EXPECT_LT(result.services[1].unscaled.served_share(), 0.85);
  EXPECT_GT(result.services[1].day.total().served_share(), 0.99);
  expect_sound(result);
}

TEST(Fleet, SparesTakeWhateverAnyTrayHeld) {
  const FleetResult result = fleet_of("survive = \"tray\"\n" + service("a", kSanitized ? 30 : 400) +
                                      service("b", kSanitized ? 30 : 500) + service("c", 30));
  for (int tray = 0; tray < result.gpus_paid() / 4; ++tray) {
    fleet::Floor floor = result.floor;
    const std::vector failed = {4 * tray, 4 * tray + 1, 4 * tray + 2, 4 * tray + 3};
    for (const fleet::Move& move : fail_gpus(floor, failed)) {
      EXPECT_EQ(move.to.size(), move.from.size());
      EXPECT_FALSE(move.has_given_way);
    }
  }
  EXPECT_EQ(result.failure->losses.front().carried, 1);
  expect_sound(result);
}

TEST(Fleet, AFailureFallsOnTheLowestPriority) {
  if (kSanitized) GTEST_SKIP() << "several searches";
  const std::string text =
      "system = \"hgx-h100\"\n" + service("high", 160, "priority = 1") + service("low", 160);
  const FleetResult healthy = fleet_of(text);
  ASSERT_EQ(healthy.sum(&FleetRacks::count), 1);
  const int tray = healthy.floor.services[0].gpus().front() / 8;
  const FleetResult result = fleet_of(text, {.choice = {.faults = {fmt::format("tray:{}", tray)}}});
  EXPECT_FALSE(result.services[0].falls_short());
  EXPECT_TRUE(result.services[1].falls_short());
  EXPECT_LT(result.failure->losses[0].carried_at_once, 0.6);
  EXPECT_EQ(result.failure->losses[0].carried, 1);
  expect_sound(result);
}

// A day in two hours, in which one tenant sends four times its share for a quarter of an hour.
constexpr const char* kTenants = R"(
[[service.tenant]]
name = "quiet"
share = "50%"
curve = [4, 4, 8, 12, 18, 18, 12, 6]
curve_step = "15min"
[[service.tenant]]
name = "loud"
key = "a secret"
curve = [4, 4, 4, 4, 80, 10, 4, 4]
curve_step = "15min"
)";

TEST(Fleet, ATenantOverItsShareBreaksNoOtherAndEveryRequestAgrees) {
  if (kSanitized) GTEST_SKIP() << "two million requests";
  const std::string text = "system = \"hgx-h100\"\n" + service("chat", 40, kTenants);
  const FleetResult turns = fleet_of(text), requests = fleet_of(text, {.simulates_every_request = true});
  for (const FleetResult* result : {&turns, &requests}) {
    const fleet::ServiceDay& day = result->services.front().day;
    EXPECT_NEAR(day.tenants[0].total().offered / (10.25 * 86'400), 1, 0.005);
    EXPECT_GT(day.tenants[0].total().served_share(), 0.97);
    EXPECT_LT(day.tenants[1].total().served_share(), 0.6);
    EXPECT_LT(result->total().gpu_time, 0.8 * result->total(false).gpu_time);
    EXPECT_EQ(to_json(*result).dump().find("a secret"), std::string::npos);
  }
  EXPECT_NEAR(turns.total().gpu_time / requests.total().gpu_time, 1, 0.03);
  EXPECT_NEAR(turns.total().served_share(), requests.total().served_share(), 0.01);
  EXPECT_NEAR(turns.total().attainment(), requests.total().attainment(), 0.04);
  EXPECT_EQ(turns.services.front().tenants[1].burst->others_served_share, 1);
  expect_sound(turns);
}

TEST(Fleet, IsSizedForItsTenantsJointPeak) {
  const FleetResult result = fleet_of(R"(curve = [0.2, 1]
[[service]]
name = "chat"
tenant = [{name = "a", request_rate = "10/s"}, {name = "b", request_rate = "5/s", curve_shift = "-1h"}])");
  EXPECT_EQ(result.services.front().peak_rate, PerSecond(11));
  EXPECT_NEAR(result.services.front().tenants[0].demand.share, 2 / 3.0, 1e-9);
  EXPECT_NEAR(result.total().served, 15 * 0.6 * 86'400, 1);
}

TEST(Fleet, FillersTakeWhatIsIdleAndPowerBoundsTheSeats) {
  if (kSanitized) GTEST_SKIP() << "several searches";
  const std::string text =
      service("chat", 300, "curve = [0.3, 1]\ncurve_step = \"12h\"") +
      "[[batch]]\nname = \"idle\"\nmodel = \"llama-3.1-8b\"\nisl = 4000\nosl = 16\ngpus = 1\n";
  const FleetResult result = fleet_of(text),
                    capped = fleet_of(text, {.choice = {.rack_power = 60 * kKilowatt}});
  EXPECT_NEAR((result.total().gpu_time + result.fillers.front().day.total().gpu_time) / kHour, 72 * 24, 1);
  EXPECT_EQ(result.total().served_share(), 1);
  EXPECT_GT(result.power_in(0), 60 * kKilowatt);
  for (int hour = 0; hour < 24; ++hour)
    EXPECT_LE(capped.power_in(hour), 60 * kKilowatt * capped.sum(&FleetRacks::count));
  expect_sound(capped);
}

TEST(Fleet, AsksSiteAndCostAndSaysWhenTheHallRunsOut) {
  const std::string site = testing::source_path("examples/sites/retrofit.toml");
  const FleetResult result =
      fleet_of("[cost]\nyears = 3\n" + service("chat", 100), {.choice = {.growth = 1, .site = site}});
  const int most = *assess_site({.path = site, .racks = 1}).sheet.most_racks;
  const FleetService& chat = result.services.front();
  // The load doubles each year.
  const auto years_until = [&](int racks) {
    return std::log2(72.0 * racks / chat.report->gpus() * chat.capacity);
  };
  EXPECT_NEAR(*result.growth->next_rack_years, years_until(1), 1 / 12.0);
  EXPECT_NEAR(*result.growth->hall_full_years, years_until(most), 1 / 12.0);
  EXPECT_EQ(result.is_hall_ready(), true);
  const testing::ScratchFolder folder;
  const CostResult cost = compare_costs(
      {.years = 3, .site = site, .estimate = folder.write("fleet.json", json_document(to_json(result)))});
  EXPECT_NEAR(cost.ownership.npv / result.accounts.front().ownership->ownership.npv, 1, 1e-6);
}

TEST(Fleet, FollowsALongTraceBesideItsFile) {
  if (kSanitized) GTEST_SKIP() << "a long trace";
  // Ten requests a second for 20 minutes, and one for the rest of four hours.
  std::string trace = "timestamp_s,input_tokens,output_tokens\n";
  for (int tenth = 0; tenth <= 144'000; tenth += tenth >= 36'000 && tenth < 48'000 ? 1 : 10)
    trace += fmt::format("{},30000,4\n", tenth / 10.0);
  const testing::ScratchFolder folder;
  folder.write("day.csv", trace);
  const FleetResult result = plan_fleet({folder.write(
      "fleet.toml",
      kTop + std::string("[[service]]\nname = \"a\"\ntrace = \"day.csv\"\nmax_model_len = 32000\n"))});
  EXPECT_NEAR(result.total().offered, 6 * (12'000 + 13'200), 10);
  EXPECT_LT(result.total().gpu_time, 0.5 * result.total(false).gpu_time);
}

TEST(Fleet, ExportsEachServiceUnderASafeName) {
  const testing::ScratchFolder folder;
  const std::string out = folder.path() + "/out";
  fleet_of(service("../=Chat", 1) + service("..\\\\=chat", 1), {.export_to = {out}});
  EXPECT_TRUE(is_file(out + "/1_----chat/job.sbatch"));
  EXPECT_TRUE(is_file(out + "/2_----chat/job.sbatch"));
  EXPECT_TRUE(
      testing::contains(read_text_file(out + "/seats.csv"), "4,gb200-nvl72,0,1,0,..\\=chat,aggregated,0"));
}

TEST(Fleet, NamesWhatIsWrongWithAFile) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "has 0 services"},
           {service("a", 1) + service("a", 1), "is taken"},
           {service("a", 1, "tpto = \"1s\""), "tpto"},
           {service("a", 1, "isl = [1, 2]"), "not a list"},
           {"[[service]]\nname = \"a\"\ncurve = [0.5, 1]", "has no load"},
           {service("a", 1, "curve = [1, 2]\ncurve_where = \"a=b\""), "has no rows"},
           {service("a", 1, "curve = \"day.csv\"\ncurve_step = \"1h\""), "times of its own"},
           {service("a", 1, "curve = [\"50%\", 100]"), "as a percentage"},
           {service("a", 1, "curve_step = \"1h\""), "curve_step"},
           {"growth = 1.5\n" + service("a", 1), "150%"},
           {service("a", 1, "curve = [0, 0]"), "every value is 0"},
           {service("a", 1, "tenant = [{name = \"x\", share = 0.5}, {name = \"y\", share = 0.7}]"),
            "add up to 120%"},
           {"racks = 1\n" + service("a", 1) + service("b", 1, "system = \"hgx-h100\""),
            "several kinds of rack"},
           {"fail = \"rack:1\"\n" + service("a", 1), "--fail"},
           {service("a", 1) + "[[batch]]\nname = \"b\"\n", "has no size"}})
    EXPECT_TRUE(testing::refuses([&, file = text] { fleet_of(file); }, cause)) << text;
}

}  // namespace
}  // namespace racktwin
