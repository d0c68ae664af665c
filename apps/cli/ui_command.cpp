#include "cli/commands.hpp"
#include "cli/server_flags.hpp"
#include "cli/terminal.hpp"
#include "pages/pages.hpp"

namespace racktwin::cli {
namespace {

class UiCommand : public Command {
 public:
  void declare(Flags& flags) override { server_.declare(flags); }

  Exit run(const Common& common) override {
    if (!pages::are_built()) throw InputError("{}", pages::kMissing);
    server::ServerSettings settings = server_.settings(common);
    settings.on_listening = [&](const std::string& url) {
      const std::function<std::string()> json_of = [&] { return listening_json(url); };
      common.deliver(json_of, [&] { print(fmt::format("The planner is at {} until Ctrl-C\n", url)); });
    };
    server::serve(settings, std::nullopt);
    return Exit::answered;
  }

 private:
  ServerFlags server_;
};

}  // namespace

const CommandEntry kUiCommand = {"ui", "Serve the planner as a page for your browser",
                                 "racktwin ui --port 8000", make_command<UiCommand>};

}  // namespace racktwin::cli
