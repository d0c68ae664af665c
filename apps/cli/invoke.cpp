#include "cli/invoke.hpp"

#include <algorithm>

#include "cli/terminal.hpp"
#include "racktwin/core/error.hpp"
#include "racktwin/core/interrupt.hpp"
#include "racktwin/core/parallel.hpp"

namespace racktwin::cli {
namespace {

void print_overview() {
  print("racktwin: NVIDIA's GB200 NVL72 rack as software\n\nUsage: racktwin COMMAND [FLAGS]\n\n");
  TextTable table("ll");
  for (const CommandEntry* entry : kCommands)
    table.row({std::string(entry->name), std::string(entry->summary)});
  print(table.text());
  print(fmt::format("\nExample: {}\n`racktwin COMMAND --help` lists a command's flags.\n",
                    kCommands.front()->example));
}

Exit run(const DeclaredCommand& declared) {
  Exit status = Exit::answered;
  with_threads(declared.common.threads, [&] { status = declared.command->run(declared.common); });
  return status;
}

Exit run(std::vector<std::string> arguments) {
  if (arguments.size() > 1 && arguments.front() == "help") arguments = {arguments[1], "--help"};
  const std::string first = arguments.empty() ? "--help" : arguments.front();
  if (first == "--help" || first == "-h" || first == "help") {
    print_overview();
    return Exit::answered;
  }
  if (first == "--version") {
    print("racktwin " RACKTWIN_VERSION "\n");
    return Exit::answered;
  }
  DeclaredCommand declared(find_command(first));
  arguments.erase(arguments.begin());
  const std::optional<std::vector<Option>> options = parse_arguments(declared, std::move(arguments));
  if (!options) return Exit::answered;
  apply_options(declared, *options);
  return run(declared);
}

Exit report(Exit status, std::string message) {
  std::ranges::replace(message, '\n', ' ');
  warn(message);
  return status;
}

template <typename Work>
Exit reporting_errors(Work work) {
  try {
    return work();
  } catch (const Interrupted&) {
    throw;
  } catch (const InputError& error) {
    return report(Exit::bad_input, error.what());
  } catch (const Infeasible& error) {
    return report(Exit::answer_is_no, error.what());
  } catch (const std::bad_alloc&) {
    return report(Exit::bad_input, "out of memory; ask a smaller question, or run it with more memory");
  } catch (const std::exception& error) {
    return report(Exit::our_bug, fmt::format("internal error, please report it: {}", error.what()));
  }
}

}  // namespace

Reply invoke(std::string_view command, const std::vector<Option>& options) {
  Reply reply;
  const Capture capture(reply.text, reply.warnings);
  reply.status = reporting_errors([&] {
    DeclaredCommand declared(find_command(command));
    apply_options(declared, options);
    declared.common.kept_json = &reply.json;
    return run(declared);
  });
  return reply;
}

Exit run_command_line(std::vector<std::string> arguments) {
  return reporting_errors([&] { return run(std::move(arguments)); });
}

}  // namespace racktwin::cli
