#include "racktwin/launch/shell_reader.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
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
                   {"echo",    "printf", "cat",  "chmod", "cp",   "mv",  "rm", "ls", "grep", "pgrep", "pkill",
                    "killall", "which",  "type", "pip",   "pip3", "tee", "[",  "[[", "test", "trap"});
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
    while (blocks_.size() > outer_blocks_) close_block();
  }

 private:
  struct Statement {
    Words words;
    std::vector<std::pair<std::string, Words>> assignments;
    std::string declarer;  // such as export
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
      const Word value = joined(expander().word(rest_, false));
      values[0] = {values[0].text + value.text, values[0].is_known && value.is_known};
    }
    statement.assignments.emplace_back(name, std::move(values));
    return true;
  }

  void open_block(Block block) {
    if (blocks_.size() == kDeepestBlock)
      throw InputError("blocks nest over {} deep; simplify them", kDeepestBlock);
    blocks_.push_back(std::move(block));
  }

  void assign(const std::string& name, Words values) {
    expander().variables[name] = std::move(values);
    if (Block* block = innermost_doubt()) block->assigned.push_back(name);
  }

  void forget(const std::string& name) { assign(name, {{"$" + name, false}}); }

  void write(const std::string& name, std::optional<Word> text) {
    reader_.written_[without_dot(name)] = std::move(text);
    if (Block* block = innermost_doubt()) block->written.push_back(without_dot(name));
  }

  Block* innermost_doubt() {
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(),
                                    [](const Block& block) { return block.runs != Runs::once; });
    return found == blocks_.rend() ? nullptr : &*found;
  }

  // What a branch assigned or wrote holds inside it, and is unknown after it.
  void end_branch() {
    if (blocks_.size() == outer_blocks_) return;
    for (const std::string& name : std::exchange(blocks_.back().assigned, {}))
      expander().variables[name] = {{"$" + name, false}};
    for (const std::string& name : std::exchange(blocks_.back().written, {})) reader_.written_[name].reset();
  }

  void close_block() {
    end_branch();
    if (blocks_.size() > outer_blocks_) blocks_.pop_back();
  }

  void next_turn() {
    Block& loop = blocks_.back();
    expander().variables[loop.variable] = {std::move(loop.values.back())};
    loop.values.pop_back();
    expander().spend(loop.body.size() - rest_.size());
    rest_ = loop.body;
  }

  void open_loop(const Words& words) {
    if (is_defining_ || words.size() < 4 || words[2].text != "in") return open_block({Runs::any_number});
    open_block({.runs = std::ranges::all_of(words, &Word::is_known) ? Runs::once : Runs::any_number,
                .variable = words[1].text,
                .values = Words(words.rbegin(), words.rend() - 3),
                .body = rest_});
    next_turn();
  }

  // Passes over the body, which is read at each call.
  void define(const std::string& name) {
    skip_blanks();
    skip("()");
    if (std::exchange(is_defining_, true)) return;
    while (skip("\n") || skip(" ")) skip_blanks();
    const std::string_view body = rest_;
    const std::size_t outside = blocks_.size();
    if (rest_.starts_with('(')) take_bracketed(rest_);
    while (!rest_.empty() && (rest_.size() == body.size() || blocks_.size() > outside)) read_statement();
    reader_.functions_[name] = body.substr(0, body.size() - rest_.size());
    is_defining_ = false;
  }

  bool read_keyword(std::string_view word, Statement& statement) {
    if (is_one_of(word, {"if", "case", "{"})) {
      open_block({word == "{" && !std::exchange(follows_test_, false) ? Runs::once : Runs::perhaps});
    } else if (is_one_of(word, {"while", "until"})) {
      open_block({Runs::any_number});
    } else if (word == "done" && blocks_.size() > outer_blocks_ && !blocks_.back().values.empty()) {
      next_turn();
    } else if (is_one_of(word, {"fi", "esac", "done", "}"})) {
      close_block();
    } else if (is_one_of(word, {"else", "elif"})) {
      end_branch();
    } else if (is_one_of(word, {"export", "local", "declare", "readonly"})) {
      statement.declarer = word;
    } else if (word == "function") {
      define(one_word());
    } else {
      return is_one_of(word, {"then", "do", "!", "$"}) ||
             (!statement.declarer.empty() && word.starts_with('-'));
    }
    return true;
  }

  void read_words(Statement& statement) {
    for (skip_blanks(); !rest_.empty(); skip_blanks()) {
      const std::string_view first = rest_.substr(0, 2);
      if (first[0] == '<' || first[0] == '>' || is_one_of(first, {"&>", "1>", "2>"})) {
        read_redirection(statement);
      } else if (first == "((") {
        static const Regex kAssigned(R"(\w+(?= *(\+\+|--|[-+*/]?=[^=])))");
        const std::string_view sum = take_bracketed(rest_);
        if (const auto [from, to] = kAssigned.find(sum, 0); from < to && !is_defining_)
          forget(std::string(sum.substr(from, to - from)));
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

  Word read_document(const Statement& statement) {
    if (const std::string_view after = take_line();
        after.starts_with("&&") || (after.starts_with('|') && !after.starts_with("||")))
      throw InputError(
          "a here-document is piped or chained to another command, which is not followed; write it to a "
          "file");
    std::string body;
    while (skip("\n")) {
      const std::string_view line = take_line();
      if (trim(line) == *statement.document_end) break;
      body.append(line).append("\n");
    }
    expander().spend(body.size());
    return statement.expands_document ? expander().document(body) : Word{body};
  }

  // Only what cat or tee copies from a here-document is known.
  void write_files(const Statement& statement, std::optional<Word> text) {
    const Words& words = statement.words;
    const std::string_view program = words.empty() ? std::string_view() : words[0].text;
    const auto has_flag = [&](const char* flag) {
      return std::ranges::any_of(words, [&](const Word& word) { return word.text.starts_with(flag); });
    };
    const bool edits = is_one_of(program, {"tee", "cp", "mv"}) ||
                       (is_one_of(program, {"sed", "yq", "perl"}) && has_flag("-i"));
    const std::string name = without_dot(edits ? words.back().text : statement.output);
    if (text && (name.empty() || !is_one_of(program, {"cat", "tee"})) && program != "cat")
      mention(text->text);
    if (name.empty()) return;
    if (!is_one_of(program, {"cat", "tee"})) text.reset();
    if (text && (statement.appends || has_flag("-a"))) {
      const auto known = reader_.written_.find(name);
      if (known != reader_.written_.end() && !known->second) return;
      text = joined({reader_.file(name).value_or(Word()), {"\n" + text->text, text->is_known}});
    }
    write(name, std::move(text));
  }

  void read_statement() {
    skip_blanks();
    start_ = text_.size() - rest_.size();
    Statement statement;
    read_words(statement);
    const Words& words = statement.words;
    if (words.size() == 1 && rest_.starts_with("()")) return define(words[0].text);
    const std::optional<Word> document =
        statement.document_end ? std::optional(read_document(statement)) : std::nullopt;
    if (!words.empty() && words[0].text == "for") return open_loop(words);
    const bool is_guarded = std::exchange(follows_test_, false);
    if (!is_defining_) {
      if (is_guarded) open_block({});
      write_files(statement, document);
      run(statement);
      if (is_guarded) close_block();
    }
    if (skip("||")) {
      follows_test_ = true;
    } else if (skip("&&")) {
      follows_test_ =
          is_guarded ||
          (!words.empty() && is_one_of(words[0].text, {"[", "[[", "test", "grep", "command", "which"}));
    } else if (skip(";;")) {
      end_branch();
    } else if (!rest_.empty()) {
      follows_test_ = is_guarded && words.empty() && statement.assignments.empty();
      rest_.remove_prefix(1);
    }
  }

  bool run_builtin(const Words& words) {
    const std::string& program = words[0].text;
    if (program == "shift" || (program == "set" && words.size() > 2 && words[1].text == "--")) {
      // The first node of a worker is the one that is read.
      const bool is_idle =
          program == "set" ? words[2].text == "--headless" : expander().variables["@"].empty();
      if (!is_idle) forget("@");
    } else if (is_one_of(program, {"read", "unset", "mapfile", "readarray", "let"}) ||
               program.find("]=") != std::string::npos) {
      for (const Word& word : words) forget(word.text.substr(0, name_length(word.text)));
    } else if (is_one_of(program, {"break", "continue"})) {
      const auto loop = std::find_if(blocks_.rbegin(), blocks_.rend(), [](const Block& block) {
        return !block.variable.empty() || block.runs == Runs::any_number;
      });
      if (loop != blocks_.rend()) loop->runs = Runs::any_number;
    } else {
      return only_mentions(program);
    }
    return true;
  }

  void run(Statement& statement) {
    ShellCommand command{statement.words};
    const bool is_command = !statement.words.empty() && statement.declarer.empty();
    for (const auto& [name, values] : statement.assignments) {
      if (statement.declarer == "export") reader_.exported_.insert(name);
      if (statement.declarer == "local") reader_.locals_.push_back(name);
      if (is_command) command.variables[name] = joined(values);
      if (!is_command) assign(name, values);
    }
    for (const Word& word : statement.words) {
      if (statement.declarer == "export") reader_.exported_.insert(word.text);
      if (is_one_of(word.text, {"xargs", "parallel", "pdsh", "clush"})) command.runs = Runs::any_number;
    }
    if (!is_command || run_builtin(statement.words)) return;
    if (const auto function = reader_.functions_.find(statement.words[0].text);
        function != reader_.functions_.end())
      return run_script(statement, 0, std::string(function->second), function->first, true);
    for (const Block& block : blocks_) command.runs = std::max(command.runs, block.runs);
    if (!reader_.listener_(command)) follow(statement);
  }

  // Text that is handed to a program, such as ssh, which may run it any number of times.
  void mention(std::string text) const {
    std::ranges::replace_if(text, [](char letter) { return letter == '\n' || letter == '\\'; }, ' ');
    ShellCommand command{.runs = Runs::any_number};
    for (const std::string_view part : split(text, ' ')) {
      if (!part.empty()) command.words.push_back({std::string(part)});
    }
    reader_.listener_(command);
  }

  void follow(Statement& statement) {
    const Words& words = statement.words;
    const bool is_sourced = is_one_of(words[0].text, {"source", "."});
    if (std::ranges::none_of(words, &Word::is_known)) reader_.unfollowed.insert(words[0].text);
    for (std::size_t at = 0; at < words.size(); ++at) {
      const std::string& text = words[at].text;
      const std::string_view before = at > 0 ? words[at - 1].text : std::string_view();
      const std::size_t length = name_length(text);
      if (before == "eval" ||
          (at > 1 && before.starts_with('-') && before.ends_with('c') && words[at - 2].text.ends_with("sh")))
        return run_script(statement, std::min(at + 1, words.size() - 1), text, "sh -c", before == "eval");
      if (text.find(' ') != std::string::npos) mention(text);
      if (length > 0 && text.substr(length, 1) == "=") {
        statement.assignments.emplace_back(text.substr(0, length),
                                           Words{{text.substr(length + 1), words[at].is_known}});
      } else if (text.ends_with(".sh") || text.ends_with(".sbatch") || text.ends_with(".slurm") ||
                 (is_sourced && at == 1)) {
        if (const auto script = reader_.file(text))
          return run_script(statement, at, script->text, quote(text), is_sourced);
        reader_.unfollowed.insert(text);
      }
    }
  }

  // The words after `at` are its arguments.
  void run_script(const Statement& statement, std::size_t at, std::string_view text,
                  const std::string& origin, bool shares_variables) {
    auto& variables = expander().variables;
    for (const auto& [name, values] : variables) {
      expander().spend(name.size());
      for (const Word& value : values) expander().spend(value.text.size());
    }
    auto before = variables;
    const std::vector<std::string> outer_locals = std::exchange(reader_.locals_, {"@"});
    for (const auto& [name, values] : statement.assignments) {
      variables[name] = values;
      reader_.exported_.insert(name);
      reader_.locals_.push_back(name);
    }
    variables["@"] =
        Words(statement.words.begin() + static_cast<std::ptrdiff_t>(at) + 1, statement.words.end());
    reader_.read(text, origin);
    for (const std::string& name : std::exchange(reader_.locals_, outer_locals)) {
      variables.erase(name);
      if (before.contains(name)) variables[name] = before[name];
    }
    if (!shares_variables) variables = std::move(before);
  }

  ShellReader& reader_;
  std::string_view text_, rest_;
  std::size_t start_ = 0;  // of the statement being read
  std::vector<Block>& blocks_ = reader_.blocks_;
  std::size_t outer_blocks_ = blocks_.size();  // those of the scripts that started this one
  bool is_defining_ = false;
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

std::optional<Word> ShellReader::file(const std::string& name) {
  constexpr std::size_t kWorkOfAFile = 1024;
  std::optional<Word> text;
  if (const auto written = written_.find(without_dot(name)); written != written_.end()) {
    text = written->second;
    if (!text)
      throw InputError(
          "{} is written under a condition or by a program, so only a running shell would know it; write it "
          "in one here-document",
          quote(name));
  } else if (std::optional<std::string> found = files_(name)) {
    text = Word{std::move(*found)};
  }
  expander_.spend(kWorkOfAFile + (text ? 8 * text->text.size() : 0));
  return text;
}

Variables ShellReader::environment() {
  Variables variables;
  for (const std::string& name : exported_) {
    const auto found = expander_.variables.find(name);
    if (found != expander_.variables.end())
      expander_.spend((variables[name] = joined(found->second)).text.size());
  }
  return variables;
}

}  // namespace racktwin::launch
