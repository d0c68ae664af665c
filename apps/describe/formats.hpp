#pragma once

#include <string>

namespace racktwin::describe {

std::string as_json();
std::string as_markdown();
std::string bash_completion();
std::string zsh_completion();
std::string fish_completion();

}  // namespace racktwin::describe
