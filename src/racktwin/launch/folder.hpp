#pragma once

#include <span>

#include "racktwin/launch/script.hpp"

namespace racktwin::launch {

// Every file is written in full, out of sight, before any takes its name; a new folder appears whole. Unless
// `overwrites`, nothing is written if any of the names is taken. Other files in the folder are left alone.
void write_folder(const std::string& path, std::span<const File> files, bool overwrites);

}  // namespace racktwin::launch
