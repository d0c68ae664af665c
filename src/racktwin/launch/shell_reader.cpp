#include "racktwin/launch/shell_reader.hpp"

#include <algorithm>
#include <utility>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"

namespace racktwin::launch {
namespace {

constexpr std::size_t kDeepestScript = 8, kDeepestBlock = 64, kWorkOfAFile = 1024;

// `choices` has a space before and after each.
bool is_one_of(std::string_view word, std::string_view choices) {
  return word.find(' ') == std::string_view::npos && choices.find(fmt::format(" {} ", word)) < choices.size();
}

// A file that the script writes is held as a variable, so that conditions bear on both alike.
std::string file_variable(const std::string& path) {
  return ">" + path.substr(path.starts_with("./") ? 2 : 0);
}

class ShellReader : Expander {
 public:
  ShellReader(const FileLookup& files, const ShellListener& listener) : files_(files), listener_(listener) {}

  // Errors name `origin`, and the line where there are several.
  void read(std::string_view text, const std::string& origin) {
    if (++depth_ > kDeepestScript)
      throw InputError("scripts start each other over {} deep; give the last one", kDeepestScript);
    spend(text.size());
    // Pasting leaves spaces after a backslash, and the prompt of a continued line.
    static const Regex kPasted(R"(\\\K[ \t]+(?=\n)|(?<=\n)> (?= *-))");
    const std::string lines = kPasted.replace(plain_lines(text), "");
    const auto outer = std::pair(std::exchange(rest_, lines), std::exchange(outer_blocks_, blocks_.size()));
    std::string_view before;
    try {
      for (skip_blanks(); !rest_.empty(); skip_blanks()) {
        before = std::string_view(lines).substr(0, lines.size() - rest_.size());
        read_statement();
      }
    } catch (const InputError& error) {
      if (trim(lines).find('\n') == std::string_view::npos) throw InputError("{}: {}", origin, error.what());
      throw InputError("{}:{}: {}", origin, 1 + std::ranges::count(before, '\n'), error.what());
    }
    while (blocks_.size() > outer_blocks_) close_block();
    std::tie(rest_, outer_blocks_) = outer;
    --depth_;
  }

  std::set<std::string> unfollowed;

 private:
  struct Block {
    Runs runs = Runs::perhaps;
    Values outer;  // what the block around it has replaced
    // Of a `for`: its variable, the values still to come (the next last), and where its body starts.
    std::string variable;
    Words values;
    std::string_view body;
  };
  struct Statement {
    Words words;
    std::map<std::string, Marked> assignments;
    std::string declarer;  // such as export
    std::string output;
    bool appends = false, expands_document = true;
    std::optional<std::string> document_end;

    std::string_view program() const { return words.empty() ? std::string_view() : words[0].text; }
  };

  bool skip(std::string_view text) { return rest_.starts_with(text) && !take(rest_, text.size()).empty(); }
  std::string_view take_line() { return take(rest_, rest_.find('\n')); }
  void forget(const std::string& name) { assign(name, marked({"$" + name, false})); }

  // Also backslashes whose line ends were lost.
  void skip_blanks() {
    while (skip(" ") || skip("\t") || skip("\\\n") || skip("\\ ")) continue;
    if (rest_.starts_with('#')) take_line();
  }

  // Lines that open with a flag belong to the command before, though their backslashes were lost.
  bool skip_to_more_flags() {
    const std::string_view before = rest_;
    while (skip("\n")) skip_blanks();
    if (!rest_.starts_with('-')) rest_ = before;
    return rest_.starts_with('-');
  }

  std::string one_word() {
    skip_blanks();
    return word_of(word(rest_, false)).text;
  }

  void read_redirection(Statement& statement) {
    const std::string_view sign = take(rest_, rest_.find_first_not_of("<>&", 1));
    if (rest_.starts_with('(')) {
      take_bracketed(rest_);
    } else if (sign == "<<") {
      skip("-");
      skip_blanks();
      statement.expands_document = rest_.substr(0, 1).find_first_of("'\"\\") == std::string_view::npos;
      statement.document_end = one_word();
    } else if (const std::string target = one_word(); sign.ends_with('>') && sign[0] != '2') {
      statement.output = target;
      statement.appends = sign.ends_with(">>");
    }
  }

