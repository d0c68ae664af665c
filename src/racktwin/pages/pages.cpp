#include "racktwin/pages/pages.hpp"

#include "racktwin/pages/bundle.hpp"

namespace racktwin::pages {
namespace {

// Stands in web/index.html, inside a script element of type application/json.
constexpr std::string_view kSlot = "@PAGE_DATA@";

// Only '<' can end a script element or open a comment in it, and JSON has it only inside strings.
void append_json(std::string& page, std::string_view json) {
  for (const char letter : json) {
    if (letter == '<') {
      page += "\\u003c";
    } else {
      page += letter;
    }
  }
}

void append_string(std::string& page, std::string_view text) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  page += '"';
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < ' ' || letter == '<' || letter == '"' || letter == '\\') {
      page += "\\u00";
      page += kHexDigits[code / kHexDigits.size()];
      page += kHexDigits[code % kHexDigits.size()];
    } else {
      page += letter;
    }
  }
  page += '"';
}

}  // namespace

bool are_built() {
  return bundle().find(kSlot) != std::string_view::npos;
}

std::string render(std::string_view view, std::string_view json, std::string_view command) {
  const std::size_t slot = bundle().find(kSlot);
  if (slot == std::string_view::npos) {
    return "<!doctype html><title>racktwin</title><p>Pages are missing: " + std::string(kMissing) + ".</p>\n";
  }
  std::string page(bundle().substr(0, slot));
  page += R"({"view":)";
  append_string(page, view);
  page += R"(,"command":)";
  append_string(page, command);
  page += R"(,"result":)";
  append_json(page, json);
  page += '}';
  page += bundle().substr(slot + kSlot.size());
  return page;
}

}  // namespace racktwin::pages
