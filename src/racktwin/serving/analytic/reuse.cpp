#include "racktwin/serving/analytic/reuse.hpp"

#include <algorithm>
#include <limits>

#include "racktwin/core/interrupt.hpp"
#include "racktwin/serving/cache/prefix_cache.hpp"

namespace racktwin {
namespace {

constexpr int kCacheSizes = 10;
constexpr std::int64_t kSmallestCache = 1000;

// Sets what each request finds in a cache of this size. Returns the tokens that it holds at the end, and the
// share found.
CacheReuse play_through(std::span<ObservedRequest> requests, std::int64_t capacity) {
  PrefixCache cache;
  cache.set_sizes({.token = 1}, capacity);
  double inputs = 0;
  double hits = 0;
  for (ObservedRequest& request : requests) {
    check_interrupt();
    const Arrival& prompt = *request.arrival;
    request.reused = cache.match(prompt).tokens;
    cache.keep(prompt, prompt.output);
    inputs += prompt.input;
    hits += request.reused;
  }
  return {cache.idle_bytes(), hits / inputs};
}

}  // namespace

std::vector<CacheReuse> find_reuse(std::span<ObservedRequest> requests) {
  const CacheReuse endless = play_through(requests, std::numeric_limits<std::int64_t>::max());
  if (endless.hit_ratio == 0) return {};
  std::int64_t size = kSmallestCache;
  while (size < endless.cache_tokens) size *= 2;
  std::vector<CacheReuse> curve = {{size, endless.hit_ratio}};
  std::vector<ObservedRequest> again(requests.begin(), requests.end());
  for (size /= 2; std::ssize(curve) < kCacheSizes && size >= kSmallestCache; size /= 2)
    curve.push_back({size, play_through(again, size).hit_ratio});
  std::ranges::reverse(curve);
  return curve;
}

}  // namespace racktwin
