#include "racktwin/workload/trace/session_objects.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace racktwin::trace {
namespace {

std::string* value_in(JsonObject& object, std::string_view key) {
  const auto found = std::ranges::find(object.members, key, &JsonMember::key);
  return found == object.members.end() ? nullptr : &found->value;
}

std::optional<double> time_of(JsonObject& object) {
  const std::string* const text = value_in(object, "t");
  return text != nullptr ? json_number(*text) : std::nullopt;
}

}  // namespace

void SessionObjects::unnest(JsonObject& session, const Family& family, double start) {
  const std::string id = std::to_string(sessions_++);
  // A sub-agent's times count from its own start in some releases, and from its parent's in others.
  const double origin = time_of(session.requests.front()).value_or(0) < start ? start : 0;
  for (JsonObject& request : session.requests) {
    const auto time = time_of(request);
    if (!request.requests.empty()) unnest(request, family, origin + time.value_or(0));
    if (value_in(request, "requests") != nullptr) continue;
    if (time && origin > 0) *value_in(request, "t") = fmt::to_string(origin + *time);
    request.members.push_back({"session_id", id});
    request.members.push_back({"spawned_by", id == family.id ? "" : family.id});
    request.members.push_back({"hash_id_scope", family.id_scope});
    request.line = family.line;
    request.is_valid = true;
    requests_.push_back(std::move(request));
  }
}

bool SessionObjects::next(JsonObject& object) {
  while (requests_.empty()) {
    if (!objects_.next(object)) return false;
    if (value_in(object, "requests") == nullptr) return true;
    const std::string* const scope = value_in(object, "hash_id_scope");
    if (scope == nullptr && value_in(object, "block_size") == nullptr) return true;
    if (object.requests.empty()) continue;
    const bool is_global = scope != nullptr && *scope == "global";
    unnest(object, {std::to_string(sessions_), is_global ? "global" : "local", object.line}, 0);
  }
  object = std::move(requests_.front());
  requests_.pop_front();
  return true;
}

}  // namespace racktwin::trace
