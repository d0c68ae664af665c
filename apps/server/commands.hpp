#pragma once

#include "racktwin/entry/command.hpp"

namespace racktwin::server {

Command up_command();
Command ui_command();

}  // namespace racktwin::server
