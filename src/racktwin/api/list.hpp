#pragma once

#include <string>
#include <vector>

namespace racktwin {

struct Listed {
  std::string name;
  std::string description;
};

// What is built in.
struct ListResult {
  std::vector<Listed> systems, models, engines, workloads;
};

ListResult list_builtins();
std::string to_json(const ListResult& result);

}  // namespace racktwin
