#include "cli/invoke.hpp"

int main(int argc, char** argv) {
  return static_cast<int>(racktwin::cli::run_command_line({argv + 1, argv + argc}));
}
