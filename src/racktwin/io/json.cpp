#include "racktwin/io/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"
#include "racktwin/io/files.hpp"

namespace racktwin {
namespace {

// Hears the parser out before anything is built, and throws at the first slip or passed limit.
class JsonCheck {
 public:
  JsonCheck(std::string_view text, std::string_view origin) : text_(text), origin_(origin) {}

  bool null() { return count(values_, 10'000'000, "over 10 million JSON values"); }
  bool boolean(bool) { return null(); }
  bool number_integer(std::int64_t) { return null(); }
  bool number_unsigned(std::uint64_t) { return null(); }
  bool number_float(double, const std::string&) { return null(); }
  bool binary(const Json::binary_t&) { return null(); }
  // The largest tokenizers have two million strings and lists, and a quarter of a million keys.
  bool string(const std::string&) { return null() && allocate(); }
  bool key(const std::string&) { return count(keys_, 2'000'000, "over 2 million JSON keys") && allocate(); }
  // Copying and printing a value recurse.
  bool start_array(std::size_t) { return count(depth_, 100, "JSON nested over 100 deep") && string({}); }
  bool end_array() { return depth_-- > 0; }
  bool start_object(std::size_t size) { return start_array(size); }
  bool end_object() { return end_array(); }

  // In the library's words, without its error code, its position or its echo of the input.
  bool parse_error(std::size_t read, const std::string&, const Json::exception& error) const {
    std::string_view cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    throw InputError("{}:{}: not valid JSON: {}; mend the file or fetch it again", origin_,
                     1 + std::ranges::count(text_.substr(0, read - 1), '\n'),
                     quote(cause.substr(0, cause.find("; last read"))));
  }

 private:
  bool count(int& counter, int most, std::string_view excess) const {
    if (++counter > most) throw InputError("{}: {}; is it the right file?", origin_, excess);
    return true;
  }
  bool allocate() { return count(allocated_, 4'000'000, "over 4 million JSON strings, lists and objects"); }

  std::string_view text_, origin_;
  int depth_ = 0, values_ = 0, keys_ = 0, allocated_ = 0;
};

}  // namespace

Json parse_json(std::string_view text, const std::string& origin) {
  constexpr bool kIgnoresComments = true;
  const std::string plain = with_origin(origin, [&] { return plain_json(text); });
  JsonCheck check(plain, origin);
  nlohmann::json::sax_parse(plain, &check, Json::input_format_t::json, true, kIgnoresComments);
  // Parsing straight into the ordered type is quadratic in an object's keys, and vocabularies have 10^5.
  return Json(nlohmann::json::parse(plain, nullptr, true, kIgnoresComments));
}

Json read_json_file(const std::string& path) {
  return parse_json(read_text_file(path), path);
}

}  // namespace racktwin
