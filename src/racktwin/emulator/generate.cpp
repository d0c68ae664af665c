#include "racktwin/emulator/generate.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/numerics/element.hpp"

namespace racktwin::emulator {
namespace {

struct Request {
  int sequence = 0;
  std::span<const int> unfed;
  Generation* result = nullptr;
};

Feed next_feed(Request& request, int chunk_tokens) {
  if (request.unfed.empty()) return {request.sequence, {request.result->ids.back()}};
  const auto chunk = request.unfed.first(std::min<std::size_t>(chunk_tokens, request.unfed.size()));
  request.unfed = request.unfed.subspan(chunk.size());
  return {request.sequence, {chunk.begin(), chunk.end()}, request.unfed.empty() ? 1 : 0};
}

void choose_token(std::vector<float> logits, const Decoding& decoding, Generation& result) {
  if (!std::isfinite(largest_magnitude(logits))) {
    throw InputError("the logits overflow; check that the weights and their scales are the model's own");
  }
  result.ids.push_back(static_cast<int>(std::ranges::max_element(logits) - logits.begin()));
  result.ended = std::ranges::count(decoding.end_tokens, result.ids.back()) > 0;
  if (decoding.keep_logits) result.logits.push_back(std::move(logits));
}

}  // namespace

std::vector<Generation> generate(Worker& worker, std::span<const std::vector<int>> prompts,
                                 const Decoding& decoding, std::span<const std::vector<float>> pixels) {
  std::vector<Generation> results(prompts.size());
  std::vector<Request> running;
  int most_steps = 0;
  for (int index = 0; index < std::ssize(prompts); ++index) {
    const auto length = static_cast<int>(prompts[index].size());
    const int sequence = worker.open(index % worker.layout().dp, length + decoding.max_tokens - 1);
    if (!pixels.empty() && !pixels[index].empty()) worker.see(sequence, pixels[index]);
    running.push_back({sequence, prompts[index], &results[index]});
    most_steps = std::max(most_steps, divide_up(length, decoding.chunk_tokens) + decoding.max_tokens - 1);
  }
  for (int steps = 1; !running.empty(); ++steps) {
    std::vector<Feed> feeds;
    feeds.reserve(running.size());
    for (Request& request : running) feeds.push_back(next_feed(request, decoding.chunk_tokens));
    std::vector<std::vector<float>> logits = worker.step(feeds);
    auto next = logits.begin();
    for (const Request& request : running) {
      if (request.unfed.empty()) choose_token(std::move(*next++), decoding, *request.result);
    }
    std::erase_if(running, [&](const Request& request) {
      const bool is_done = request.result->ended || std::ssize(request.result->ids) == decoding.max_tokens;
      if (is_done) worker.close(request.sequence);
      return is_done;
    });
    if (decoding.progress) decoding.progress(running.empty() ? 1 : 1.0 * steps / most_steps);
  }
  return results;
}

}  // namespace racktwin::emulator
