#pragma once

#include <string>
#include <vector>
#include "racktwin/options/schema.hpp"

namespace racktwin {

struct ListRequest {};
void declare(Schema& schema, ListRequest& request);

struct Listed {
  std::string name;
  std::string description;
};

// What is built in.
struct ListResult {
  std::vector<Listed> systems, models, engines, workloads;
};

ListResult list_builtins(const ListRequest& request = {});

}  // namespace racktwin
