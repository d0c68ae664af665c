#include "racktwin/launch/shell_reader.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin::launch {
namespace {

constexpr int kDeepestScript = 8;
constexpr std::size_t kDeepestBlock = 64;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

// These may name a server or a script, and start neither.
bool only_mentions(std::string_view program) {
  return is_one_of(program,
                   {"echo",  "printf",  "cat",   "chmod", "cp",  "mv",   "rm",  "ls", "grep", "pgrep",
                    "pkill", "killall", "which", "type",  "pip", "pip3", "tee", "[",  "[[",   "test"});
}

std::string without_dot(const std::string& path) {
  return path.starts_with("./") ? path.substr(2) : path;
}

}  // namespace

class ShellReader::Script {
 public:
  Script(ShellReader& reader, std::string_view text) : reader_(reader), text_(text), rest_(text) {}

  void read(const std::string& origin) {
    const bool has_lines = trim(text_).find('\n') != std::string_view::npos;
    try {
      while (!rest_.empty()) read_statement();
    } catch (const InputError& error) {
      if (!has_lines) throw InputError("{}: {}", origin, error.what());
      throw InputError("{}:{}: {}", origin, 1 + std::ranges::count(text_.substr(0, start_), '\n'),
                       error.what());
    }
    while (!blocks_.empty()) close_block();
  }

 private:
  struct Block {
    bool is_doubtful = true;
    std::vector<std::string> assigned;
    // Of a `for`: its variable, the values still to come (the next last), and where its body starts.
    std::string variable;
    Words values;
    std::string_view body;
  };

  struct Statement {
    Words words;
    std::vector<std::pair<std::string, Words>> assignments;
    bool declares = false, exports = false;
    std::string output;
    bool appends = false;
    std::optional<std::string> document_end;
    bool expands_document = true;
  };

  Expander& expander() { return reader_.expander_; }

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view take_line() {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(line.size());
    return line;
  }

  // Also what pasting leaves between words: backslashes whose line ends were lost, and the prompt of a
  // continued line.
  void skip_blanks() {
    while (true) {
      if (const std::size_t joint = continuation_length(rest_)) {
        rest_.remove_prefix(joint);
        if (rest_.starts_with("> ") && rest_.find_first_not_of("> ") == rest_.find('-')) skip("> ");
      } else if (rest_.starts_with('#')) {
        take_line();
      } else if (!skip(" ") && !skip("\t") && !skip("\\ ")) {
        return;
      }
    }
  }

  // Lines that open with a flag belong to the command before, though their backslashes were lost.
  bool skip_to_more_flags() {
    const std::string_view before = rest_;
    while (skip("\n")) skip_blanks();
    if (rest_.starts_with('-')) return true;
    rest_ = before;
    return false;
  }

  std::string one_word() {
    skip_blanks();
    const Words words = expander().word(rest_, false);
    return words.empty() ? "" : words.front().text;
  }

  void read_redirection(Statement& statement) {
    if (skip("<<<")) {
      one_word();
    } else if (skip("<<-") || skip("<<")) {
      skip_blanks();
      statement.expands_document = rest_.substr(0, 1).find_first_of("'\"\\") == std::string_view::npos;
      statement.document_end = one_word();
    } else if (rest_.starts_with("<(") || rest_.starts_with(">(")) {
      rest_.remove_prefix(1);
      take_bracketed(rest_);
    } else {
      const bool is_output = rest_.starts_with('>');
      statement.appends = rest_.starts_with(">>");
      rest_.remove_prefix(std::min(rest_.find_first_not_of("<>&12"), rest_.size()));
      if (const std::string target = one_word(); is_output) statement.output = target;
    }
  }

  bool read_assignment(Statement& statement) {
    const std::size_t length = name_length(rest_);
    const bool appends = rest_.substr(length).starts_with("+=");
    if (length == 0 || !(appends || rest_.substr(length).starts_with('='))) return false;
    const std::string name(rest_.substr(0, length));
    rest_.remove_prefix(length + (appends ? 2 : 1));
    Words values = appends ? expander().variables[name] : Words();
    for (const Word& value : values) expander().spend(value.text.size());
    if (skip("(")) {
      for (skip_blanks(); !skip(")"); skip_blanks()) {
        if (skip("\n")) continue;
        const std::size_t left = rest_.size();
        std::ranges::move(expander().word(rest_), std::back_inserter(values));
        if (rest_.size() == left) throw InputError("the array {} is never closed; add its )", quote(name));
      }
    } else {
      if (values.empty()) values.emplace_back();
      const Words parts = expander().word(rest_, false);
      for (const Word& part : parts) {
        values[0].text += (&part == parts.data() ? "" : " ") + part.text;
        values[0].is_known = values[0].is_known && part.is_known;
      }
    }
    statement.assignments.emplace_back(name, std::move(values));
    return true;
  }

