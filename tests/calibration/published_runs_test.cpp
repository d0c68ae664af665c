#include "racktwin/calibration/published_runs.hpp"

#include "racktwin/core/parallel.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/serving/starting.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

TEST(PublishedRuns, AreWhatTheRecordOfEvidenceHolds) {
  SKIP_WITHOUT_SHARED_DATA();
  const std::vector<PublishedRun> runs = published_runs(testing::shared_path(""));
  EXPECT_EQ(to_toml(record_of(runs, Software::cuda)),
            read_text_file(testing::source_path("data/measured/evidence.toml")));
  EXPECT_EQ(to_toml(record_of(runs, Software::rocm)),
            read_text_file(testing::source_path("data/measured/evidence-rocm.toml")));
}

// Each rank is taken to decode its share of the clients, up to its limit and its cache.
std::string objection_to(ServingRow row, Loader& loader) {
  // A model outside the catalog has its config among the shared ones.
  std::string folder = row.setup.model.model;
  if (const std::size_t slash = folder.find('/'); slash != std::string::npos) folder.replace(slash, 1, "--");
  if (folder.starts_with("Qwen--Qwen3-VL")) row.setup.model.model = testing::shared_path("models/" + folder);
  const ServingRun run = resolve(row, loader);
  const Lengths lengths = typical_lengths(run.load);
  const PricedDeployment priced(*run.service, run.deployment, lengths);
  priced.require_room_for(longest_lengths(run.load));
  if (evidence_for(*run.service, run.deployment) == Evidence::untried) return "untried";
  for (const WorkerModel& worker : priced.pools()) {
    const int clients = run.load.concurrency.value_or(1) / run.deployment.decoding().pool.workers;
    const double decoding = std::min(clients, worker.most_running(lengths.input, lengths.output));
    const Start start = check_start(worker, decoding / worker.layout().dp, priced.entry().layout().pp);
    if (!start.refusals.empty()) return start.refusals.front().rule;
  }
  return {};
}

TEST(PublishedRuns, AllFitAndStart) {
  SKIP_WITHOUT_SHARED_DATA();
  if (testing::kSanitized) GTEST_SKIP() << "too slow under the sanitizers";
  const std::vector<PublishedRun> runs = published_runs(testing::shared_path(""));
  EXPECT_GT(std::ranges::count(runs, Evidence::recipe, &PublishedRun::by), 0.95 * 340);
  Loader loader;
  std::vector<std::string> objections(runs.size());
  parallel_for(runs.size(), [&](std::size_t at) {
    try {
      objections[at] = objection_to(runs[at].row, loader);
    } catch (const std::runtime_error& error) {
      objections[at] = error.what();
    }
  });
  for (std::size_t at = 0; at < runs.size(); ++at) EXPECT_EQ(objections[at], "") << runs[at].row.origin;
}

}  // namespace
}  // namespace racktwin
