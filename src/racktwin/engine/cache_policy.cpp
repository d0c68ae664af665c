#include "racktwin/engine/cache_policy.hpp"

#include "racktwin/core/text.hpp"

namespace racktwin {

CachePolicy read_cache_policy(const Settings& table) {
  const auto parse_fraction_of = [](std::string_view name) {
    // In the order of the enumerators.
    const std::vector<std::string> names = {"total", "weights_and_cache", "free"};
    return static_cast<CachePolicy::Fraction>(find_name("choice", name, names));
  };
  return {.fraction_of = table.parsed("fraction_of", parse_fraction_of),
          .fraction = table.number("fraction", 0.01, 1),
          .prefill_fraction = table.has("prefill_fraction")
                                  ? std::optional(table.number("prefill_fraction", 0.01, 1))
                                  : std::nullopt,
          .least_reserve = table.has("least_reserve") ? table.quantity<Bytes>("least_reserve") : Bytes(),
          .runtime = table.has("runtime") ? std::optional(table.quantity<Bytes>("runtime")) : std::nullopt,
          .block_tokens = static_cast<int>(table.count("block_tokens", 1, 1 << 20)),
          .frees_outside_window = table.flag("frees_outside_window", true)};
}

}  // namespace racktwin
