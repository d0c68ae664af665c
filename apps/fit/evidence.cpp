// Rewrites data/measured/evidence*.toml from the measured tables and the recipes.
#include "main.hpp"
#include "racktwin/calibration/published_runs.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 2, 2, "SHARED_FOLDER DATA_FOLDER");
  const std::vector<PublishedRun> runs = published_runs(arguments[0]);
  for (const Software software : {Software::cuda, Software::rocm})
    write_file(fmt::format("{}/measured/{}.toml", arguments[1], measured_file("evidence", software)),
               to_toml(record_of(runs, software)));
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