  void open_block(Block block) {
    if (blocks_.size() == kDeepestBlock)
      throw InputError("blocks nest over {} deep; simplify them", kDeepestBlock);
    reader_.doubts_ += block.is_doubtful ? 1 : 0;
    blocks_.push_back(std::move(block));
  }

  // What a branch assigned holds inside it, and is unknown after it.
  void end_branch() {
    if (blocks_.empty()) return;
    for (const std::string& name : std::exchange(blocks_.back().assigned, {}))
      expander().variables[name] = {{"$" + name, false}};
  }

  void close_block() {
    if (blocks_.empty()) return;
    end_branch();
    reader_.doubts_ -= blocks_.back().is_doubtful ? 1 : 0;
    blocks_.pop_back();
  }

  void next_turn() {
    Block& loop = blocks_.back();
    expander().variables[loop.variable] = {std::move(loop.values.back())};
    loop.values.pop_back();
    expander().spend(loop.body.size() - rest_.size());
    rest_ = loop.body;
  }

  void open_loop(const Words& words) {
    if (words.size() < 4 || words[2].text != "in") return open_block({});
    Words values(words.rbegin(), words.rend() - 3);
    const bool is_doubtful = !std::ranges::all_of(values, &Word::is_known);
    open_block(
        {.is_doubtful = is_doubtful, .variable = words[1].text, .values = std::move(values), .body = rest_});
    next_turn();
  }

  bool read_keyword(std::string_view word, Statement& statement) {
    if (is_one_of(word, {"if", "case", "while", "until", "{"})) {
      open_block({});
    } else if (word == "done" && !blocks_.empty() && !blocks_.back().values.empty()) {
      next_turn();
    } else if (is_one_of(word, {"fi", "esac", "done", "}"})) {
      close_block();
    } else if (is_one_of(word, {"else", "elif"})) {
      end_branch();
    } else if (is_one_of(word, {"export", "local", "declare", "readonly"})) {
      statement.declares = true;
      statement.exports = word == "export";
    } else if (word == "function") {
      one_word();
    } else {
      return is_one_of(word, {"then", "do", "!", "$"}) || (statement.declares && word.starts_with('-'));
    }
    return true;
  }

  void read_words(Statement& statement) {
    for (skip_blanks(); !rest_.empty(); skip_blanks()) {
      const std::string_view first = rest_.substr(0, 2);
      if (first[0] == '<' || first[0] == '>' || is_one_of(first, {"&>", "1>", "2>"})) {
        read_redirection(statement);
      } else if (first == "((") {
        take_bracketed(rest_);
        statement.words.push_back({statement.words.empty() ? "test" : "(())"});
      } else if (std::string_view(";&|()\n").find(first[0]) != std::string_view::npos) {
        if (first[0] != '\n' || statement.words.empty() || statement.document_end || !skip_to_more_flags())
          return;
      } else if (!statement.words.empty() || !read_assignment(statement)) {
        Words words = expander().word(rest_);
        if (statement.words.empty() && words.size() == 1 && read_keyword(words[0].text, statement)) continue;
        std::ranges::move(words, std::back_inserter(statement.words));
      }
    }
  }

  void read_document(const Statement& statement) {
    take_line();
    std::string body;
    while (skip("\n")) {
      const std::string_view line = take_line();
      if (trim(line) == *statement.document_end) break;
      body.append(line).append("\n");
    }
    expander().spend(body.size());
    if (statement.expands_document) body = expander().document(body);
    const bool is_tee = statement.words.size() > 1 && statement.words[0].text == "tee";
    const std::string name = without_dot(is_tee ? statement.words.back().text : statement.output);
    if (statement.appends) body = reader_.file(name).value_or("") + body;
    reader_.written_[name] = std::move(body);
  }

