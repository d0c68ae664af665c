#pragma once

#include "racktwin/launch/reader.hpp"

namespace racktwin {

// Opens the files and folders among `sources`, and those that they name.
launch::Launch open_launch(const std::vector<std::string>& sources, const launch::Beside& beside);

}  // namespace racktwin
