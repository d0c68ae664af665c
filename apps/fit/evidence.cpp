// Rewrites data/measured/evidence.toml from the measured tables and the recipes.
#include "main.hpp"
#include "racktwin/calibration/published_runs.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

int run(const std::vector<std::string>& arguments) {
  require_arguments(arguments, 2, 2, "SHARED_FOLDER DATA_FOLDER");
  write_file(arguments[1] + "/measured/evidence.toml", to_toml(record_of(published_runs(arguments[0]))));
  return 0;
}

}  // namespace
}  // namespace racktwin

int main(int argc, char** argv) {
  return racktwin::fitter_main(argc, argv, racktwin::run);
}
