#pragma once

#include "racktwin/emulator/tokenizer.hpp"
#include "racktwin/workload/arrival.hpp"
#include "server/requests.hpp"

namespace racktwin::server {

// Assumed where there is no tokenizer: the usual figure for English.
inline constexpr int kBytesPerToken = 4;

// The prompt's length, and the keys by which the prefix cache knows its blocks. The output is left to set.
Arrival arrival_of(const Prompt& prompt, const std::optional<Tokenizer>& tokenizer);

// An image whose size does not show has the usual one. Only the text before the first can be found cached.
void add_images(Arrival& arrival, const Prompt& prompt, const Model& model, Pixels usual);

// The answer's word at this place: one token in common vocabularies, with its leading space.
std::string_view filler_word(int place);

}  // namespace racktwin::server
