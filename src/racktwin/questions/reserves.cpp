#include "racktwin/questions/reserves.hpp"

#include "racktwin/core/text.hpp"

namespace racktwin {

double parse_share(std::string_view text) {
  const std::string_view number = trim(text);
  if (number.ends_with('%')) return parse_number(number.substr(0, number.size() - 1)) / 100;
  const double share = parse_number(number);
  if (share > 1) throw InputError("{} is over 1; write it as a percentage, like 20% or 150%", quote(text));
  return share;
}

std::function<double(const std::string&)> share_within(double least, double most) {
  return [=](const std::string& text) {
    const double share = parse_share(text);
    if (share >= least && share <= most) return share;
    throw InputError("{} is out of range; give {:g}% to {:g}%", quote(text), 100 * least, 100 * most);
  };
}

std::string written_share(double share) {
  return share > 1 ? written(100 * share) + "%" : written(share);
}

Part parse_failing_part(std::string_view name) {
  return static_cast<Part>(
      find_name("part", name, std::vector<std::string>(kPartNames.begin(), kPartNames.end())));
}

}  // namespace racktwin
