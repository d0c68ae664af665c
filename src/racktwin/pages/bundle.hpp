#pragma once

#include <string_view>

namespace racktwin::pages {

// web/ as one HTML file; empty if it could not be built. build_bundle.cmake writes the definition.
std::string_view bundle();

}  // namespace racktwin::pages
