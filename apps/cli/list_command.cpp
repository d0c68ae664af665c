#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "racktwin/api/list.hpp"

namespace racktwin::cli {
namespace {

void print_section(std::string_view title, const std::vector<Listed>& all) {
  TextTable table("ll");
  for (const Listed& each : all) table.row({each.name, each.description});
  print_heading(title);
  print(table.text());
}

class ListCommand : public Command {
 public:
  void declare(Flags& /*flags*/) override {}

  Exit run(const Common& common) override {
    const ListResult result = list_builtins();
    common.deliver(result, [&] {
      print("A TOML file of your own works wherever one of these names does.\n");
      print_section("Systems", result.systems);
      print_section("Models (or any Hugging Face id, folder or config.json)", result.models);
      print_section("Engines", result.engines);
      print_section("Workloads", result.workloads);
    });
    return Exit::answered;
  }
};

}  // namespace

const CommandEntry kListCommand = {"list", "List the built-in systems, models, engines and workloads",
                                   "racktwin list", make_command<ListCommand>};

}  // namespace racktwin::cli
