#include "racktwin/model/config_tower.hpp"

namespace racktwin {

void read_tower(const Config& outer, const std::string& /*folder*/, Model& model) {
  if (outer.has("vision_config")) model.assumptions.emplace_back("the vision tower is not modelled");
}

}  // namespace racktwin
