#include "racktwin/options/written.hpp"

namespace racktwin {

std::string written(Seconds time) {
  return fmt::format("{}s", time.value());
}
std::string written(Bytes size) {
  return fmt::format("{}B", size.value());
}
std::string written(Watts power) {
  return fmt::format("{}W", power.value());
}
std::string written(PerSecond rate) {
  return fmt::format("{}/s", rate.value());
}

std::string shell_command(const Arguments& arguments) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
  std::string command = "racktwin";
  for (const std::string& argument : arguments) {
    const bool is_plain = !argument.empty() && argument.find_first_not_of(kPlain) == std::string::npos;
    command += is_plain ? " " : " '";
    for (const char letter : argument) command += letter == '\'' ? "'\\''" : std::string(1, letter);
    if (!is_plain) command += '\'';
  }
  return command;
}

}  // namespace racktwin
