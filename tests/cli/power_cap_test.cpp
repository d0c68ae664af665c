// Power caps, held against the published measurements in data/power/gpus.toml.
#include <map>

#include "cli/shell.hpp"
#include "racktwin/io/builtin_data.hpp"

namespace racktwin::testing {
namespace {

nlohmann::json under_cap(const Settings& measured, const std::string& cap) {
  // Jobs like those measured, whose batches and lengths were not published.
  const std::map<std::string, std::string> jobs = {
      {"training", "train llama-3.1-8b --gpus 8 --global-batch 64 --seq-len 4096"},
      {"prefill", "estimate qwen3-32b --precision fp8 --workers tp1 --isl 8192 --osl 1 --concurrency 4"},
      {"serving",
       "estimate llama-2-70b --precision fp8 --workers tp2 --isl 200:300 --osl 200:300 --concurrency 1024"}};
  return answer(fmt::format("{} --system {}{}", jobs.at(measured.text("work")), measured.text("system"),
                            cap.empty() ? "" : " --power-cap " + cap));
}

double tokens_of(const nlohmann::json& result) {
  return result[result.contains("tokens_s_per_gpu") ? "tokens_s_per_gpu" : "output_tok_s_per_gpu"];
}

TEST(MeasuredCaps, AreMetWithinTheEvidenceAndNotFlatteredBeyondIt) {
  std::map<bool, int> points;
  for (const Settings& measured : open_settings("power", "power model", "gpus").tables("measured")) {
    const double full = tokens_of(under_cap(measured, measured.text("against", "")));
    const std::vector<std::string> caps = measured.texts("caps");
    for (std::size_t at = 0; at < caps.size(); ++at) {
      SCOPED_TRACE(measured.text("source") + " at " + caps[at]);
      const nlohmann::json result = under_cap(measured, caps[at]);
      const double speed = tokens_of(result) / full;
      const double published = std::stod(measured.texts("speeds").at(at));
      const bool is_beyond = result["assumptions"].dump().find("beyond the evidence") != std::string::npos;
      ++points[is_beyond];
      EXPECT_LT(speed, published + 0.05);
      EXPECT_GT(speed, is_beyond ? 0.7 * published : published - 0.05);
    }
  }
  EXPECT_EQ(points[false], 5);
  EXPECT_EQ(points[true], 12);
}

TEST(MeasuredCaps, BoundWhatASiteIsAdvised) {
  const auto deepest = [](const char* system) {
    const nlohmann::json result = answer(fmt::format(
        "plan llama-3.1-8b --isl 4096 --osl 4 --gpus 1 --max-batch-per-worker 4 --site-power 1MW --system {}",
        system));
    return result["results"][0]["site"]["caps"].back()["power_cap_w"];
  };
  EXPECT_EQ(deepest("gb200-nvl72"), 960);
  EXPECT_EQ(deepest("mi355x"), 1400);
  EXPECT_TRUE(exits(3, "plan llama-3.1-8b --isl 64 --osl 4 --site-power 80kW", "no deeper cap was measured"));
}

TEST(SitePower, FeedsTheScaleOutSwitchesToo) {
  const auto uncapped = [](const char* power) {
    return answer(
        fmt::format("plan llama-3.1-8b --isl 4096 --osl 4 --gpus 1 --max-batch-per-worker 4 --site-power {}",
                    power))["results"][0]["site"]["caps"][0];
  };
  const double each = answer("site")["rack_kw"].get<double>() / 72;
  // Three tiers of 64-port switches, at 1.7 kW each, have five ports for a GPU. One rack needs none.
  EXPECT_NEAR(uncapped("10MW")["gpus"].get<double>(), 10'000 / (each + 5 * 1.7 / 64), 10);
  EXPECT_EQ(uncapped("130kW")["gpus"], 72);
}

TEST(MeasuredCaps, StopWhereTheDriverDoes) {
  EXPECT_TRUE(exits(2, "site --system hgx-h100 --power-cap 190W", "200W to 700W"));
}

}  // namespace
}  // namespace racktwin::testing
