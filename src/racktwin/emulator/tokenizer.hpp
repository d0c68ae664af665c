#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace racktwin {

// A byte-level BPE tokenizer.json. Any other kind is refused by name. Any thread may use it.
class Tokenizer {
 public:
  // The file, or a folder that holds it.
  explicit Tokenizer(const std::string& path);

  // Special tokens spelled in the text become their ids, and invalid UTF-8 becomes U+FFFD. `framed` adds what
  // the post-processor puts around a text, such as Llama 3's first token.
  std::vector<int> encode(std::string_view text, bool framed = true) const;
  // Valid UTF-8: a character cut short becomes U+FFFD. Ids in a model's padded vocabulary give nothing.
  std::string decode(std::span<const int> ids, bool keep_special = false) const;

  // One more than the largest id.
  std::size_t vocabulary_size() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace racktwin
