#include "server/image_header.hpp"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_ONLY_GIF
#define STBI_ONLY_BMP
#include <stb_image.h>

#include <boost/beast/core/detail/base64.hpp>

namespace racktwin::server {

std::optional<Pixels> size_in_url(std::string_view url) {
  namespace base64 = boost::beast::detail::base64;
  constexpr std::string_view kMark = ";base64,";
  const std::size_t mark = url.find(kMark);
  if (!url.starts_with("data:") || mark == std::string_view::npos) return std::nullopt;
  url.remove_prefix(mark + kMark.size());
  std::vector<stbi_uc> bytes(url.size());
  const std::size_t size = base64::decode(bytes.data(), url.data(), url.size()).first;
  Pixels pixels;
  if (stbi_info_from_memory(bytes.data(), static_cast<int>(size), &pixels.width, &pixels.height, nullptr) ==
      0)
    return std::nullopt;
  // A BMP that is stored from the top has a negative height.
  pixels.height = std::abs(std::max(pixels.height, -std::numeric_limits<int>::max()));
  return pixels;
}

}  // namespace racktwin::server
