#include "server/prompts.hpp"

#include <array>
#include <functional>

#include "racktwin/core/random.hpp"
#include "server/message.hpp"

namespace racktwin::server {
namespace {

constexpr int kBlockTokens = 64;

Arrival from_bytes(std::string_view bytes, std::size_t bytes_per_token) {
  const std::size_t tokens = (bytes.size() + bytes_per_token - 1) / bytes_per_token;
  Arrival arrival{.input = std::max(1, static_cast<int>(tokens)), .block_tokens = kBlockTokens};
  const std::size_t block = kBlockTokens * bytes_per_token;
  std::uint64_t key = bytes_per_token;
  arrival.blocks.reserve(bytes.size() / block);
  // As in an engine, only whole blocks are cached.
  for (; bytes.size() >= block; bytes.remove_prefix(block)) {
    key = Random::mix(key + std::hash<std::string_view>()(bytes.substr(0, block)));
    arrival.blocks.push_back(key);
  }
  return arrival;
}

Arrival from_ids(const std::vector<int>& ids) {
  return from_bytes({reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int)}, sizeof(int));
}

}  // namespace

Arrival arrival_of(const Prompt& prompt, const std::optional<Tokenizer>& tokenizer) {
  if (!prompt.ids.empty()) return from_ids(prompt.ids);
  return tokenizer ? from_ids(tokenizer->encode(prompt.text)) : from_bytes(prompt.text, kBytesPerToken);
}

void add_images(Arrival& arrival, const Prompt& prompt, const Model& model, Pixels usual) {
  if (prompt.images.empty()) return;
  try {
    for (const std::optional<Pixels>& size : prompt.images)
      arrival.visual += one_image(model, size.value_or(usual));
  } catch (const InputError& error) {
    throw Refusal(400, error.what(), "", "messages");
  }
  arrival.blocks.resize(arrival.blocks.size() * prompt.text_before_images /
                        std::max<std::size_t>(1, prompt.text.size()));
  arrival.input += static_cast<int>(std::min<double>(arrival.visual.tokens, kLongestSequence));
}

std::string_view filler_word(int place) {
  constexpr std::array<std::string_view, 12> kWords = {" this", " text", " is",   " only", " here",  " to",
                                                       " take", " the",  " time", " it",   " would", " take"};
  return kWords[place % kWords.size()];
}

}  // namespace racktwin::server