  bool read_assignment(Statement& statement) {
    const std::string name(rest_.substr(0, name_length(rest_)));
    const bool appends = !name.empty() && skip(name + "+=");
    if (name.empty() || !(appends || skip(name + "="))) return false;
    Marked& value = statement.assignments[name] = appends ? find(name).value_or("") : "";
    if (!skip("(")) {
      value += kKept + word(rest_, false);
      std::ranges::replace(value, kBreak, ' ');
      return true;
    }
    for (skip_blanks(); !skip(")"); skip_blanks()) {
      const std::size_t left = rest_.size();
      if (!skip("\n")) value += (value.empty() ? "" : Marked{kBreak}) + word(rest_);
      if (rest_.size() == left) throw InputError("the array {} is never closed; add its )", quote(name));
    }
    return true;
  }

  void open_block(Block block) {
    if (blocks_.size() == kDeepestBlock)
      throw InputError("blocks nest over {} deep; simplify them", kDeepestBlock);
    blocks_.emplace_back(std::move(block)).outer.swap(replaced);
  }

  // What a branch assigned or wrote holds inside it, and is unknown after it.
  void end_branch() {
    if (blocks_.size() == outer_blocks_) return;
    for (const auto& each : replaced) {
      if (blocks_.back().runs != Runs::once) forget(each.first);
    }
    blocks_.back().outer.merge(std::exchange(replaced, {}));
  }

  void close_block() {
    if (blocks_.size() == outer_blocks_) return;
    end_branch();
    replaced.swap(blocks_.back().outer);
    blocks_.pop_back();
  }

  void next_turn() {
    Block& loop = blocks_.back();
    assign(loop.variable, marked(loop.values.back()));
    loop.values.pop_back();
    spend(loop.body.size() - rest_.size());
    rest_ = loop.body;
  }

  void open_loop(const Words& words) {
    if (is_defining_ || words.size() < 4 || words[2].text != "in") return open_block({Runs::any_number});
    const Runs runs = std::ranges::all_of(words, &Word::is_known) ? Runs::once : Runs::any_number;
    open_block({runs, {}, words[1].text, Words(words.rbegin(), words.rend() - 3), rest_});
    next_turn();
  }

  // Passes over the body, which is read at each call.
  void define(const std::string& name) {
    while (skip("()") || skip("\n") || skip(" ")) skip_blanks();
    if (std::exchange(is_defining_, true)) return;
    const std::string_view body = rest_;
    const std::size_t outside = blocks_.size();
    if (rest_.starts_with('(')) take_bracketed(rest_);
    while (!rest_.empty() && (rest_.size() == body.size() || blocks_.size() > outside)) read_statement();
    functions_[name] = body.substr(0, body.size() - rest_.size());
    is_defining_ = false;
  }

  bool read_keyword(std::string_view text, Statement& statement) {
    if (is_one_of(text, " if case { while until ")) {
      const bool is_sure = text == "{" && !std::exchange(follows_test_, false);
      open_block({is_sure                            ? Runs::once
                  : is_one_of(text, " while until ") ? Runs::any_number
                                                     : Runs::perhaps});
    } else if (is_one_of(text, " fi esac done } ")) {
      blocks_.size() > outer_blocks_ && !blocks_.back().values.empty() ? next_turn() : close_block();
    } else if (is_one_of(text, " else elif ")) {
      end_branch();
    } else if (is_one_of(text, " export local declare readonly ")) {
      statement.declarer = text;
    } else if (text == "function") {
      define(one_word());
    } else {
      return is_one_of(text, " then do ! $ ") || (!statement.declarer.empty() && text.starts_with('-'));
    }
    return true;
  }

  void read_words(Statement& statement) {
    for (skip_blanks(); !rest_.empty(); skip_blanks()) {
      const std::string_view first = rest_.substr(0, 2);
      if (first[0] == '<' || first[0] == '>' || is_one_of(first, " &> 1> 2> ")) {
        read_redirection(statement);
      } else if (first == "((") {
        static const Regex kAssigned(R"(\w+(?= *(\+\+|--|[-+*/]?=[^=])))");
        const std::string_view sum = take_bracketed(rest_);
        if (const auto [from, to] = kAssigned.find(sum, 0); from < to && !is_defining_)
          forget(std::string(sum.substr(from, to - from)));
        statement.words.push_back({"test"});
      } else if (std::string_view(";&|()\n").find(first[0]) != std::string_view::npos) {
        if (first[0] != '\n' || statement.words.empty() || statement.document_end || !skip_to_more_flags())
          return;
      } else if (!statement.words.empty() || !read_assignment(statement)) {
        Words words = words_of(word(rest_));
        if (statement.words.empty() && words.size() == 1 && read_keyword(words[0].text, statement)) continue;
        std::ranges::move(words, std::back_inserter(statement.words));
      }
    }
  }

