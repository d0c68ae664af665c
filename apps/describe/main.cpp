// racktwin-describe: the commands and their flags, as JSON, Markdown or a shell's completion script. The
// Python functions and the compatibility record are made from the JSON.
#include <cstdio>
#include <map>
#include <string>

#include "describe/formats.hpp"
#include "racktwin/io/files.hpp"

int main(int argc, char** argv) {
  using namespace racktwin::describe;
  const std::map<std::string, std::string (*)()> formats = {{"json", as_json},
                                                            {"markdown", as_markdown},
                                                            {"bash", bash_completion},
                                                            {"zsh", zsh_completion},
                                                            {"fish", fish_completion}};
  if (argc < 2 || argc > 3 || !formats.contains(argv[1])) {
    std::fputs("Usage: racktwin-describe json|markdown|bash|zsh|fish [FILE]\n", stderr);
    return 2;
  }
  const std::string text = formats.at(argv[1])();
  if (argc == 3) {
    racktwin::write_file(argv[2], text);
  } else {
    std::fputs(text.c_str(), stdout);
  }
}
