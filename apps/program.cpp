#include "program.hpp"

#include "cli/command_line.hpp"
#include "library/command_line.hpp"
#include "racktwin/entry/catalog.hpp"
#include "server/commands.hpp"

const std::vector<racktwin::Command>& racktwin::all_commands() {
  static const std::vector<Command> kAll = [] {
    std::vector<Command> all = answering_commands();
    all.insert(all.end(), {server::up_command(), server::ui_command()});
    return all;
  }();
  return kAll;
}

int racktwin_main(int argc, char** argv) {
  return static_cast<int>(racktwin::cli::run_command_line(racktwin::all_commands(), {argv + 1, argv + argc}));
}