  std::optional<Marked> read_document(const Statement& statement) {
    if (!statement.document_end) return std::nullopt;
    if (const auto after = take_line();
        after.starts_with("&&") || (after.starts_with('|') && !after.starts_with("||")))
      throw InputError("a here-document is piped or chained to another command; write it to a file");
    const std::string_view start = rest_;
    std::string_view body;
    while (skip("\n") && trim(take_line()) != *statement.document_end)
      body = start.substr(1, start.size() - rest_.size());
    spend(body.size());
    return statement.expands_document ? quoted(body, false) : Marked(body);
  }

  // Only what cat or tee copies from a here-document is known.
  void write_files(const Statement& statement, const std::optional<Marked>& text) {
    const std::string_view program = statement.program();
    const auto has_flag = [&](const char* flag) {
      return std::ranges::any_of(statement.words,
                                 [&](const Word& each) { return each.text.starts_with(flag); });
    };
    const bool edits =
        is_one_of(program, " tee cp mv ") || (is_one_of(program, " sed yq perl ") && has_flag("-i"));
    const std::string& name = edits ? statement.words.back().text : statement.output;
    const bool copies = text && is_one_of(program, " cat tee ");
    if (text && !copies) mention(*text);
    if (name.empty()) return;
    if (!copies) return forget(file_variable(name));
    const bool appends = statement.appends || has_flag("-a");
    assign(file_variable(name), (appends ? contents(name).value_or("") + "\n" : "") + *text);
  }

  std::optional<Marked> contents(const std::string& name) {
    const std::optional<Marked> written = find(file_variable(name));
    return written ? written : files_(name);
  }

  std::optional<Word> file(const std::string& name) {
    const std::optional<Marked> text = contents(name);
    if (text && text->starts_with(marked({"$>", false})))
      throw InputError(
          "{} is written under a condition or by a program, so only a running shell would know it; write it "
          "in one here-document",
          quote(name));
    spend(kWorkOfAFile + (text ? 8 * text->size() : 0));
    return text ? std::optional(word_of(*text)) : std::nullopt;
  }

  void read_statement() {
    Statement statement;
    read_words(statement);
    if (statement.words.size() == 1 && rest_.starts_with("()")) return define(statement.words[0].text);
    const std::optional<Marked> document = read_document(statement);
    if (statement.program() == "for") return open_loop(statement.words);
    const bool is_guarded = std::exchange(follows_test_, false);
    if (!is_defining_) {
      open_block({is_guarded ? Runs::perhaps : Runs::once});
      write_files(statement, document);
      run(statement);
      close_block();
    }
    if (skip(";;")) return end_branch();
    if (skip("&&")) {
      follows_test_ = is_guarded || is_one_of(statement.program(), " [ [[ test grep command which ");
    } else {
      follows_test_ =
          rest_.starts_with("||") || (is_guarded && statement.words.empty() && statement.assignments.empty());
      take(rest_, 1);
    }
  }

  bool run_builtin(const Words& words) {
    const std::string& program = words[0].text;
    if (program == "shift" || (program == "set" && words.size() > 2 && words[1].text == "--")) {
      // The first node of a worker is the one that is read.
      if (program == "set" ? words[2].text != "--headless" : find("@") != "") forget("@");
    } else if (is_one_of(program, " read unset mapfile readarray let ") ||
               program.find("]=") < program.size()) {
      for (const Word& each : words) forget(each.text.substr(0, name_length(each.text)));
    } else if (is_one_of(program, " break continue ")) {
      Block* loop = nullptr;
      for (Block& each : blocks_)
        loop = !each.variable.empty() || each.runs == Runs::any_number ? &each : loop;
      if (loop != nullptr) loop->runs = Runs::any_number;
    } else {
      // These may name a server or a script, and start neither.
      return is_one_of(program,
                       " echo printf cat chmod cp mv rm ls grep pgrep pkill killall which type pip pip3 tee "
                       "[ [[ test trap ");
    }
    return true;
  }

