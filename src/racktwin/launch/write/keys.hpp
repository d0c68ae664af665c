#pragma once

#include "racktwin/launch/script.hpp"

// How API_KEY gets from the environment to whatever checks it. No exported file holds it, and no command
// line.
namespace racktwin::launch {

// gate.sh ADDRESS INNER_PORT OPEN_PATH...: nginx, for servers that cannot check a key.
File gate_script(std::string_view target);
// The path at which it answers by itself.
inline constexpr const char* kGateReady = "/gate";

// Goes before the name of a Python module that takes a key only as --api-key.
inline constexpr const char* kKeyedPython = "python3 ${API_KEY:+with_key.py} -m";
File with_key_script(std::string_view target);

}  // namespace racktwin::launch
