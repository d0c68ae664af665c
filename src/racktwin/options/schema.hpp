#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/options/written.hpp"

namespace racktwin {

// One value that a user gave, in whatever form the question came.
struct Given {
  std::string name;  // in any spelling: --max-pp, max_pp, or model for MODEL
  std::string text;
  std::string origin;  // for messages, where it is not the option itself: a file, line and key
};

// A command's options, each declared once and bound to a field of its request. Flags, --config, JSON
// requests, Python's keywords, a table's columns, help and completion all follow from it. The field's value
// when it is declared is the option's default.
class Schema {
 public:
  using Names = std::vector<std::string>;

  struct Option {
    std::string name;   // "--ttft", or "MODEL" for an argument
    std::string label;  // of its value, such as TIME; empty for a switch or an argument
    std::string help;
    std::string group;
    std::string key;  // the name, folded
    std::function<void(const std::string&)> read;
    std::function<Names()> write;  // the field's values; null where they have no written form
    Names usual;                   // what `write` gave at first
    bool is_repeatable = false;
    bool is_required = false;
    Names required_unless, needed, excluded, only_beside;
    std::string builtins;  // the folder of data/ whose names it takes, beside files
    // Throws for a value that the server's clients may not give. Null if they may give none.
    std::function<void(const std::string&)> check_remote;
    Names given;

    bool is_positional() const { return !name.starts_with('-'); }
    bool is_switch() const { return label.empty() && !is_positional(); }
    // Given, and not as an empty text or a switch that is off.
    bool is_on() const;
    // With the default.
    std::string full_help() const;

    Option& required(Names unless = {});
    // It has no effect without one of these.
    Option& needs(Names any);
    Option& excludes(Names others);
    // No other option has an effect beside it, but for these.
    Option& alone(Names but);
    // Another name for that option.
    Option& same_as(const std::string& other);
    Option& names(std::string folder);
    // The server's clients may give it: only a built-in name, where it could name a file.
    Option& remote();
    Option& remote(Names choices);
    Option& remote_up_to(int most);
  };

  void about(std::string summary, std::string example);
  // The heading in --help of the options that follow.
  void group(std::string heading) { group_ = std::move(heading); }

  // `field` is what `parse` returns, an optional of that, or a vector for an option that may be repeated.
  template <typename Field, typename Parse>
  Option& add(std::string name, std::string label, std::string help, Field& field, const Parse& parse) {
    using Parsed = decltype(parse(std::string()));
    if constexpr (requires(Parsed value) { written(value); }) {
      return add(std::move(name), std::move(label), std::move(help), field, parse,
                 [](const Parsed& value) { return written(value); });
    } else {
      return bind(std::move(name), std::move(label), std::move(help), field, parse);
    }
  }
  template <typename Field, typename Parse, typename Write>
  Option& add(std::string name, std::string label, std::string help, Field& field, const Parse& parse,
              Write write) {
    Option& option = bind(std::move(name), std::move(label), std::move(help), field, parse);
    option.write = [&field, write] {
      Names values;
      if constexpr (std::is_same_v<Field, std::vector<decltype(parse(std::string()))>>) {
        for (const auto& value : field) values.push_back(write(value));
      } else if constexpr (requires { field.has_value(); }) {
        if (field) values.push_back(write(*field));
      } else {
        values.push_back(write(field));
      }
      return values;
    };
    option.usual = option.write();
    return option;
  }
  template <typename Field>
  Option& text(std::string name, std::string label, std::string help, Field& field) {
    return add(std::move(name), std::move(label), std::move(help), field, as_typed);
  }
  template <typename Field>
  Option& count(std::string name, std::string help, Field& field, int least, int most) {
    return add(std::move(name), "N", std::move(help), field, count_within(least, most));
  }
  Option& toggle(std::string name, std::string help, bool& field);
  Option& seed(std::uint64_t& field);
  // Lets an option that has been declared take `word` too, which sets `field` in place of its own.
  void allow_word(std::string_view name, const std::string& word, bool& field);
  // --config, a file of more options.
  void accept_config();
  // Runs once the options are read, for one that stands for others.
  void then(std::function<void()> step) { steps_.push_back(std::move(step)); }

  // Fills the request. Of an option given twice the last counts.
  void read(const std::vector<Given>& values);
  bool was_given(std::string_view name) const;
  // Null if there is none.
  const Option* find(std::string_view name) const;
  // Those that ask for the request as it now stands, leaving out defaults.
  Arguments arguments() const;
  // Those that were given, but for `omitted`.
  Arguments given_arguments(const Names& omitted) const;
  [[noreturn]] void refuse_unknown(std::string_view word) const;

  const std::deque<Option>& options() const { return options_; }
  const std::string& summary() const { return summary_; }
  const std::string& example() const { return example_; }

 private:
  template <typename Field, typename Parse>
  Option& bind(std::string name, std::string label, std::string help, Field& field, const Parse& parse) {
    Option& option = declare(std::move(name), std::move(label), std::move(help));
    if constexpr (std::is_same_v<Field, std::vector<decltype(parse(std::string()))>>) {
      option.is_repeatable = true;
      option.read = [&field, parse = parse](const std::string& text) { field.push_back(parse(text)); };
    } else {
      option.read = [&field, parse = parse](const std::string& text) { field = parse(text); };
    }
    return option;
  }
  static std::string as_typed(const std::string& text) { return text; }
  static std::function<int(const std::string&)> count_within(int least, int most);
  Option& declare(std::string name, std::string label, std::string help);
  void add_from_config(const std::string& path, std::vector<std::vector<Given>>& by_option) const;
  void check_rules(const Option& option) const;

  std::string summary_, example_;
  std::string config_;
  std::string group_ = "Options";
  std::deque<Option> options_;
  std::vector<std::function<void()>> steps_;
};

// A parser that also holds its number within bounds.
std::function<double(const std::string&)> number_within(double least, double most,
                                                        double (*parse)(std::string_view) = parse_number);

// The option that an error is about, with which its message opens. Empty if it is about none.
std::string_view option_of(std::string_view message);
// As JSON and Python spell an option: max_pp, or model.
std::string keyword_of(std::string_view option);

// The arguments that ask for `request`, after `command`.
template <typename Request>
Arguments arguments_of(Arguments command, const Request& request,
                       void (*declare)(Schema&, std::type_identity_t<Request>&)) {
  Request bound;
  Schema schema;
  declare(schema, bound);
  bound = request;
  for (std::string& word : schema.arguments()) command.push_back(std::move(word));
  return command;
}

// What a result has to say beside its figures.
struct Outcome {
  bool is_no = false;
  std::vector<std::string> warnings;  // where the answer is no, the last says why
  std::vector<std::string> losses;  // which the readable report lists, so they are warnings only beside JSON
};

}  // namespace racktwin
