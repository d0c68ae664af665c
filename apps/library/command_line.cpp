#include "library/command_line.hpp"

#include "cli/invoke.hpp"

int racktwin_main(int argc, char** argv) {
  return static_cast<int>(racktwin::cli::run_command_line({argv + 1, argv + argc}));
}
