#include "racktwin/serving/routers/router.hpp"

#include "racktwin/core/text.hpp"

namespace racktwin {
namespace {

struct Policy {
  const char* name;
  std::unique_ptr<Router> (*make)();
};

constexpr Policy kPolicies[] = {
    {"round-robin", make_round_robin},
    {"least-loaded", make_least_loaded},
    {"cache-aware", make_cache_aware},
    {"session", make_session},
};

}  // namespace

std::vector<std::string> router_names() {
  std::vector<std::string> names;
  for (const Policy& policy : kPolicies) names.emplace_back(policy.name);
  return names;
}

std::unique_ptr<Router> make_router(const std::string& name) {
  return kPolicies[find_name("router", name, router_names())].make();
}

}  // namespace racktwin
