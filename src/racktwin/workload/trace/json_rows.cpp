#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/workload/trace/row_source.hpp"
#include "racktwin/workload/trace/session_objects.hpp"

namespace racktwin::trace {
namespace {

// The keys of the opening rows stand for a header, so that one row may lack some.
constexpr std::size_t kOpeningRows = 1000;
constexpr std::size_t kOpeningBytes = std::size_t{8} << 20;
constexpr std::size_t kMostKeys = 1000;

class JsonRows : public RowSource {
 public:
  JsonRows(LineReader lines, const ColumnChoices& choices) : objects_(std::move(lines)) {
    const std::vector<std::string> header = read_opening_rows();
    if (header.empty())
      throw InputError("{}: no JSON object found; write one object for each request", objects_.name());
    columns_ = with_origin(objects_.name(), [&] { return find_columns(header, choices, true); });
    for (std::size_t field = 0; field < kFields; ++field) {
      if (const auto place = columns_.places[field]) folded_keys_[field] = fold_name(header[*place]);
    }
  }

  const Columns& columns() const override { return columns_; }
  std::int64_t line() const override { return row_.line; }
  std::string_view fault() const override { return row_.is_valid ? "" : "row is not a JSON object"; }
  std::string_view text(Field field) const override { return values_.of(field); }

  bool next() override {
    if (!opening_.empty()) {
      row_ = std::move(opening_.front());
      opening_.pop_front();
    } else if (!objects_.next(row_)) {
      return false;
    }
    pick_values();
    return true;
  }

  std::optional<double> number(Field field) const override { return json_number(values_.of(field)); }

 private:
  // Rows mostly keep their keys in one order, so each place remembers its last key.
  struct KnownKey {
    std::string key;
    std::size_t field = kFields;
  };

  std::vector<std::string> read_opening_rows() {
    std::vector<std::string> header;
    std::vector<std::string> folded_header;
    std::size_t bytes = 0;
    while (opening_.size() < kOpeningRows && bytes < kOpeningBytes && objects_.next(row_)) {
      opening_.push_back(row_);
      for (const JsonMember& member : row_.members) {
        bytes += member.key.size() + member.value.size() + std::string_view(R"("":,)").size();
        std::string folded = fold_name(member.key);
        if (header.size() == kMostKeys || std::ranges::count(folded_header, folded) > 0) continue;
        header.push_back(member.key);
        folded_header.push_back(std::move(folded));
      }
    }
    return header;
  }

  void pick_values() {
    values_ = {};
    if (known_.size() < row_.members.size()) known_.resize(row_.members.size());
    for (std::size_t at = 0; at < row_.members.size(); ++at) {
      const JsonMember& member = row_.members[at];
      KnownKey& known = known_[at];
      if (known.key != member.key) {
        const std::string folded = fold_name(member.key);
        const std::size_t field = std::ranges::find(folded_keys_, folded) - folded_keys_.begin();
        known = {member.key, folded.empty() ? kFields : field};
      }
      const bool is_nothing = member.value == "null" || member.value == "NaN" || member.value == "None";
      if (known.field < kFields && !is_nothing) values_[known.field] = trim(member.value);
    }
  }

  SessionObjects objects_;
  Columns columns_;
  PerField<std::string> folded_keys_;
  std::deque<JsonObject> opening_;
  JsonObject row_;
  std::vector<KnownKey> known_;
  PerField<std::string_view> values_;
};

}  // namespace

std::unique_ptr<RowSource> json_rows(LineReader lines, const ColumnChoices& choices) {
  return std::make_unique<JsonRows>(std::move(lines), choices);
}

}  // namespace racktwin::trace