  Variables environment(const Statement& statement) {
    Variables all;
    for (const std::string& name : exported_) {
      if (const std::optional<Marked> value = find(name)) all[name] = word_of(*value);
    }
    for (const auto& [name, value] : statement.assignments) all[name] = word_of(value);
    return all;
  }

  void run(Statement& statement) {
    const bool is_command = !statement.words.empty() && statement.declarer.empty();
    for (const auto& [name, value] : statement.assignments) {
      declared_[statement.declarer].insert(name);
      if (!is_command) assign(name, value);
    }
    Runs runs = std::ranges::max_element(blocks_, {}, &Block::runs)->runs;
    for (const Word& each : statement.words) {
      if (!is_command) declared_[statement.declarer].insert(each.text);
      if (is_one_of(each.text, " xargs parallel pdsh clush ")) runs = Runs::any_number;
    }
    if (!is_command || run_builtin(statement.words)) return;
    if (const auto function = functions_.find(statement.words[0].text); function != functions_.end())
      return run_script(statement, 0, std::string(function->second), function->first, true);
    const auto open = [&](const std::string& name) { return file(name); };
    if (!listener_({statement.words, runs, [&] { return environment(statement); }, open})) follow(statement);
  }

  // Text that is handed to a program, such as ssh, which may run it any number of times.
  void mention(Marked text) {
    std::ranges::replace(text, '\\', ' ');
    listener_({words_of(unquoted(text)), Runs::any_number, [] { return Variables(); }});
  }

  void follow(Statement& statement) {
    const Words& words = statement.words;
    const bool is_sourced = is_one_of(words[0].text, " source . ");
    if (std::ranges::none_of(words, &Word::is_known)) unfollowed.insert(words[0].text);
    for (std::size_t at = 0; at < words.size(); ++at) {
      const std::string& text = words[at].text;
      const std::string_view before = at > 0 ? words[at - 1].text : std::string_view();
      if (before == "eval" ||
          (at > 1 && before.starts_with('-') && before.ends_with('c') && words[at - 2].text.ends_with("sh")))
        return run_script(statement, std::min(at + 1, words.size() - 1), text, "sh -c", before == "eval");
      if (text.find(' ') != std::string::npos) mention(text);
      if (const std::size_t length = name_length(text); length > 0 && text.substr(length, 1) == "=") {
        statement.assignments[text.substr(0, length)] = marked({text.substr(length + 1), words[at].is_known});
      } else if (text.ends_with(".sh") || text.ends_with(".sbatch") || text.ends_with(".slurm") ||
                 (is_sourced && at == 1)) {
        if (const auto script = file(text))
          return run_script(statement, at, script->text, quote(text), is_sourced);
        unfollowed.insert(text);
      }
    }
  }

  // The words after `at` are its arguments. Files outlast it, and variables too if it shares them.
  void run_script(const Statement& statement, std::size_t at, std::string_view text,
                  const std::string& origin, bool shares_variables) {
    const std::set<std::string> outer_locals = std::exchange(locals_, {"@"});
    for (const auto& [name, value] : statement.assignments) {
      assign(name, value);
      exported_.insert(name);
      locals_.insert(name);
    }
    Marked arguments;
    while (++at < statement.words.size())
      arguments += (arguments.empty() ? "" : Marked{kBreak}) + marked(statement.words[at]);
    assign("@", arguments);
    read(text, origin);
    std::erase_if(replaced, [&](const auto& each) {
      const bool lasts = each.first.starts_with('>') || (shares_variables && !locals_.contains(each.first));
      if (!lasts) variables[each.first] = each.second;
      return !lasts;
    });
    locals_ = outer_locals;
  }

  const FileLookup& files_;
  const ShellListener& listener_;
  std::map<std::string, std::string> functions_;
  std::map<std::string, std::set<std::string>> declared_;  // the names after each declarer
  std::set<std::string>&exported_ = declared_["export"], &locals_ = declared_["local"];
  std::vector<Block> blocks_;
  std::string_view rest_;
  std::size_t depth_ = 0, outer_blocks_ = 0;  // of the scripts that started this one
  bool is_defining_ = false, follows_test_ = false;
};

}  // namespace

std::set<std::string> read_script(std::string_view text, const std::string& origin, const FileLookup& files,
                                  const ShellListener& listener) {
  ShellReader reader(files, listener);
  reader.read(text, origin);
  return std::move(reader.unfollowed);
}

}  // namespace racktwin::launch
