#pragma once

#include "racktwin/questions/media_choice.hpp"

namespace racktwin::server {

// Of a PNG, JPEG, GIF or BMP that lies in a data: URL. Nothing is fetched, and no pixel is decoded.
std::optional<Pixels> size_in_url(std::string_view url);

}  // namespace racktwin::server
