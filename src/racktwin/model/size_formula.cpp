#include "racktwin/model/size_formula.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "racktwin/core/text.hpp"

namespace racktwin {

class SizeFormulas::Reader {
 public:
  using Value = std::optional<double>;

  Reader(const SizeFormulas& formulas, std::string_view text, int& terms_left)
      : formulas_(&formulas), rest_(text), terms_left_(&terms_left) {}

  Value all() {
    const Value value = choice();
    if (!trim(rest_).empty()) fail_here();
    return value;
  }

 private:
  [[noreturn]] void fail_here() const {
    throw InputError("the formula breaks off at {}; write numbers and names with + - * / ( ) and `or`",
                     quote(trim(rest_)));
  }

  bool take(std::string_view sign) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }

  std::string_view word() {
    rest_ = trim(rest_);
    const std::string_view found = rest_.substr(0, rest_.find_first_of(" +-*/()="));
    if (found.empty()) fail_here();
    rest_.remove_prefix(found.size());
    return found;
  }

  Value closed(Value value) {
    if (!take(")")) fail_here();
    return value;
  }

  Value choice() {
    Value first = sum();
    while (take("or ")) {
      const Value next = sum();
      if (!first) first = next;
    }
    return first;
  }

  static Value joined(Value left, Value right, auto operation) {
    return left && right ? Value(operation(*left, *right)) : Value();
  }

  Value sum() {
    for (Value value = product();;) {
      if (take("+")) {
        value = joined(value, product(), std::plus());
      } else if (take("-")) {
        value = joined(value, product(), std::minus());
      } else {
        return value;
      }
    }
  }

  Value product() {
    for (Value value = term();;) {
      if (take("*")) {
        value = joined(value, term(), std::multiplies());
      } else if (take("/")) {
        value = joined(value, term(), std::divides());
      } else {
        return value;
      }
    }
  }

  Value term() {
    if (--*terms_left_ < 0)
      throw InputError("this formula is too long, or leads back to itself; simplify it");
    if (take("-")) return joined(0, term(), std::minus());
    if (take("(")) return closed(choice());
    const std::string_view name = word();
    if (take("(")) return closed(call(name));
    if (name[0] >= '0' && name[0] <= '9') return parse_number(name);
    if (name == "true" || name == "false") return name == "true" ? 1 : 0;
    if (name == "text") return formulas_->text_width_;
    if (name.find('.') != std::string_view::npos) return source(name);
    const Settings& file = *formulas_->file_;
    if (!file.has(name)) throw InputError("{} is no key of this tower; give a number, or a key", quote(name));
    const std::string formula = file.text(name);
    return Reader(*formulas_, formula, *terms_left_).all();
  }

  Value call(std::string_view function) {
    if (function == "count") {
      const Json* list = formulas_->find(word());
      return list != nullptr ? Value(list->size()) : Value();
    }
    const std::vector<std::string> names = {"floor", "ceil", "square"};
    const std::size_t index = find_name("function", function, names);
    const Value value = choice();
    if (!value) return {};
    return std::array{std::floor(*value), std::ceil(*value), *value * *value}[index];
  }

  Value source(std::string_view path) {
    const Json* value = formulas_->find(path);
    if (take("=")) {
      const std::string_view wanted = word();
      if (value == nullptr) return {};
      return (value->is_string() ? value->get<std::string>() : value->dump()) == wanted ? 1 : 0;
    }
    if (value == nullptr) return {};
    // A square's size is also written [14, 14], or {"height": 14, "width": 14}.
    if (value->is_structured() && value->size() == 2 && value->front() == value->back())
      value = &value->front();
    if (value->is_boolean()) return value->get<bool>() ? 1 : 0;
    if (!value->is_number()) throw InputError("{} is {}, which is not one size", path, quote(value->dump()));
    return value->get<double>();
  }

  const SizeFormulas* formulas_;
  std::string_view rest_;
  int* terms_left_;
};

std::optional<double> SizeFormulas::value_of(std::string_view formula) const {
  int terms_left = 400;
  return Reader(*this, formula, terms_left).all();
}

double SizeFormulas::number(const Settings& table, std::string_view key, double least, double most) const {
  return table.parsed(key, [&](std::string_view formula) {
    const std::optional<double> value = value_of(formula);
    if (!value) throw InputError("nothing gives {}; add it", quote(formula));
    if (std::isnan(*value) || *value < least || *value > most) {
      throw InputError("{} comes to {:g}; give {:.0f} to {:.0f}", quote(formula), *value, least, most);
    }
    return *value;
  });
}

int SizeFormulas::whole(const Settings& table, std::string_view key, int least, int most) const {
  return static_cast<int>(std::floor(number(table, key, least, most)));
}

}  // namespace racktwin
