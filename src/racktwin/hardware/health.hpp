#pragma once

#include <vector>

namespace racktwin {

struct LinkId {
  int gpu = 0;
  int link = 0;
};

// The parts that have failed, numbered from 0 across the cluster.
struct Health {
  std::vector<int> gpus;
  std::vector<int> trays;
  std::vector<int> switch_trays;
  std::vector<LinkId> links;
};

}  // namespace racktwin
