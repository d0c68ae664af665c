#include "cli/flags.hpp"

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::cli {

Flag& Flags::add(std::string name, std::string value_name, std::string help, Flag::Setter set) {
  return flags_.emplace_back(
      Flag{std::move(name), std::move(value_name), std::move(help), group_, std::move(set)});
}

Flag& Flags::text(std::string name, std::string value_name, std::string help, std::string& target) {
  return add(std::move(name), std::move(value_name), std::move(help),
             [&](const std::string& value) { target = value; });
}

Flag& Flags::texts(std::string name, std::string value_name, std::string help,
                   std::vector<std::string>& target) {
  Flag& flag = add(std::move(name), std::move(value_name), std::move(help),
                   [&](const std::string& value) { target.push_back(value); });
  flag.repeatable = true;
  return flag;
}

Flag& Flags::count(std::string name, std::string help, int& target, int least, int most) {
  return add(std::move(name), "N", std::move(help), [&target, least, most](const std::string& value) {
    target = static_cast<int>(parse_count(value, least, most));
  });
}

Flag& Flags::count(std::string name, std::string help, std::optional<int>& target, int least, int most) {
  return add(std::move(name), "N", std::move(help), [&target, least, most](const std::string& value) {
    target = static_cast<int>(parse_count(value, least, most));
  });
}

Flag& Flags::toggle(std::string name, std::string help, bool& target) {
  return add(std::move(name), "", std::move(help), [&](const std::string& value) {
    target = same_name(value, "true");
    if (!target && !same_name(value, "false")) throw InputError("{} is neither true nor false", quote(value));
  });
}

}  // namespace racktwin::cli