  void read_statement() {
    skip_blanks();
    start_ = text_.size() - rest_.size();
    Statement statement;
    read_words(statement);
    if (statement.document_end) read_document(statement);
    if (!statement.words.empty() && statement.words[0].text == "for") return open_loop(statement.words);
    const bool is_guarded = std::exchange(follows_test_, false);
    if (is_guarded) open_block({});
    run(statement);
    if (is_guarded) close_block();
    if (skip("&&") || skip("||")) {
      follows_test_ = !statement.words.empty() && is_one_of(statement.words[0].text, {"[", "[[", "test"});
    } else if (skip(";;")) {
      end_branch();
    } else if (!rest_.empty()) {
      rest_.remove_prefix(1);
    }
  }

  void run(Statement& statement) {
    const bool is_command = !statement.words.empty() && !statement.declares;
    for (auto& [name, values] : statement.assignments) {
      if (statement.exports || is_command) reader_.passed_on_.insert(name);
      if (is_command) continue;
      expander().variables[name] = values;
      const auto doubtful = std::ranges::find(blocks_.rbegin(), blocks_.rend(), true, &Block::is_doubtful);
      if (doubtful != blocks_.rend()) doubtful->assigned.push_back(name);
    }
    if (!is_command || only_mentions(statement.words[0].text)) return;
    if (!reader_.listener_({statement.words, reader_.doubts_ > 0})) follow(statement);
  }

  void follow(Statement& statement) {
    const Words& words = statement.words;
    for (std::size_t at = 0; at < words.size(); ++at) {
      const std::string& text = words[at].text;
      const std::size_t length = name_length(text);
      if (at > 1 && is_one_of(words[at - 1].text, {"-c", "-lc", "-ec"}) && words[at - 2].text.ends_with("sh"))
        return run_script(statement, at, text, "sh -c");
      if (length > 0 && text.substr(length, 1) == "=") {
        statement.assignments.emplace_back(text.substr(0, length),
                                           Words{{text.substr(length + 1), words[at].is_known}});
      } else if (text.ends_with(".sh") || text.ends_with(".sbatch") || text.ends_with(".slurm")) {
        if (const auto script = reader_.file(text)) return run_script(statement, at, *script, quote(text));
        reader_.passed_on_.insert(text);
      }
    }
  }

  // The words after `at` are its arguments.
  void run_script(const Statement& statement, std::size_t at, std::string_view text,
                  const std::string& origin) {
    auto& variables = expander().variables;
    for (const auto& [name, values] : variables) {
      expander().spend(name.size());
      for (const Word& value : values) expander().spend(value.text.size());
    }
    auto before = variables;
    for (const auto& [name, values] : statement.assignments) variables[name] = values;
    const Words arguments(statement.words.begin() + static_cast<std::ptrdiff_t>(at) + 1,
                          statement.words.end());
    variables["@"] = arguments;
    for (std::size_t index = 0; index < arguments.size(); ++index)
      variables[std::to_string(index + 1)] = {arguments[index]};
    reader_.read(text, origin);
    if (!is_one_of(statement.words[0].text, {"source", "."})) variables = std::move(before);
  }

  ShellReader& reader_;
  std::string_view text_, rest_;
  std::size_t start_ = 0;  // of the statement being read
  std::vector<Block> blocks_;
  bool follows_test_ = false;
};

ShellReader::ShellReader(FileLookup files, Listener listener)
    : files_(std::move(files)), listener_(std::move(listener)) {}

void ShellReader::read(std::string_view text, const std::string& origin) {
  if (++depth_ > kDeepestScript)
    throw InputError("scripts start each other over {} deep; give the last one", kDeepestScript);
  expander_.spend(text.size());
  Script(*this, plain_lines(text)).read(origin);
  --depth_;
}

std::optional<std::string> ShellReader::file(const std::string& name) {
  constexpr std::size_t kWorkOfAFile = 1024;
  const auto written = written_.find(without_dot(name));
  std::optional<std::string> text = written != written_.end() ? written->second : files_(name);
  expander_.spend(kWorkOfAFile + (text ? 8 * text->size() : 0));
  return text;
}

std::vector<std::string> ShellReader::unread() const {
  std::vector<std::string> names;
  std::ranges::set_difference(passed_on_, expander_.used, std::back_inserter(names));
  return names;
}

}  // namespace racktwin::launch
