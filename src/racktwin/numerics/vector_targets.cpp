#include "racktwin/numerics/vector_targets.hpp"

#include <hwy/targets.h>

namespace racktwin {

void for_each_vector_target(const std::function<void(std::string_view)>& action) {
  struct RestoreBest {
    ~RestoreBest() { hwy::SetSupportedTargetsForTest(0); }
  } const restore;
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    action(hwy::TargetName(target));
  }
}

}  // namespace racktwin
