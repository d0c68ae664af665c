#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>

#include "racktwin/workload/trace/json_objects.hpp"

namespace racktwin::trace {

// A file's objects, with each whole session in kv-cache-tester's form replaced by its requests. These gain
// the keys that a row of a session would have.
class SessionObjects {
 public:
  explicit SessionObjects(LineReader lines) : objects_(std::move(lines)) {}

  bool next(JsonObject& object);
  const std::string& name() const { return objects_.name(); }

 private:
  struct Family {
    std::string id;
    std::string id_scope;
    std::int64_t line;
  };

  void unnest(JsonObject& session, const Family& family, double start);

  JsonObjects objects_;
  std::deque<JsonObject> requests_;
  std::int64_t sessions_ = 0;
};

}  // namespace racktwin::trace
