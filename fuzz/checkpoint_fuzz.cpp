// A checkpoint's files: safetensors, their index, the tokenizer, and the arithmetic in config.json.

#include "harness.hpp"
#include "racktwin/emulator/checkpoint.hpp"
#include "racktwin/emulator/computable.hpp"
#include "racktwin/emulator/conventions.hpp"
#include "racktwin/emulator/tokenizer.hpp"
#include "racktwin/model/load.hpp"

namespace racktwin::fuzz {
namespace {

void read_all(const std::string& path) {
  const Checkpoint checkpoint(path);
  for (const std::string& name : checkpoint.names()) checkpoint.read(name);
}

void index(const std::string& text) {
  file_with(with_length(R"({"w":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]}})"
                        "\n???"),
            "a.safetensors");
  if (!names_outside_path(text)) read_all(file_with(text, "index.json"));
}

// The file's own opening is the text to encode.
void tokenizer(const std::string& text) {
  const Tokenizer read(file_with(text, "tokenizer.json"));
  const std::vector<int> ids = read.encode(text.substr(0, 200) + " aab  e\u0301<s> 12\xFF\xC3");
  for (const int id : ids)
    require(id >= 0 && static_cast<std::size_t>(id) < read.vocabulary_size(), "ids are in the vocabulary");
  read.decode(ids, true);
}

void conventions(const std::string& text) {
  const std::string path = file_with(text, "config.json");
  const Model model = load_model(path);
  emulator::require_computable(model);
  emulator::read_conventions(path.substr(0, path.rfind('/')), model);
}

}  // namespace

Parsers parsers() {
  return {{"safetensors", [](const std::string& text) { read_all(file_with(with_length(text))); }},
          {"safetensors-raw", [](const std::string& text) { read_all(file_with(text)); }},
          {"index", index},
          {"tokenizer", tokenizer},
          {"conventions", conventions}};
}

}  // namespace racktwin::fuzz
