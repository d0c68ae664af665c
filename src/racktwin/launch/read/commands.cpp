#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/read/common.hpp"
#include "racktwin/launch/read/sources.hpp"

namespace racktwin::launch {
namespace {

class CommandReader {
 public:
  CommandReader(ServerContext context, Servers& servers) : context_(std::move(context)), servers_(servers) {}

  void read(const Source& source, const FileLookup& files) {
    const auto listener = [this](const ShellCommand& command) { return read_command(command); };
    for (const std::string& text : read_script(source.text, source.origin, files, listener)) {
      const bool is_script = !text.starts_with('$') || text.find('/') != std::string::npos;
      servers_.add_unread(flag_table("common"), {{is_script ? "script" : "", text, {text, is_script}}});
    }
  }

 private:
  // The last program counts: before it may stand a container's name, or its image.
  bool read_command(const ShellCommand& command) {
    if (command.runs != Runs::any_number) {
      for (const Word& word : command.words) servers_.add_image(word.text);
    }
    for (std::size_t at = command.words.size(); at-- > 0;) {
      if (command.words[at].text == "dynamo.frontend") {
        const Options flags(std::span(command.words).subspan(at + 1));
        Options options = with_variables(flags, command, at);
        const FrontEnd front_end = read_dynamo_front_end(options);
        servers_.add_finder(front_end, options);
        return true;
      }
      for (const Dialect* dialect : dialects()) {
        if (const std::optional<Program> program = dialect->program_at(command.words, at)) {
          add_server(*dialect, *program, command, at);
          return true;
        }
      }
    }
    return false;
  }

  // Those that are exported, that stand in front of the command, and that env or docker is given.
  static Options with_variables(Options options, const ShellCommand& command, std::size_t program) {
    Variables variables = command.environment();
    for (const Word& word : std::span(command.words).first(program)) {
      const std::string text = word.text.substr(word.text.starts_with("--env=") ? 6 : 0);
      if (const std::size_t length = name_length(text); length > 0 && text.substr(length, 1) == "=")
        variables[text.substr(0, length)] = {text.substr(length + 1), word.is_known};
    }
    options.add_variables(variables);
    return options;
  }

  void add_server(const Dialect& dialect, const Program& program, const ShellCommand& command,
                  std::size_t at) {
    Options options =
        with_variables(Options(std::span(command.words).subspan(program.arguments)), command, at);
    if (options.has({"help", "version"})) return;
    if (command.runs == Runs::any_number)
      throw InputError(
          "a server's command stands in a loop of unknown length, or is handed to another program; give each "
          "command that runs");
    ServerContext context = context_;
    context.is_conditional = command.runs == Runs::perhaps;
    servers_.add(dialect, options, {.program = program, .file = command.file}, context);
  }

  ServerContext context_;
  Servers& servers_;
};

}  // namespace

void read_commands(const Source& source, const FileLookup& files, const ServerContext& context,
                   Servers& servers) {
  CommandReader(context, servers).read(source, files);
}

}  // namespace racktwin::launch
